#include "parts.h"

#include <nanobind/stl/vector.h>

#include <array>
#include <cmath>
#include <numeric>

#include "tokenizer.h"

namespace textnn {
namespace {

constexpr uint32_t kReserved = 2;  // ids before the vocabulary's, of which the first is the unknown word
constexpr size_t kFewLabels = 4;

template <typename T>
T get(nb::dict given, const char* key) {
  return nb::cast<T>(given[key]);
}

template <float (*kFunction)(float)>
void each(float* values, size_t count) {
  for (size_t i = 0; i < count; ++i) values[i] = kFunction(values[i]);
}

float identity(float x) { return x; }
float relu(float x) { return x > 0 ? x : 0; }
float tanh(float x) { return std::tanh(x); }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float elu(float x) { return x > 0 ? x : std::expm1(x); }
float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }
float gelu(float x) { return x * (1 + std::erf(x * 0.70710678f)) / 2; }
float square(float x) { return x * x; }

auto activation_named(std::string_view name) {
  static constexpr std::pair<std::string_view, void (*)(float*, size_t)> kAll[] = {
      {"identity", each<identity>}, {"relu", each<relu>},         {"tanh", each<tanh>}, {"sigmoid", each<sigmoid>},
      {"elu", each<elu>},           {"softplus", each<softplus>}, {"gelu", each<gelu>}, {"square", each<square>}};
  for (const auto& [own, function] : kAll) {
    if (own == name) return function;
  }
  throw std::invalid_argument("an activation is unknown");
}

// 1 + ln(count), for the counts that are common.
const auto kSublinear = [] {
  std::array<float, 64> values{};
  for (size_t n = 1; n < values.size(); ++n) values[n] = 1 + std::log(float(n));
  return values;
}();

// In several running sums, since one would wait for each addition.
template <typename Term>
float sum_of(const float* values, size_t count, Term term) {
  float sums[16] = {};
  size_t i = 0;
  for (; i + 16 <= count; i += 16) {
    for (size_t j = 0; j < 16; ++j) sums[j] += term(values[i + j]);
  }
  for (size_t j = 0; i + j < count; ++j) sums[j] += term(values[i + j]);
  return std::accumulate(sums, sums + 16, 0.0f);
}

}  // namespace

Gains::Gains(nb::dict given, size_t ngrams, size_t labels)
    : labels_(get<Array<int32_t>>(given, "labels")),
      gains_(get<Array<float>>(given, "gains")),
      unseen_(get<Array<float>>(given, "unseen")) {
  const auto offsets = get<Array<int32_t>>(given, "offsets");
  check(offsets.size() == ngrams + 1 && gains_.size() == labels_.size() && unseen_.size() == labels,
        "counts have the wrong shape");
  check_ragged(labels_, offsets, labels);
  const int32_t *starts = offsets.data(), *label = labels_.data();
  const bool all_rows = labels <= kFewLabels;
  all_rows ? rows_.resize(ngrams * labels) : entries_.resize(ngrams);
  for (size_t id = 0; id < ngrams; ++id) {
    const int32_t length = starts[id + 1] - starts[id];
    size_t row = id;
    if (!all_rows) {
      const bool whole = length > 3 && 8 * size_t(length) >= labels;
      row = rows_.size() / labels;
      entries_[id] = whole ? Entry{int32_t(row), -1} : Entry{starts[id], length};
      if (!whole) continue;
      rows_.resize(rows_.size() + labels);
    }
    for (int32_t at = starts[id]; at < starts[id + 1]; ++at) rows_[row * labels + label[at]] += gains_.data()[at];
  }
}

void Gains::prefetch_rows(const std::vector<int32_t>& ids) const {
  if (entries_.empty()) return Table(rows_, unseen_.size()).prefetch_rows(ids);
  for (const int32_t id : ids) prefetch(&entries_[id]);
}

void Gains::add(const std::vector<int32_t>& ids, const float* weights, const Algebra& algebra, Scratch& scratch,
                float* out) const {
  const size_t labels = unseen_.size(), count = ids.size();
  const float total = sum_of(weights, count, [](float x) { return x; });
  for (size_t label = 0; label < labels; ++label) out[label] += total * unseen_.data()[label];
  const Table table(rows_, labels);
  if (entries_.empty()) return algebra.sum_rows(table, ids.data(), weights, count, out);
  // Whole rows are sorted to the front, and the others to the back.
  scratch.ids.resize(2 * count), scratch.kept.resize(count);
  int32_t *rows = scratch.ids.data(), *listed = rows + count;
  size_t whole = 0, rare = 0;
  for (size_t i = 0; i < count; ++i) {
    const Entry entry = entries_[ids[i]];
    const bool has_row = entry.length < 0;
    prefetch(has_row ? &rows_[entry.start * labels] : gains_.data() + entry.start);
    prefetch(labels_.data() + (has_row ? 0 : entry.start));
    rows[whole] = entry.start, scratch.kept[whole] = weights[i], listed[rare] = int32_t(i);
    whole += has_row, rare += !has_row;
  }
  algebra.sum_rows(table, rows, scratch.kept.data(), whole, out);
  for (const int32_t* i = listed; i < listed + rare; ++i) {
    const auto [start, length] = entries_[ids[*i]];
    const float weight = weights[*i];
    for (int32_t at = start; at < start + length; ++at) out[labels_.data()[at]] += weight * gains_.data()[at];
  }
}

Bag::Bag(nb::dict given, size_t ngrams, size_t labels)
    : index(get<size_t>(given, "index")), is_mean(get<bool>(given, "mean")), scale(get<float>(given, "scale")) {
  if (given.contains("importance")) importance = get<Array<float>>(given, "importance");
  if (given.contains("table")) {
    table = Table(given["table"]);
  } else {
    gains.emplace(given, ngrams, labels);
  }
  check((gains || table.rows == ngrams) && (!importance || importance->size() == ngrams), "a bag has the wrong shape");
}

void Bag::prefetch_rows(const Tally& tally) const {
  if (importance) {
    for (const int32_t id : tally.ids) prefetch(importance->data() + id);
  }
  gains ? gains->prefetch_rows(tally.ids) : table.prefetch_rows(tally.ids);
}

void Bag::add(const Tally& tally, const Algebra& algebra, Scratch& scratch, float* out) const {
  const size_t count = tally.ids.size();
  scratch.weights.resize(count);
  float* weights = scratch.weights.data();
  const uint32_t* counts = tally.counts.data();
  float factor = scale;
  if (importance) {
    const float* factors = importance->data();
    const int32_t* ids = tally.ids.data();
    for (size_t i = 0; i < count; ++i) {
      const uint32_t n = counts[i];
      weights[i] = (n < kSublinear.size() ? kSublinear[n] : 1 + std::log(float(n))) * factors[ids[i]];
    }
    factor /= std::max(std::sqrt(sum_of(weights, count, [](float x) { return x * x; })), 1e-12f);
  } else {
    std::copy_n(counts, count, weights);
    if (is_mean) factor /= std::max(std::accumulate(counts, counts + count, uint64_t(0)), uint64_t(1));
  }
  for (size_t i = 0; i < count; ++i) weights[i] *= factor;
  gains ? gains->add(tally.ids, weights, algebra, scratch, out)
        : algebra.sum_rows(table, tally.ids.data(), weights, count, out);
}

Encoder::Encoder(nb::dict given) : first_subword_(kReserved), table_(given["table"]) {
  const auto hashes = get<Array<uint64_t>>(given, "vocabulary");
  for (size_t word = 0; word < hashes.size(); ++word)
    vocabulary_.insert(hashes.data()[word], uint32_t(first_subword_++));
  if (given.contains("subwords")) subwords_ = object_of<NgramIndex>(given["subwords"]);
  check(table_.width && table_.rows == first_subword_ + (subwords_ ? subwords_->size() : 0),
        "the word table has the wrong shape");
  if (!given.contains("widths")) {
    for (const int how : get<std::vector<int>>(given, "pooling")) pooling_.push_back(Pooling(how));
    return;
  }
  widths_ = get<std::vector<size_t>>(given, "widths");
  filters_ = Dense(get<Array<float>>(given, "filters"), Array<float>());
  bias_ = get<Array<float>>(given, "bias");
  const auto in_range = [&](size_t width) { return width >= 1 && width <= filters_.outputs; };
  check(!widths_.empty() && std::all_of(widths_.begin(), widths_.end(), in_range) &&
            bias_.size() % widths_.size() == 0 && filters_.inputs == table_.width &&
            filters_.outputs ==
                std::accumulate(widths_.begin(), widths_.end(), size_t(0)) * (bias_.size() / widths_.size()),
        "the filters have the wrong shape");
}

void Encoder::embed(const std::vector<std::string_view>& words, const Algebra& algebra, Scratch& scratch,
                    float* out) const {
  const size_t dim = table_.width;
  if (is_convolution()) scratch.x.resize(words.size() * dim);
  float* vectors = is_convolution() ? scratch.x.data() : out;
  std::fill_n(vectors, words.size() * dim, 0.0f);
  for (size_t i = 0; i < words.size(); ++i) {
    const uint32_t id = vocabulary_.find(word_hash(words[i]));
    scratch.ids.assign(1, id == HashTable::kAbsent ? 0 : int32_t(id));
    if (subwords_) {
      scratch.symbols.spell(words[i]);
      subwords_->find(scratch.symbols, scratch.ids);
    }
    const size_t count = scratch.ids.size();
    for (size_t j = 1; j < count; ++j) scratch.ids[j] += int32_t(first_subword_);
    table_.prefetch_rows(scratch.ids);
    scratch.weights.assign(count, 1 / std::sqrt(float(std::max<size_t>(count - 1, 1))));
    scratch.weights[0] = 1;
    algebra.sum_rows(table_, scratch.ids.data(), scratch.weights.data(), count, vectors + i * dim);
  }
  if (is_convolution()) algebra.multiply(filters_, vectors, dim, words.size(), out);
}

void Encoder::start(float* state, float* out) const {
  std::fill_n(state, state_size(), 0.0f);
  if (is_convolution()) std::fill_n(out, width(), -INFINITY);
  for (const Pooling how : pooling_) {
    out = std::fill_n(out, table_.width, how == Pooling::kMax ? -INFINITY : how == Pooling::kMin ? INFINITY : 0.0f);
  }
}

void Encoder::step(const float* vector, const Algebra& algebra, float* state, float* out) const {
  for (const size_t width : widths_) {
    const size_t filters = bias_.size() / widths_.size();
    algebra.slide(vector, width, filters, state, out);
    vector += width * filters, state += (width - 1) * filters, out += filters;
  }
  const size_t dim = table_.width;
  for (const Pooling how : pooling_) {
    if (how == Pooling::kMax) {
      for (size_t j = 0; j < dim; ++j) out[j] = std::max(out[j], vector[j]);
    } else if (how == Pooling::kMin) {
      for (size_t j = 0; j < dim; ++j) out[j] = std::min(out[j], vector[j]);
    } else {
      for (size_t j = 0; j < dim; ++j) out[j] += vector[j];
    }
    out += dim;
  }
}

void Encoder::finish(size_t words, const float* state, float* out) const {
  if (!words) std::fill_n(out, width(), 0.0f);
  const float* bias = bias_.data();
  for (const size_t width : widths_) {  // the windows that are still open end in padding, which is zeros
    const size_t filters = bias_.size() / widths_.size();
    for (size_t slot = 1; slot < width; ++slot, state += filters) {
      for (size_t j = 0; j < filters; ++j) out[j] = std::max(out[j], state[j]);
    }
    for (size_t j = 0; j < filters; ++j) *out++ += *bias++;
  }
  for (const Pooling how : pooling_) {
    for (size_t j = 0; how == Pooling::kMean && words && j < table_.width; ++j) out[j] /= float(words);
    out += table_.width;
  }
}

Part::Part(nb::dict given, const std::vector<std::shared_ptr<NgramIndex>>& indexes, size_t labels)
    : weight(get<float>(given, "weight")), outputs(labels) {
  for (nb::handle bag : given["bags"]) {
    const nb::dict settings = nb::cast<nb::dict>(bag);
    bags.emplace_back(settings, indexes.at(get<size_t>(settings, "index"))->size(), labels);
  }
  if (given.contains("encoder")) encoder.emplace(get<nb::dict>(given, "encoder"));
  if (!given.contains("layers")) {
    bias = get<Array<float>>(given, "bias");
    inputs = outputs;
    const auto fits = [&](const Bag& bag) { return bag.gains || bag.width() == outputs; };
    check(bias.size() == outputs && std::all_of(bags.begin(), bags.end(), fits) &&
              (!encoder || (encoder->width() == outputs && !encoder->is_convolution())),
          "the weights don't fit the labels");
    return;
  }
  activate = activation_named(utf8(given["activation"]));
  residual = get<bool>(given, "residual"), shortcut = get<bool>(given, "shortcut");
  inputs = encoder ? encoder->width() : 0;
  for (const Bag& bag : bags) check(!bag.gains, "a network has counts"), inputs += bag.width();
  for (nb::handle layer : given["layers"]) {
    layers.emplace_back(nb::cast<Array<float>>(layer[0]), nb::cast<Array<float>>(layer[1]));
  }
  size_t width = inputs;
  for (const Dense& layer : layers) {
    check(layer.inputs == width + (shortcut && &layer == &layers.back() ? inputs : 0), "the layers don't fit together");
    width = layer.outputs;
  }
  check(!layers.empty() && width == outputs, "the weights don't fit the labels");
}

void Part::finish_input(const std::vector<Tally>& tallies, const Algebra& algebra, Scratch& scratch,
                        float* input) const {
  if (encoder && encoder->is_convolution()) activate(input, encoder->width());
  if (encoder && !layers.empty()) input += encoder->width();
  for (const Bag& bag : bags) {
    bag.add(tallies[bag.index], algebra, scratch, input);
    if (!layers.empty()) input += bag.width();
  }
}

void Part::add_logits(const float* input, size_t rows, const Algebra& algebra, Scratch& scratch, float* logits) const {
  const float* h = input;
  size_t stride = inputs, width = inputs;
  for (const Dense& layer : layers) {
    const bool is_output = &layer == &layers.back();
    if (is_output && shortcut) {
      scratch.kept.resize(rows * layer.inputs);
      for (size_t row = 0; row < rows; ++row) {
        std::copy_n(input + row * inputs, inputs,
                    std::copy_n(h + row * stride, width, &scratch.kept[row * layer.inputs]));
      }
      h = scratch.kept.data(), stride = layer.inputs;
    }
    scratch.y.resize(rows * layer.padded);
    algebra.multiply(layer, h, stride, rows, scratch.y.data());
    if (!is_output) activate(scratch.y.data(), scratch.y.size());
    for (size_t row = 0; !is_output && residual && layer.outputs == width && row < rows; ++row) {
      for (size_t j = 0; j < width; ++j) scratch.y[row * layer.padded + j] += h[row * stride + j];
    }
    scratch.x.swap(scratch.y);
    h = scratch.x.data(), stride = layer.padded, width = layer.outputs;
  }
  for (size_t row = 0; row < rows; ++row, h += stride, logits += outputs) {
    for (size_t j = 0; j < outputs; ++j) logits[j] += weight * (layers.empty() ? h[j] + bias.data()[j] : h[j]);
  }
}

}  // namespace textnn
