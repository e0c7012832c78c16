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

void Pooling::start(float* out) const {
  for (const Kind kind : kinds_) {
    const float neutral = kind == Kind::kMax ? -INFINITY : kind == Kind::kMin ? INFINITY : 0.0f;
    out = std::fill_n(out, embedding_.dim(), neutral);
  }
}

void Pooling::read(const float* const* words, size_t count, bool, float* out) const {
  const size_t dim = embedding_.dim();
  for (const Kind kind : kinds_) {
    for (size_t i = 0; i < count; ++i) {
      const float* vector = words[i];
      if (kind == Kind::kMax) {
        for (size_t j = 0; j < dim; ++j) out[j] = std::max(out[j], vector[j]);
      } else if (kind == Kind::kMin) {
        for (size_t j = 0; j < dim; ++j) out[j] = std::min(out[j], vector[j]);
      } else {
        for (size_t j = 0; j < dim; ++j) out[j] += vector[j];
      }
    }
    out += dim;
  }
}

void Pooling::finish(size_t words, float* out) const {
  if (!words) {
    std::fill_n(out, width(), 0.0f);
    return;
  }
  for (const Kind kind : kinds_) {
    if (kind == Kind::kMean) {
      for (size_t j = 0; j < embedding_.dim(); ++j) out[j] /= float(words);
    }
    out += embedding_.dim();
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
void Convolution::read(const float* const* words, size_t count, bool is_last, float* out) const {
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

}  // namespace textnn
