// The path for x86-64 with AVX-512. It needs the foundation alone, and leaves narrow rows to AVX2.
#include "scalar.h"

#ifdef TEXTNN_X86
#include <immintrin.h>

// Only what follows may use these instructions. A flag for the whole file would let them into shared inline functions.
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,avx2,fma")
#endif

namespace textnn {
namespace {

using Floats = __m512;
constexpr size_t kLanes = 16, kAccumulators = 24;
constexpr __mmask16 kAllLanes = 0xFFFF;  // GCC 12 warns of an unset value in the forms without a mask

inline Floats load(const float* at) { return _mm512_loadu_ps(at); }
inline Floats load(const Half* at) {
  return _mm512_maskz_cvtph_ps(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at)));
}
inline void store(float* at, Floats values) { _mm512_storeu_ps(at, values); }
inline Floats broadcast(float value) { return _mm512_set1_ps(value); }
inline Floats add(Floats a, Floats b) { return _mm512_add_ps(a, b); }
inline Floats times(Floats a, Floats b) { return _mm512_mul_ps(a, b); }
inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats maximum(Floats a, Floats b) { return _mm512_maskz_max_ps(kAllLanes, a, b); }

inline void keep_winners(Floats sums, int32_t window, float* best, int32_t* winners) {
  const __mmask16 wins = _mm512_cmp_ps_mask(sums, load(best), _CMP_NLE_UQ);
  _mm512_mask_storeu_ps(best, wins, sums);
  _mm512_mask_storeu_epi32(winners, wins, _mm512_set1_epi32(window));
}

#include "loops.h"

// A whole vector of a narrow row would often reach into another cache line.
void sum_any_rows(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  if (table.width < kLanes) return kAvx2.sum_rows(table, ids, weights, count, out);
  sum_rows(table, ids, weights, count, out);
}

void sum_any_moments(const Table& table, const Terms& terms, float* sums, float* squares) {
  if (table.width % kLanes) return kAvx2.sum_moments(table, terms, sums, squares);
  sum_moments(table, terms, sums, squares);
}

}  // namespace

const Algebra kAvx512{"avx512", kLanes, sum_any_rows, sum_any_moments, multiply, best_windows, contest};

}  // namespace textnn

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
