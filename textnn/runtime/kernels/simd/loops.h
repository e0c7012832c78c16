// The loops behind `Algebra`. A path's file includes this inside its own namespace, once it has defined:
//   Floats, a vector of kLanes floats, and kAccumulators, how many of them a loop may keep in registers;
//   load (of float32 and of float16), store, broadcast, add, times, multiply_add, maximum, and keep_winners.

template <typename T>
void add_row(const T* row, float weight, size_t columns, float* out) {
  for (size_t j = 0; j < columns; ++j) out[j] += weight * widened(row[j]);
}

// kVectors of columns from `first` on, of which `columns` are wanted. The others may belong to the next row.
template <size_t kVectors, typename T>
void sum_columns(const Table& table, size_t first, size_t columns, const int32_t* ids, const float* weights,
                 size_t count, float* out) {
  const T* data = static_cast<const T*>(table.data);
  const size_t stride = table.stride, size = (table.rows - 1) * stride + table.width;
  Floats sums[kVectors] = {};
  for (size_t i = 0; i < count; ++i) {
    const size_t at = ids[i] * stride + first;
    if (at + kLanes * kVectors > size) {  // whole vectors would run past the table's end
      add_row(data + at, weights[i], columns, out);
      continue;
    }
    const Floats weight = broadcast(weights[i]);
    for (size_t v = 0; v < kVectors; ++v) sums[v] = multiply_add(weight, load(data + at + kLanes * v), sums[v]);
  }
  if (columns == kLanes * kVectors) {
    for (size_t v = 0; v < kVectors; ++v) store(out + kLanes * v, add(load(out + kLanes * v), sums[v]));
    return;
  }
  float all[kLanes * kVectors];
  for (size_t v = 0; v < kVectors; ++v) store(all + kLanes * v, sums[v]);
  for (size_t j = 0; j < columns; ++j) out[j] += all[j];
}

template <typename T>
void sum_rows_of(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  static constexpr decltype(&sum_columns<1, T>) kByVectors[] = {
      sum_columns<1, T>, sum_columns<2, T>, sum_columns<3, T>, sum_columns<4, T>, sum_columns<5, T>,
      sum_columns<6, T>, sum_columns<7, T>, sum_columns<8, T>, sum_columns<9, T>, sum_columns<10, T>};
  constexpr size_t kMostColumns = kLanes * std::size(kByVectors);
  for (size_t first = 0; first < table.width; first += kMostColumns) {
    const size_t columns = std::min(table.width - first, kMostColumns);
    kByVectors[(columns - 1) / kLanes](table, first, columns, ids, weights, count, out + first);
  }
}

inline void sum_rows(const Table& table, const int32_t* ids, const float* weights, size_t count, float* out) {
  if (table.is_half) return sum_rows_of<Half>(table, ids, weights, count, out);
  sum_rows_of<float>(table, ids, weights, count, out);
}

inline void sum_moments(const Table& table, const Terms& terms, float* sums, float* squares) {
  const float* data = static_cast<const float*>(table.data);
  for (size_t first = 0; first < table.width; first += kLanes) {
    Floats sum = load(sums + first), square = load(squares + first);
    for (size_t i = 0; i < terms.count; ++i) {
      const Floats values = load(data + terms.ids[i] * table.stride + first);
      sum = multiply_add(broadcast(terms.weights[i]), values, sum);
      square = multiply_add(broadcast(terms.square_weights[i]), times(values, values), square);
    }
    store(sums + first, sum);
    store(squares + first, square);
  }
}

// kRows of the product, and kVectors of its columns from `first` on.
template <size_t kRows, size_t kVectors>
void multiply_tile(const float* x, size_t x_stride, const Table& table, size_t first, float* y, size_t y_stride) {
  const float* row = static_cast<const float*>(table.data) + first;
  const size_t inputs = table.rows, stride = table.stride;
  Floats sums[kRows][kVectors] = {};
  for (size_t in = 0; in < inputs; ++in) {
    Floats weights[kVectors];
    for (size_t v = 0; v < kVectors; ++v) weights[v] = load(row + in * stride + kLanes * v);
    for (size_t r = 0; r < kRows; ++r) {
      const Floats value = broadcast(x[r * x_stride + in]);
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(value, weights[v], sums[r][v]);
    }
  }
  for (size_t r = 0; r < kRows; ++r) {
    float* out = y + r * y_stride + first;
    for (size_t v = 0; v < kVectors; ++v) store(out + kLanes * v, add(load(out + kLanes * v), sums[r][v]));
  }
}

template <size_t kRows>
void multiply_rows(const float* x, size_t x_stride, const Table& table, float* y, size_t y_stride) {
  constexpr size_t kVectors = std::min<size_t>(kAccumulators / kRows, 4);
  size_t first = 0;
  for (; first + kLanes * kVectors <= table.width; first += kLanes * kVectors) {
    multiply_tile<kRows, kVectors>(x, x_stride, table, first, y, y_stride);
  }
  for (; first < table.width; first += kLanes) multiply_tile<kRows, 1>(x, x_stride, table, first, y, y_stride);
}

inline void multiply(const Table& x, const Table& table, float* y, size_t y_stride) {
  static constexpr decltype(&multiply_rows<1>) kByRows[] = {multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                                                            multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  const float* values = static_cast<const float*>(x.data);
  for (size_t row = 0; row < x.rows; row += std::size(kByRows)) {
    const size_t rows = std::min(x.rows - row, std::size(kByRows));
    kByRows[rows - 1](values + row * x.stride, x.stride, table, y + row * y_stride, y_stride);
  }
}

// kVectors of filters, whose first slot is at `offset`.
template <size_t kVectors>
void best_windows_of(const float* const* words, size_t windows, size_t offset, size_t width, size_t filters,
                     float* best) {
  Floats tops[kVectors], sums[kVectors];
  for (size_t v = 0; v < kVectors; ++v) tops[v] = load(best + kLanes * v);
  for (size_t window = 0; window < windows; ++window) {
    for (size_t v = 0; v < kVectors; ++v) sums[v] = load(words[window] + offset + kLanes * v);
    for (size_t slot = 1; slot < width; ++slot) {
      const float* products = words[window + slot] + offset + slot * filters;
      for (size_t v = 0; v < kVectors; ++v) sums[v] = add(sums[v], load(products + kLanes * v));
    }
    for (size_t v = 0; v < kVectors; ++v) tops[v] = maximum(tops[v], sums[v]);
  }
  for (size_t v = 0; v < kVectors; ++v) store(best + kLanes * v, tops[v]);
}

inline void best_windows(const float* const* words, size_t windows, size_t offset, size_t width, size_t filters,
                         float* best) {
  if (filters < kLanes) return best_windows_singly(words, windows, offset, width, filters, best);
  constexpr size_t kVectors = kAccumulators / 2;
  size_t next = 0;
  for (; next + kLanes * kVectors <= filters; next += kLanes * kVectors) {
    best_windows_of<kVectors>(words, windows, offset + next, width, filters, best + next);
  }
  for (; next < filters; next += kLanes) {
    const size_t first = std::min(next, filters - kLanes);  // the last few go with some that are done, to no effect
    best_windows_of<1>(words, windows, offset + first, width, filters, best + first);
  }
}

inline void contest(const float* const* terms, size_t count, size_t size, int32_t window, float* best,
                    int32_t* winners) {
  if (size < kLanes) return contest_singly(terms, count, size, window, best, winners);
  for (size_t next = 0; next < size; next += kLanes) {
    const size_t first = std::min(next, size - kLanes);
    Floats sum = load(terms[0] + first);
    for (size_t i = 1; i < count; ++i) sum = add(sum, load(terms[i] + first));
    keep_winners(sum, window, best + first, winners + first);
  }
}
