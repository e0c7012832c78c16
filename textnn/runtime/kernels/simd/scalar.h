// What the paths do one number at a time, where there are too few for a vector.
#pragma once

#include <cstring>

#include "algebra.h"

namespace textnn {

inline float widened(float value) { return value; }

// Shifted into place, a float16 is a float32 that is 2¹¹² times too small, even if it is subnormal.
inline float widened(Half half) {
  const uint32_t bits = uint32_t(half & 0x8000) << 16 | uint32_t(half & 0x7FFF) << 13;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

inline void best_windows_singly(const float* const* words, size_t windows, size_t offset, size_t width, size_t filters,
                                float* best) {
  for (size_t window = 0; window < windows; ++window) {
    for (size_t j = 0; j < filters; ++j) {
      float sum = words[window][offset + j];
      for (size_t slot = 1; slot < width; ++slot) sum += words[window + slot][offset + slot * filters + j];
      best[j] = std::max(best[j], sum);
    }
  }
}

inline void contest_singly(const float* const* terms, size_t count, size_t size, int32_t window, float* best,
                           int32_t* winners) {
  for (size_t j = 0; j < size; ++j) {
    float sum = terms[0][j];
    for (size_t i = 1; i < count; ++i) sum += terms[i][j];
    if (sum <= best[j]) continue;
    best[j] = sum;
    winners[j] = window;
  }
}

}  // namespace textnn
