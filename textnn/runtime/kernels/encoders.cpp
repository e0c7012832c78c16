#include "encoders.h"

#include <cmath>
#include <numeric>

#include "simd/algebra.h"
#include "word_hash.h"

namespace textnn {
namespace {

constexpr int32_t kUnknown = 0;
constexpr size_t kReserved = 2;  // ids before the vocabulary's

Dense without_bias(const Matrix<const float>& weight) {
  const std::vector<float> zeros(weight.rows());
  return Dense(weight, {zeros.data(), zeros.size()});
}

}  // namespace

Embedding::Embedding(const Array<uint64_t>& vocabulary, std::shared_ptr<const NgramIndex> subwords, Table table)
    : first_subword_(kReserved + vocabulary.size()), subwords_(std::move(subwords)), table_(std::move(table)) {
  const size_t rows = first_subword_ + (subwords_ ? subwords_->size() : 0);
  check(table_.width && table_.rows == rows && rows <= INT32_MAX, "the word table has the wrong shape");
  for (size_t word = 0; word < vocabulary.size(); ++word) {
    vocabulary_.insert(vocabulary[word], uint32_t(kReserved + word));
  }
}

void Embedding::add_vectors(Texts words, Scratch& scratch, float* out, size_t stride) const {
  Ragged& spellings = scratch.spellings;
  spellings.ids.clear();
  spellings.offsets.resize(1);
  if (subwords_) subwords_->spell(words, scratch.symbols, spellings);
  spellings.offsets.resize(words.size() + 1);
  for (int32_t& id : spellings.ids) id += int32_t(first_subword_);
  prefetch_rows(table_, spellings.ids.data(), spellings.ids.size());
  int32_t* ids = room_in(scratch.ids, words.size());
  for (size_t i = 0; i < words.size(); ++i) {
    const uint32_t id = vocabulary_.find(word_hash(words[i]));
    ids[i] = id == HashTable::kAbsent ? kUnknown : int32_t(id);
  }
  prefetch_rows(table_, ids, words.size());
  for (size_t i = 0; i < words.size(); ++i, out += stride) {
    const size_t first = spellings.offsets[i], count = spellings.offsets[i + 1] - first;
    if (count) {
      float* weights = room_in(scratch.weights, count);
      std::fill_n(weights, count, 1 / std::sqrt(float(count)));
      algebra().sum_rows(table_, &spellings.ids[first], weights, count, out);
    }
    algebra().sum_rows(table_, ids + i, ones(scratch, 1), 1, out);
  }
}

void Pooling::describe(Texts words, Scratch& scratch, float* rows, size_t stride) const {
  embedding_.add_vectors(words, scratch, rows, stride);
}

void Pooling::read(const float* const* words, size_t count, bool, Scratch&, float* out) const {
  for (size_t i = 0; i < count; ++i) poolings_.add(words[i], out);
}

void Poolings::start(float* out) const {
  for (const Kind kind : kinds) {
    const float neutral = kind == Kind::kMax ? -INFINITY : kind == Kind::kMin ? INFINITY : 0.0f;
    out = std::fill_n(out, dim, neutral);
  }
}

void Poolings::add(const float* vector, float* out) const {
  const size_t size = dim;
  for (const Kind kind : kinds) {
    if (kind == Kind::kMax) {
      for (size_t j = 0; j < size; ++j) out[j] = std::max(out[j], vector[j]);
    } else if (kind == Kind::kMin) {
      for (size_t j = 0; j < size; ++j) out[j] = std::min(out[j], vector[j]);
    } else {
      for (size_t j = 0; j < size; ++j) out[j] += vector[j];
    }
    out += size;
  }
}

void Poolings::finish(size_t count, float* out) const {
  if (!count) {
    std::fill_n(out, width(), 0.0f);
    return;
  }
  for (const Kind kind : kinds) {
    if (kind == Kind::kMean) {
      for (size_t j = 0; j < dim; ++j) out[j] /= float(count);
    }
    out += dim;
  }
}

Convolution::Convolution(Embedding embedding, std::vector<size_t> widths, const Matrix<const float>& weight,
                         Array<float> bias, Activation activate)
    : embedding_(std::move(embedding)),
      widths_(std::move(widths)),
      slots_(without_bias(weight)),
      bias_(std::move(bias)),
      activate_(activate) {
  const auto in_range = [&](size_t width) { return width >= 1 && width <= slots_.outputs(); };
  check(!widths_.empty() && std::all_of(widths_.begin(), widths_.end(), in_range), "a width is out of range");
  const size_t filters = bias_.size() / widths_.size();
  const size_t slots = std::accumulate(widths_.begin(), widths_.end(), size_t(0));
  check(bias_.size() == widths_.size() * filters && slots_.outputs() == slots * filters &&
            slots_.inputs() == embedding_.dim(),
        "the filters have the wrong shape");
}

void Convolution::describe(Texts words, Scratch& scratch, float* rows, size_t stride) const {
  const size_t dim = embedding_.dim();
  scratch.x.assign(words.size() * dim, 0);
  embedding_.add_vectors(words, scratch, scratch.x.data(), dim);
  slots_.apply({scratch.x.data(), words.size(), dim, dim}, scratch, rows, stride);
}

void Convolution::start(float* out) const { std::fill_n(out, width(), -INFINITY); }

// A stretch has the windows that end in it, and the last has those that end in the padding too.
void Convolution::read(const float* const* words, size_t count, bool is_last, Scratch&, float* out) const {
  const size_t filters = bias_.size() / widths_.size();
  size_t offset = 0;
  for (const size_t width : widths_) {
    const size_t windows = count + (is_last ? width - 1 : 0);
    algebra().best_windows(words - (width - 1), windows, offset, width, filters, out);
    offset += width * filters;
    out += filters;
  }
}

void Convolution::finish(size_t words, float* out) const {
  const size_t size = width();
  if (!words) std::fill_n(out, size, 0.0f);
  const float* bias = bias_.data();
  for (size_t j = 0; j < size; ++j) out[j] += bias[j];
  activate_(out, size);
}

TwoLayers::TwoLayers(Convolution first, Dense second, std::vector<Poolings::Kind> kinds)
    : Convolution(std::move(first)), second_(std::move(second)), poolings_{bias_.size(), std::move(kinds)} {
  check(second_.inputs() == 3 * bias_.size() && second_.outputs() == bias_.size(), "the layers don't fit together");
}

// Before the activation.
void TwoLayers::first_layer(const float* const* word, float* values) const {
  const size_t filters = bias_.size() / widths_.size();
  std::copy(bias_.begin(), bias_.end(), values);
  size_t offset = 0;
  for (const size_t width : widths_) {
    for (size_t slot = 0; slot < width; ++slot, offset += filters) {
      const float* products = (word - (width - 1) / 2)[slot] + offset;
      for (size_t j = 0; j < filters; ++j) values[j] += products[j];
    }
    values += filters;
  }
}

void TwoLayers::read(const float* const* words, size_t count, bool, Scratch& scratch, float* out) const {
  const size_t size = bias_.size(), reached = count + 2 * kDilation, stride = second_.padded();
  float* first = room_in(scratch.x, reached * size);
  for (size_t i = 0; i < reached; ++i) first_layer(words - kDilation + i, first + i * size);
  activate_(first, reached * size);

  float* around = room_in(scratch.joined, count * 3 * size);
  for (size_t i = 0; i < count; ++i) {
    for (size_t slot = 0; slot < 3; ++slot) {
      std::copy_n(first + (i + slot * kDilation) * size, size, around + (3 * i + slot) * size);
    }
  }
  float* second = room_in(scratch.y, count * stride);
  second_.apply({around, count, 3 * size, 3 * size}, scratch, second, stride);
  activate_(second, count * stride);
  for (size_t i = 0; i < count; ++i, second += stride) {
    const float* own = first + (i + kDilation) * size;
    for (size_t j = 0; j < size; ++j) second[j] += own[j];
    poolings_.add(second, out);
  }
}

}  // namespace textnn
