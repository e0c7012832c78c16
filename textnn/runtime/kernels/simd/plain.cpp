// The path for any processor and any compiler, which is free to make vectors of these short loops.
#include "scalar.h"

namespace textnn {
namespace {

constexpr size_t kLanes = 4, kAccumulators = 12;

struct Floats {
  float lane[kLanes];
};

template <typename Lane>
inline Floats from_lanes(Lane lane) {
  return {{lane(0), lane(1), lane(2), lane(3)}};
}

template <typename T>
inline Floats load(const T* at) {
  return from_lanes([&](size_t i) { return widened(at[i]); });
}
inline void store(float* at, Floats values) { std::memcpy(at, values.lane, sizeof values.lane); }
inline Floats broadcast(float value) {
  return from_lanes([&](size_t) { return value; });
}
inline Floats add(Floats a, Floats b) {
  return from_lanes([&](size_t i) { return a.lane[i] + b.lane[i]; });
}
inline Floats times(Floats a, Floats b) {
  return from_lanes([&](size_t i) { return a.lane[i] * b.lane[i]; });
}
inline Floats multiply_add(Floats a, Floats b, Floats c) { return add(times(a, b), c); }
inline Floats maximum(Floats a, Floats b) {
  return from_lanes([&](size_t i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; });
}

inline void keep_winners(Floats sums, int32_t window, float* best, int32_t* winners) {
  const float* values = sums.lane;
  contest_singly(&values, 1, kLanes, window, best, winners);
}

#include "loops.h"

}  // namespace

const Algebra kPlain{"plain", kLanes, sum_rows, sum_moments, multiply, best_windows, contest};

}  // namespace textnn
