// The arithmetic of the kernels. loops.h has it once, and each path compiles that with its own vector instructions.
#pragma once

#include "../arrays.h"

#if defined(__GNUC__) && defined(__x86_64__)
#define TEXTNN_X86
#elif defined(__GNUC__) && defined(__aarch64__)
#define TEXTNN_NEON
#endif

namespace textnn {

// Every path's lanes divide this, so rows that are padded to it hold whole vectors.
constexpr size_t kMostLanes = 16;
// The rows of `sum_moments` are a multiple of this wide.
constexpr size_t kMomentLanes = 8;

// Some rows of a table, each with a weight for its values and one for their squares.
struct Terms {
  const int32_t* ids;
  const float *weights, *square_weights;
  size_t count;
};

// The caller has checked every shape and id.
struct Algebra {
  const char* name;
  size_t lanes;

  // out += the weighted sum of some rows.
  void (*sum_rows)(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out);

  // The same for some rows of float32, and for their squares.
  void (*sum_moments)(const Table& table, const Terms& terms, float* sums, float* squares);

  // y += x times the table, which is of float32 and whole vectors wide. A row gets the bits that `sum_rows` gives it.
  void (*multiply)(const Table& x, const Table& table, float* y, size_t y_stride);

  // best = the greater of itself and each window's sum, for some filters of one width. A word's values from `offset`
  // on are its products with the filters' first slot, then with their second, and so on.
  void (*best_windows)(const float* const* words, size_t windows, size_t offset, size_t width, size_t filters,
                       float* best);

  // Where the sum of these vectors beats `best`, or is NaN, it takes its place and `winners` gets `window`.
  void (*contest)(const float* const* terms, size_t count, size_t size, int32_t window, float* best, int32_t* winners);
};

extern const Algebra kPlain, kAvx2, kAvx512, kNeon;

// The paths that this processor has, the fastest first.
const std::vector<const Algebra*>& simd_paths();

// The path in use, which is the fastest until another is chosen.
const Algebra& algebra();
void choose_simd_path(std::string_view name);

}  // namespace textnn
