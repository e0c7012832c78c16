// The arrays that the kernels take and give, and the checks of their shapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace textnn {

// Sizes, ids and offsets may come from a damaged file.
inline void check(bool sound, const char* complaint) {
  if (!sound) throw std::invalid_argument(complaint);
}

inline size_t round_up(size_t size, size_t multiple) { return (size + multiple - 1) / multiple * multiple; }

// A caller's values. If there is an owner, it keeps them alive.
template <typename T>
class Span {
 public:
  Span() = default;
  Span(T* data, size_t size, std::shared_ptr<const void> owner = nullptr)
      : data_(data), size_(size), owner_(std::move(owner)) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t i) const { return data_[i]; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
};

template <typename T>
using Array = Span<const T>;

// Each is valid UTF-8.
using Texts = Array<std::string_view>;

// Row after row.
template <typename T>
class Matrix : public Span<T> {
 public:
  Matrix() = default;
  Matrix(T* data, size_t rows, size_t columns, std::shared_ptr<const void> owner = nullptr)
      : Span<T>(data, rows * columns, std::move(owner)), rows_(rows), columns_(columns) {}

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  T* row(size_t i) const { return this->data() + i * columns_; }

 private:
  size_t rows_ = 0, columns_ = 0;
};

// The bits of a float16, which C++17 lacks.
using Half = uint16_t;

// Rows to be looked up, in the precision that the run stores.
struct Table {
  Table() = default;
  Table(const float* values, size_t rows, size_t width, size_t stride)
      : data(values), rows(rows), width(width), stride(stride) {}
  template <typename T>
  explicit Table(const Matrix<const T>& matrix)
      : data(matrix.data()),
        rows(matrix.rows()),
        width(matrix.columns()),
        stride(width),
        is_half(std::is_same_v<T, Half>),
        owner(matrix.owner()) {}

  const void* data = nullptr;
  size_t rows = 0, width = 0;
  size_t stride = 0;  // the values from one row's start to the next
  bool is_half = false;
  std::shared_ptr<const void> owner;
};

// Rows of different lengths, as ragged.py has them.
struct Ragged {
  void end_row() { offsets.push_back(int64_t(ids.size())); }

  std::vector<int32_t> ids;
  std::vector<int64_t> offsets{0};
  std::vector<float> weights;
  bool is_weighted = false;
};

// The offsets must rise from 0 to the number of ids, and every id must be under `limit`.
template <typename Offset>
void check_ragged(const Array<int32_t>& ids, const Array<Offset>& offsets, size_t limit) {
  const size_t size = offsets.size();
  check(size && offsets[0] == 0 && size_t(offsets[size - 1]) == ids.size() &&
            std::is_sorted(offsets.begin(), offsets.end()),
        "offsets are out of order");
  uint32_t highest = 0;
  for (const int32_t id : ids) highest = std::max(highest, uint32_t(id));
  check(!ids.size() || highest < limit, "an id is out of range");
}

}  // namespace textnn
