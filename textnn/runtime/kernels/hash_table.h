// A small hash table, for words and buckets.
#pragma once

#include "memory.h"

namespace textnn {

// From a 64-bit hash to a number.
class HashTable {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  uint32_t find(uint64_t hash) const { return slots_[place(hash)].value; }

  // The hash's value, which is `value` if it had none.
  uint32_t insert(uint64_t hash, uint32_t value) {
    Slot& slot = slots_[place(hash)];
    if (slot.value != kAbsent) return slot.value;
    slot = {hash, value};
    if (2 * ++size_ > slots_.size()) grow();
    return value;
  }

  void clear() {
    std::fill(slots_.begin(), slots_.end(), Slot{});
    size_ = 0;
  }

  void prefetch_slot(uint64_t hash) const { prefetch(&slots_[hash & (slots_.size() - 1)]); }

 private:
  struct Slot {
    uint64_t hash = 0;
    uint32_t value = kAbsent;
  };

  size_t place(uint64_t hash) const {
    const size_t mask = slots_.size() - 1;
    size_t i = hash & mask;
    while (slots_[i].hash != hash && slots_[i].value != kAbsent) i = (i + 1) & mask;
    return i;
  }

  void grow() {
    Aligned<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.value != kAbsent) slots_[place(slot.hash)] = slot;
    }
  }

  Aligned<Slot> slots_ = Aligned<Slot>(64);
  size_t size_ = 0;
};

}  // namespace textnn
