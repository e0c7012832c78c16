// The path for arm64, where every processor has NEON.
#include "scalar.h"

#ifdef TEXTNN_NEON
#include <arm_neon.h>

namespace textnn {
namespace {

using Floats = float32x4_t;
constexpr size_t kLanes = 4, kAccumulators = 24;

inline Floats load(const float* at) { return vld1q_f32(at); }
inline Floats load(const Half* at) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at))); }
inline void store(float* at, Floats values) { vst1q_f32(at, values); }
inline Floats broadcast(float value) { return vdupq_n_f32(value); }
inline Floats add(Floats a, Floats b) { return vaddq_f32(a, b); }
inline Floats times(Floats a, Floats b) { return vmulq_f32(a, b); }
inline Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats maximum(Floats a, Floats b) { return vmaxq_f32(a, b); }

inline void keep_winners(Floats sums, int32_t window, float* best, int32_t* winners) {
  const Floats tops = load(best);
  const uint32x4_t loses = vcleq_f32(sums, tops);
  store(best, vbslq_f32(loses, tops, sums));
  vst1q_s32(winners, vbslq_s32(loses, vld1q_s32(winners), vdupq_n_s32(window)));
}

#include "loops.h"

}  // namespace

const Algebra kNeon{"neon", kLanes, sum_rows, sum_moments, multiply, best_windows, contest};

}  // namespace textnn

#endif
