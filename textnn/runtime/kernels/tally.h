// Counting the n-grams of one text.
#pragma once

#include "arrays.h"

namespace textnn {

// An n-gram's id is the rank of its hash, so its low bits serve as a hash themselves.
class Tally {
 public:
  void add(const int32_t* ids, size_t count) {
    for (size_t first = 0; first < count; first += kTogether) {
      add_some(ids + first, std::min(kTogether, count - first));
    }
  }

  // The number of distinct ids.
  size_t size() const { return size_; }

  // Gives `take` each distinct id and its count, in the order that they first came, and starts afresh.
  template <typename Take>
  void drain(Take take) {
    for (size_t i = 0; i < size_; ++i) {
      Slot& slot = slots_[used_[i]];
      take(slot.id, slot.count);
      slot.count = 0;
    }
    size_ = 0;
    if (slots_.size() > kMostKept) slots_.resize(kMostKept);  // or one long text would slow all the short ones
  }

 private:
  static constexpr size_t kTogether = 1024, kMostKept = 8192;
  static constexpr size_t kSlotsPerId = 4;  // so many that a collision, and its mispredicted branch, is rare

  struct Slot {
    int32_t id = 0;
    uint32_t count = 0;
  };

  static size_t place_of(int32_t id, const Slot* slots, size_t mask) {
    size_t at = id & mask;
    // One branch, which is taken only for another id. Whether this one is new could not be predicted.
    while (uint64_t(slots[at].count) * uint32_t(slots[at].id ^ id) != 0) at = (at + 1) & mask;
    return at;
  }

  void add_some(const int32_t* ids, size_t count) {
    while (slots_.size() < kSlotsPerId * (size_ + count)) grow();
    Slot* slots = slots_.data();
    uint32_t* used = used_.data();
    const size_t mask = slots_.size() - 1;
    size_t size = size_;
    for (size_t i = 0; i < count; ++i) {
      const int32_t id = ids[i];
      const size_t at = place_of(id, slots, mask);
      const uint32_t before = slots[at].count;
      slots[at] = {id, before + 1};
      used[size] = uint32_t(at);
      size += !before;
    }
    size_ = size;
  }

  void grow() {
    std::vector<Slot> larger(std::max<size_t>(2 * slots_.size(), 1024));
    for (size_t i = 0; i < size_; ++i) {
      const Slot slot = slots_[used_[i]];
      used_[i] = uint32_t(place_of(slot.id, larger.data(), larger.size() - 1));
      larger[used_[i]] = slot;
    }
    slots_.swap(larger);
    used_.resize(slots_.size() / kSlotsPerId);
  }

  std::vector<Slot> slots_;
  std::vector<uint32_t> used_;
  size_t size_ = 0;
};

}  // namespace textnn
