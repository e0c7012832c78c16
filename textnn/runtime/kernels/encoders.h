// The encoders of a text's words: a DAN's pooling and a CNN's filters.
#pragma once

#include "hash_table.h"
#include "layers.h"

namespace textnn {

// A word's vector is its own row, plus its subwords' rows over the root of their number.
class Embedding {
 public:
  // The table has the reserved ids' rows, then those of these hashed words, then the subwords', if there are any.
  Embedding(const Array<uint64_t>& vocabulary, std::shared_ptr<const NgramIndex> subwords, Table table);

  size_t dim() const { return table_.width; }
  void add_vectors(Texts words, Scratch&, float* out, size_t stride) const;

 private:
  HashTable vocabulary_;
  size_t first_subword_;
  std::shared_ptr<const NgramIndex> subwords_;
  Table table_;
};

// All that an encoder needs of a word is a row of numbers that never changes, so the classifier keeps those rows.
// It gives a long text to `read` in stretches.
class Encoder {
 public:
  virtual ~Encoder() = default;

  // Of a text's encoding.
  virtual size_t width() const = 0;
  // Of a word's row.
  virtual size_t row_width() const = 0;
  // How many words it looks at on either side of a stretch.
  virtual size_t context() const { return 0; }

  // Writes the rows of these words, over zeros.
  virtual void describe(Texts words, Scratch&, float* rows, size_t stride) const = 0;

  virtual void start(float* out) const = 0;
  // `words` points at the rows of the stretch, which has its context around it. Rows beyond the text are zeros.
  virtual void read(const float* const* words, size_t count, bool is_last, Scratch&, float* out) const = 0;
  virtual void finish(size_t words, float* out) const = 0;
};

// Vectors over time, pooled in several ways whose results stand side by side.
struct Poolings {
  enum class Kind { kSum, kMean, kMax, kMin };

  size_t width() const { return dim * kinds.size(); }
  void start(float* out) const;
  void add(const float* vector, float* out) const;
  void finish(size_t count, float* out) const;

  size_t dim;
  std::vector<Kind> kinds;
};

class Pooling : public Encoder {
 public:
  Pooling(Embedding embedding, std::vector<Poolings::Kind> kinds)
      : embedding_(std::move(embedding)), poolings_{embedding_.dim(), std::move(kinds)} {}

  size_t width() const override { return poolings_.width(); }
  size_t row_width() const override { return embedding_.dim(); }
  void describe(Texts words, Scratch&, float* rows, size_t stride) const override;
  void start(float* out) const override { poolings_.start(out); }
  void read(const float* const* words, size_t count, bool is_last, Scratch&, float* out) const override;
  void finish(size_t words, float* out) const override { poolings_.finish(words, out); }

 private:
  Embedding embedding_;
  Poolings poolings_;
};

// Wide convolutions, max-pooled before a monotonic activation. A word's row holds its product with each slot of each
// filter, so a window is a sum of looked-up rows.
class Convolution : public Encoder {
 public:
  // The weight is (slots * filters, dim), and the bias is (widths * filters,).
  Convolution(Embedding embedding, std::vector<size_t> widths, const Matrix<const float>& weight, Array<float> bias,
              Activation activate);

  size_t width() const override { return bias_.size(); }
  size_t row_width() const override { return slots_.padded(); }
  size_t context() const override { return *std::max_element(widths_.begin(), widths_.end()) - 1; }
  void describe(Texts words, Scratch&, float* rows, size_t stride) const override;
  void start(float* out) const override;
  void read(const float* const* words, size_t count, bool is_last, Scratch&, float* out) const override;
  void finish(size_t words, float* out) const override;

 protected:
  Embedding embedding_;
  std::vector<size_t> widths_;
  Dense slots_;
  Array<float> bias_;
  Activation activate_;
};

// The same filters around each word, and over their values a residual layer. Its twin is `TwoLayers` in cnn.py.
class TwoLayers : public Convolution {
 public:
  TwoLayers(Convolution first, Dense second, std::vector<Poolings::Kind> kinds);

  size_t width() const override { return poolings_.width(); }
  size_t context() const override { return kDilation + *std::max_element(widths_.begin(), widths_.end()) / 2; }
  void start(float* out) const override { poolings_.start(out); }
  void read(const float* const* words, size_t count, bool is_last, Scratch&, float* out) const override;
  void finish(size_t words, float* out) const override { poolings_.finish(words, out); }

 private:
  static constexpr size_t kDilation = 2;

  void first_layer(const float* const* word, float* values) const;

  Dense second_;
  Poolings poolings_;
};

}  // namespace textnn
