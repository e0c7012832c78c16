// Memory that is read at random, where a look-up costs what its cache misses cost.
#pragma once

#include <new>

#include "arrays.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace textnn {

constexpr size_t kCacheLine = 64;

inline void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
  __asm__ volatile("");  // or GCC takes a function that only prefetches for one that does nothing, and drops its calls
#endif
}

inline void prefetch_rows(const Table& table, const int32_t* ids, size_t count) {
  const size_t value_bytes = table.is_half ? sizeof(Half) : sizeof(float);
  const size_t wanted = std::min(table.width * value_bytes, 4 * kCacheLine);  // the processor sees the rest coming
  const size_t stride = table.stride * value_bytes;
  const char* data = static_cast<const char*>(table.data);
  for (size_t at = 0; at < wanted; at += kCacheLine) {
    for (size_t i = 0; i < count; ++i) prefetch(data + ids[i] * stride + at);
  }
}

// Starts an array on a cache line. For a large one it asks Linux for huge pages, which spare each look-up a walk
// through the page tables.
template <typename T>
struct AlignedAllocator {
  using value_type = T;
  static constexpr size_t kHugePage = 2 << 20;

  AlignedAllocator() = default;
  template <typename Other>
  AlignedAllocator(const AlignedAllocator<Other>&) {}

  static size_t alignment(size_t count) { return count * sizeof(T) >= kHugePage / 4 ? kHugePage : kCacheLine; }

  T* allocate(size_t count) {
    const size_t bytes = round_up(count * sizeof(T), alignment(count));
    void* memory = ::operator new(bytes, std::align_val_t(alignment(count)));
#ifdef MADV_HUGEPAGE
    if (alignment(count) == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }

  void deallocate(T* memory, size_t count) { ::operator delete(memory, std::align_val_t(alignment(count))); }

  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};

template <typename T>
using Aligned = std::vector<T, AlignedAllocator<T>>;

}  // namespace textnn
