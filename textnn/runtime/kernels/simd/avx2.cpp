// The path for x86-64 with AVX2 and FMA.
#include "scalar.h"

#ifdef TEXTNN_X86
#include <immintrin.h>

// Only what follows may use these instructions. A flag for the whole file would let them into shared inline functions.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma,f16c")
#endif

namespace textnn {
namespace {

using Floats = __m256;
constexpr size_t kLanes = 8, kAccumulators = 12;

inline Floats load(const float* at) { return _mm256_loadu_ps(at); }
inline Floats load(const Half* at) { return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at))); }
inline void store(float* at, Floats values) { _mm256_storeu_ps(at, values); }
inline Floats broadcast(float value) { return _mm256_set1_ps(value); }
inline Floats add(Floats a, Floats b) { return _mm256_add_ps(a, b); }
inline Floats times(Floats a, Floats b) { return _mm256_mul_ps(a, b); }
inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }

inline void keep_winners(Floats sums, int32_t window, float* best, int32_t* winners) {
  const Floats tops = load(best), wins = _mm256_cmp_ps(sums, tops, _CMP_NLE_UQ);
  float* places = reinterpret_cast<float*>(winners);
  store(best, _mm256_blendv_ps(tops, sums, wins));
  store(places, _mm256_blendv_ps(load(places), _mm256_castsi256_ps(_mm256_set1_epi32(window)), wins));
}

#include "loops.h"

}  // namespace

const Algebra kAvx2{"avx2", kLanes, sum_rows, sum_moments, multiply, best_windows, contest};

}  // namespace textnn

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
