// Room for the values that a step needs only while it runs. Each thread has its own, and keeps it.
#pragma once

#include "ngrams.h"

namespace textnn {

struct Scratch {
  Symbols symbols;
  Ragged spellings;
  std::vector<int32_t> found, ids, places;
  std::vector<float> weights, kept, ones;
  std::vector<const float*> rows;
  Aligned<float> x, y, joined;
};

// The start of at least so many values, which are whatever was left there.
template <typename Vector>
auto* room_in(Vector& values, size_t count) {
  if (values.size() < count) values.resize(count);
  return values.data();
}

inline const float* ones(Scratch& scratch, size_t count) {
  if (scratch.ones.size() < count) scratch.ones.resize(count, 1);
  return scratch.ones.data();
}

}  // namespace textnn
