// Naive Bayes' sparse table: what each n-gram adds to the labels that were seen with it.
#pragma once

#include "scratch.h"

namespace textnn {

// As the run stores it. Each n-gram has a row of labels, and a gain for each.
struct SparseGains {
  void check_shape(size_t ngrams, size_t label_count) const;

  Array<int32_t> labels, offsets;
  Array<float> gains;
  Array<float> unseen;  // what any n-gram adds to each label
};

// The same, ready to be summed. An n-gram that many labels have gets a whole row, which is quicker to add.
class Gains {
 public:
  explicit Gains(const SparseGains& sparse);

  void prefetch_rows(const int32_t* ids, size_t count) const;
  // `out` is padded to whole vectors.
  void sum_rows(const int32_t* ids, const float* weights, size_t count, Scratch&, float* out) const;

 private:
  static constexpr int32_t kWhole = -1;
  struct Entry {
    int32_t start, length;  // among the labels and gains; or, with a length of kWhole, the number of a row
  };

  SparseGains sparse_;
  size_t stride_;
  Aligned<Entry> entries_;
  Aligned<float> rows_;
};

}  // namespace textnn
