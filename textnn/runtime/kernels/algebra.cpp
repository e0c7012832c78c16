#include "algebra.h"

#include <cstring>

#ifdef TEXTNN_AVX2
#include <immintrin.h>
#endif

namespace textnn {

Table::Table(nb::handle array) : owner(nb::cast<decltype(owner)>(array)) {
  is_half = owner.dtype() == nb::dtype<uint16_t>();
  check(is_half || owner.dtype() == nb::dtype<float>(), "a table is not of floats");
  data = static_cast<const char*>(owner.data()), rows = owner.shape(0), width = owner.shape(1);
}

void Table::prefetch_rows(const std::vector<int32_t>& ids) const {
  const size_t bytes = row_bytes(), wanted = std::min<size_t>(bytes, 256);  // the processor sees the rest coming
  for (size_t at = 0; at < wanted; at += 64) {
    for (const int32_t id : ids) prefetch(data + id * bytes + at);
  }
}

Dense::Dense(const Array<float>& weight, const Array<float>& biases) {
  check(weight.ndim() == 2 && (!biases.is_valid() || biases.size() == weight.shape(0)), "a layer has the wrong shape");
  outputs = weight.shape(0), inputs = weight.shape(1);
  check(outputs && inputs, "a layer is empty");
  padded = (outputs + kPanel - 1) / kPanel * kPanel;
  panels.resize(padded * inputs), bias.resize(padded);
  if (biases.is_valid()) std::copy_n(biases.data(), outputs, bias.begin());
  for (size_t out = 0; out < outputs; ++out) {
    float* column = &panels[out / kPanel * kPanel * inputs + out % kPanel];
    for (size_t in = 0; in < inputs; ++in) column[in * kPanel] = weight.data()[out * inputs + in];
  }
}

namespace {

constexpr size_t kPanel = Dense::kPanel;

inline float widened(float value) { return value; }

// Shifted into place, a float16 is a float32 that is 2¹¹² times too small, even if it is subnormal.
inline float widened(uint16_t half) {
  const uint32_t bits = uint32_t(half & 0x8000) << 16 | uint32_t(half & 0x7FFF) << 13;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

template <typename T>
void sum_plain(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  for (size_t i = 0, width = table.width; i < count; ++i) {
    const T* row = reinterpret_cast<const T*>(table.data) + ids[i] * width;
    for (size_t j = 0; j < width; ++j) out[j] += weights[i] * widened(row[j]);
  }
}

void sum_rows_plain(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  (table.is_half ? sum_plain<uint16_t> : sum_plain<float>)(table, ids, weights, count, out);
}

void multiply_plain(const Dense& layer, const float* x, size_t stride, size_t rows, float* y) {
  for (size_t first = 0; first < layer.padded; first += kPanel) {
    for (size_t row = 0; row < rows; ++row) {
      float sums[kPanel];
      std::copy_n(&layer.bias[first], kPanel, sums);
      const float* panel = &layer.panels[first * layer.inputs];
      for (size_t in = 0; in < layer.inputs; ++in, panel += kPanel) {
        for (size_t j = 0; j < kPanel; ++j) sums[j] += x[row * stride + in] * panel[j];
      }
      std::copy_n(sums, kPanel, y + row * layer.padded + first);
    }
  }
}

inline void slide_plain(const float* __restrict slots, size_t width, size_t filters, float* __restrict open,
                        float* __restrict best) {
  const float* last = slots + (width - 1) * filters;
  if (width == 1) {
    for (size_t j = 0; j < filters; ++j) best[j] = best[j] > last[j] ? best[j] : last[j];
    return;
  }
  for (size_t j = 0, before = (width - 2) * filters; j < filters; ++j) {
    const float window = open[before + j] + last[j];
    best[j] = best[j] > window ? best[j] : window;
  }
  for (size_t at = (width - 2) * filters; at > 0; at -= filters) {
    for (size_t j = 0; j < filters; ++j) open[at + j] = open[at - filters + j] + slots[at + j];
  }
  for (size_t j = 0; j < filters; ++j) open[j] = slots[j];
}

void contest_plain(const float* const* terms, size_t count, size_t size, int32_t window, float* best,
                   int32_t* winners) {
  for (size_t j = 0; j < size; ++j) {
    float sum = terms[0][j];
    for (size_t i = 1; i < count; ++i) sum += terms[i][j];
    if (!(sum <= best[j])) best[j] = sum, winners[j] = window;
  }
}

#ifdef TEXTNN_AVX2

TEXTNN_AVX2 inline __m256 load8(const float* at) { return _mm256_loadu_ps(at); }
TEXTNN_AVX2 inline __m256 load8(const uint16_t* at) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at)));
}

// `kVectors` times 8 columns, of which `columns` are wanted. The others may belong to the next row.
template <int kVectors, typename T>
TEXTNN_AVX2 void sum_columns(const Table& table, size_t first, size_t columns, const int32_t* ids, const float* weights,
                             size_t count, float* out) {
  const T* data = reinterpret_cast<const T*>(table.data);
  const size_t width = table.width, size = table.rows * width;
  __m256 sums[kVectors] = {};
  for (size_t i = 0; i < count; ++i) {
    const size_t at = ids[i] * width + first;
    if (at + 8 * kVectors > size) {  // the table's end
      for (size_t j = 0; j < columns; ++j) out[first + j] += weights[i] * widened(data[at + j]);
      continue;
    }
    const __m256 weight = _mm256_set1_ps(weights[i]);
    for (int v = 0; v < kVectors; ++v) sums[v] = _mm256_fmadd_ps(weight, load8(data + at + 8 * v), sums[v]);
  }
  if (columns == 8 * kVectors) {
    for (int v = 0; v < kVectors; ++v)
      _mm256_storeu_ps(out + first + 8 * v, _mm256_add_ps(load8(out + first + 8 * v), sums[v]));
    return;
  }
  float all[8 * kVectors];
  for (int v = 0; v < kVectors; ++v) _mm256_storeu_ps(all + 8 * v, sums[v]);
  for (size_t j = 0; j < columns; ++j) out[first + j] += all[j];
}

template <typename T>
void sum_avx2(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  static constexpr decltype(&sum_columns<1, T>) kBySize[] = {
      sum_columns<1, T>, sum_columns<2, T>, sum_columns<3, T>, sum_columns<4, T>, sum_columns<5, T>,
      sum_columns<6, T>, sum_columns<7, T>, sum_columns<8, T>, sum_columns<9, T>, sum_columns<10, T>};
  for (size_t first = 0, columns; first < table.width; first += columns) {
    columns = std::min(table.width - first, 8 * std::size(kBySize));
    kBySize[(columns - 1) / 8](table, first, columns, ids, weights, count, out);
  }
}

void sum_rows_avx2(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  (table.is_half ? sum_avx2<uint16_t> : sum_avx2<float>)(table, ids, weights, count, out);
}

template <int kRows>
TEXTNN_AVX2 void multiply_panel(const Dense& layer, size_t first, const float* x, size_t stride, float* y) {
  __m256 sums[kRows][4];
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < 4; ++v) sums[r][v] = load8(&layer.bias[first + 8 * v]);
  }
  const float* panel = &layer.panels[first * layer.inputs];
  for (size_t in = 0, inputs = layer.inputs; in < inputs; ++in, panel += kPanel) {
    __m256 values[kRows];
    for (int r = 0; r < kRows; ++r) values[r] = _mm256_set1_ps(x[r * stride + in]);
    for (int v = 0; v < 4; ++v) {
      const __m256 weights = load8(panel + 8 * v);
      for (int r = 0; r < kRows; ++r) sums[r][v] = _mm256_fmadd_ps(values[r], weights, sums[r][v]);
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < 4; ++v) _mm256_storeu_ps(y + r * layer.padded + first + 8 * v, sums[r][v]);
  }
}

void multiply_avx2(const Dense& layer, const float* x, size_t stride, size_t rows, float* y) {
  static constexpr decltype(&multiply_panel<1>) kByRows[] = {multiply_panel<1>, multiply_panel<2>, multiply_panel<3>};
  for (size_t first = 0; first < layer.padded; first += kPanel) {
    for (size_t row = 0; row < rows; row += 3) {
      kByRows[std::min<size_t>(rows - row, 3) - 1](layer, first, x + row * stride, stride, y + row * layer.padded);
    }
  }
}

TEXTNN_AVX2 void contest_avx2(const float* const* terms, size_t count, size_t size, int32_t window, float* best,
                              int32_t* winners) {
  if (size < 8) return contest_plain(terms, count, size, window, best, winners);
  const __m256 mine = _mm256_castsi256_ps(_mm256_set1_epi32(window));
  for (size_t next = 0; next < size; next += 8) {
    const size_t j = std::min(next, size - 8);  // the last few go with some that were done, which changes nothing
    __m256 sum = load8(terms[0] + j);
    for (size_t i = 1; i < count; ++i) sum = _mm256_add_ps(sum, load8(terms[i] + j));
    const __m256 top = load8(best + j), wins = _mm256_cmp_ps(sum, top, _CMP_NLE_UQ);
    float* winner = reinterpret_cast<float*>(winners + j);
    _mm256_storeu_ps(best + j, _mm256_blendv_ps(top, sum, wins));
    _mm256_storeu_ps(winner, _mm256_blendv_ps(load8(winner), mine, wins));
  }
}

TEXTNN_AVX2 __attribute__((flatten)) void slide_avx2(const float* slots, size_t width, size_t filters, float* open,
                                                     float* best) {
  slide_plain(slots, width, filters, open, best);
}

#endif

}  // namespace

const Algebra& choose_algebra([[maybe_unused]] bool vectorised) {
#ifdef TEXTNN_AVX2
  static const Algebra avx2{sum_rows_avx2, multiply_avx2, slide_avx2, contest_avx2};
  if (vectorised && has_avx2()) return avx2;
#endif
  static const Algebra plain{sum_rows_plain, multiply_plain, slide_plain, contest_plain};
  return plain;
}

}  // namespace textnn
