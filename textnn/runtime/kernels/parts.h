// A classifier's parts, as engine.py describes them: bags of n-grams, an encoder of words, and dense layers.
#pragma once

#include <optional>

#include "algebra.h"
#include "ngrams.h"

namespace textnn {

// What one thread may scribble on.
struct Scratch {
  Symbols symbols;
  std::vector<int32_t> ids;
  std::vector<float> weights, kept, x, y;
};

// Naive Bayes' counts for one bag. An n-gram that many labels have gets a whole row, which is quicker to add.
class Gains {
 public:
  Gains(nb::dict given, size_t ngrams, size_t labels);
  void prefetch_rows(const std::vector<int32_t>& ids) const;
  void add(const std::vector<int32_t>& ids, const float* weights, const Algebra&, Scratch&, float* out) const;

 private:
  struct Entry {
    int32_t start, length;  // among the labels and gains; or, with a length of -1, a row
  };
  Array<int32_t> labels_;
  Array<float> gains_, unseen_;
  std::vector<Entry> entries_;  // none if there are so few labels that every n-gram has a row
  std::vector<float> rows_;
};

struct Bag {
  Bag(nb::dict given, size_t ngrams, size_t labels);
  size_t width() const { return gains ? 0 : table.width; }
  void prefetch_rows(const Tally& tally) const;
  void add(const Tally& tally, const Algebra&, Scratch&, float* out) const;

  size_t index;  // among its reader's
  bool is_mean;
  float scale;
  std::optional<Array<float>> importance;
  Table table;
  std::optional<Gains> gains;
};

// A DAN's pooling, or a CNN's filters. All that it needs of a word is a vector that never changes.
class Encoder {
 public:
  explicit Encoder(nb::dict given);

  size_t vector_size() const { return widths_.empty() ? table_.width : filters_.padded; }
  size_t width() const { return widths_.empty() ? table_.width * pooling_.size() : bias_.size(); }
  size_t state_size() const { return widths_.empty() ? 0 : filters_.outputs - bias_.size(); }

  // The vectors of these words, one after another.
  void embed(const std::vector<std::string_view>& words, const Algebra&, Scratch&, float* out) const;
  void start(float* state, float* out) const;
  void step(const float* vector, const Algebra&, float* state, float* out) const;
  void finish(size_t words, const float* state, float* out) const;

  bool is_convolution() const { return !widths_.empty(); }

 private:
  enum class Pooling { kSum, kMean, kMax, kMin };

  HashTable vocabulary_;
  size_t first_subword_;
  std::shared_ptr<NgramIndex> subwords_;
  Table table_;
  std::vector<Pooling> pooling_;
  std::vector<size_t> widths_;
  Dense filters_;
  Array<float> bias_;
};

struct Part {
  Part(nb::dict given, const std::vector<std::shared_ptr<NgramIndex>>& indexes, size_t labels);

  // From a text's tallies to its row of `inputs`, where the encoder has left its own values.
  void finish_input(const std::vector<Tally>& tallies, const Algebra&, Scratch&, float* input) const;
  // Adds the part's share to the logits of some texts.
  void add_logits(const float* input, size_t rows, const Algebra&, Scratch&, float* logits) const;

  float weight;
  size_t outputs, inputs = 0;
  std::vector<Bag> bags;
  std::optional<Encoder> encoder;
  void (*activate)(float* values, size_t count) = nullptr;
  bool residual = false, shortcut = false;
  std::vector<Dense> layers;  // the last is the output. With none, the inputs are summed, and are the logits
  Array<float> bias;
};

}  // namespace textnn
