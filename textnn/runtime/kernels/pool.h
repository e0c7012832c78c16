// Objects that threads borrow for the length of a call.
#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace textnn {

// It has no lock, so a fork can leave none taken.
template <typename T>
class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  ~Pool() {
    for (std::atomic<T*>& slot : idle_) delete slot.load();
  }

  // Null if none is idle.
  std::unique_ptr<T> take() {
    for (std::atomic<T*>& slot : idle_) {
      if (!slot.load(std::memory_order_relaxed)) continue;
      if (T* object = slot.exchange(nullptr)) return std::unique_ptr<T>(object);
    }
    return nullptr;
  }

  void give_back(std::unique_ptr<T> object) {
    for (std::atomic<T*>& slot : idle_) {
      T* empty = nullptr;
      if (!slot.compare_exchange_strong(empty, object.get())) continue;
      object.release();
      return;
    }
  }

 private:
  std::array<std::atomic<T*>, 256> idle_{};
};

}  // namespace textnn
