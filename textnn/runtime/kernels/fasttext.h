// fastText's supervised model. runtime/fasttext.py has the plain twin, and the reasons.
#pragma once

#include <string>

#include "hash_table.h"
#include "label_tree.h"
#include "model.h"

namespace textnn {

// Finds a text's rows in a table of words and then buckets.
class Dictionary {
 public:
  struct Hashing {
    uint32_t word_ngrams, minn, maxn, bucket;
  };

  // `entries` holds the words and then the labels, each ended by a NUL. A pruned model names the buckets it `kept`.
  Dictionary(Array<uint8_t> entries, uint32_t words, Hashing hashing, std::optional<Array<int32_t>> kept);

  size_t rows() const { return rows_; }
  // Appends the text's rows. `hashes` is room to work in.
  void add_text(std::string_view text, std::vector<int32_t>& out, std::vector<int32_t>& hashes) const;
  Ragged rows_of(Texts texts) const;

 private:
  void add_bucket(uint32_t number, std::vector<int32_t>& out) const;
  void add_subwords(const std::string& marked, std::vector<int32_t>& out) const;

  uint32_t words_;
  Hashing hashing_;
  bool is_pruned_;
  size_t rows_;
  HashTable ids_, kept_;
};

struct FastTextWeights {
  Matrix<const float> table;    // rows; or with codes, the centroids of each slice of a row
  Matrix<const uint8_t> codes;  // (rows, slices)
  Array<float> norms;
  Matrix<const float> output;  // (labels, dim)
  Array<int32_t> tree;         // empty unless the loss is `hs`
  Array<float> temperatures;   // by which the logits are multiplied, since the heads divide by them
  bool is_stepped;             // whether the sigmoid is read from fastText's table
};

class FastText : public Model {
 public:
  FastText(std::shared_ptr<const Dictionary> dictionary, FastTextWeights weights);

  size_t outputs() const override { return weights_.output.rows(); }
  size_t logits(Texts texts, Matrix<float> out) const override;
  size_t answer(Texts texts, const Head&, const Question&, Answers&) const override;

 private:
  struct Workspace;

  const float* mean_vector(std::string_view text, Workspace&) const;
  void add_rows(const std::vector<int32_t>& rows, float* sum) const;
  void all_scores(const float* hidden, float* scores) const;

  std::shared_ptr<const Dictionary> dictionary_;
  FastTextWeights weights_;
  std::optional<LabelTree> tree_;
  std::vector<float> output_by_dim_;  // (dim, labels), which is the quicker way to score them all
};

}  // namespace textnn
