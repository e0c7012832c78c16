// The arithmetic of a forward pass, in plain loops and with AVX2. Which one runs is chosen on the machine.
#pragma once

#include "kernels.h"

namespace textnn {

#if defined(__GNUC__) && defined(__x86_64__)
#define TEXTNN_AVX2 __attribute__((target("avx2,fma,f16c")))
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

// Rows in the precision that the run stores.
struct Table {
  Table() = default;
  explicit Table(nb::handle array);  // of float32, or float16 viewed as uint16
  Table(const std::vector<float>& values, size_t columns)
      : data(reinterpret_cast<const char*>(values.data())), rows(values.size() / columns), width(columns) {}

  size_t row_bytes() const { return width * (is_half ? 2 : 4); }
  void prefetch_rows(const std::vector<int32_t>& ids) const;

  const char* data = nullptr;
  size_t rows = 0, width = 0;
  bool is_half = false;
  nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu> owner;
};

// y = Wx + b, with W cut into panels of outputs that a product reads straight through.
struct Dense {
  static constexpr size_t kPanel = 32;

  Dense() = default;
  Dense(const Array<float>& weight, const Array<float>& biases);  // (outputs, inputs), and (outputs,) or none

  size_t inputs = 0, outputs = 0;
  size_t padded = 0;  // the floats in each row of a result
  std::vector<float> panels, bias;
};

struct Algebra {
  // out += the weighted sum of some rows.
  void (*sum_rows)(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out);
  // Each row's result is the same whatever rows are beside it.
  void (*multiply)(const Dense& layer, const float* x, size_t stride, size_t rows, float* y);
  // Moves filters of one width on by a word, given that word's product with each of their slots. `open` holds the
  // sums of the windows that have begun, and `best` the greatest of those that have ended.
  void (*slide)(const float* slots, size_t width, size_t filters, float* open, float* best);
  // Where the sum of these vectors beats `best`, or is NaN, it takes its place and `winners` gets `window`.
  void (*contest)(const float* const* terms, size_t count, size_t size, int32_t window, float* best, int32_t* winners);
};

const Algebra& choose_algebra(bool vectorised);

}  // namespace textnn
