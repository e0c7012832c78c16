// Bags of n-grams. The twin of their weighting is `Bag.weigh` in features.py.
#pragma once

#include <optional>

#include "gains.h"
#include "simd/algebra.h"
#include "tally.h"

namespace textnn {

// One bag of one part, as the run stores it.
struct Bag {
  size_t width() const { return gains ? gains->unseen.size() : table.width; }

  std::shared_ptr<const NgramIndex> index;
  std::optional<Array<float>> importance;  // with tf-idf
  bool is_mean = false;
  float scale = 1;
  Table table;
  std::optional<SparseGains> gains;  // in place of a table
  size_t column = 0;                 // where it goes among the inputs of a classifier's parts
};

// One text's n-grams on their way through a `BagGroup`.
struct BagState {
  Terms terms() const { return {ids.data(), weights.data(), square_weights.data(), size}; }

  Tally tally;
  size_t size = 0;
  std::vector<int32_t> ids;
  std::vector<uint32_t> counts;
  std::vector<float> weights, square_weights;
  Aligned<float> sums;
};

// The bags of a mix that read one index, and either all use tf-idf or none does. They count a text's n-grams once.
//
// A bag is a weighted sum of rows over a norm, and the norm is the root of a sum of squares. So the group makes a
// text's `sums`, of each bag's rows and each bag's squares, and divides last. A word's character n-grams have sums
// of their own, which are kept, and a text adds to those only a correction for each n-gram that it repeats.
//
// Each n-gram has one packed row. It holds every bag's importance, and the narrow bags' rows times their importance,
// so all of those cost one cache miss. A wide bag's table stays as the run stores it.
class BagGroup {
 public:
  explicit BagGroup(const std::vector<Bag>& bags);

  static bool go_together(const Bag& a, const Bag& b);

  const NgramIndex& index() const { return *members_.front().bag.index; }
  size_t sums_width() const { return sums_width_; }

  // Appends each word's n-grams, and adds them to its sums, each as if it were the only one in its text.
  void describe(Texts words, Scratch&, Ragged& ngrams, float* sums, size_t stride) const;
  // Turns the tally into the terms that the sums still lack, and starts to fetch their rows.
  void weigh(BagState&, bool has_occurrences) const;
  // Adds the terms, and then each bag's value to its columns of `inputs`.
  void finish(BagState&, Scratch&, float* inputs) const;

 private:
  struct Member {
    Bag bag;
    size_t first;  // of its columns among the sums
    bool is_packed;
    std::optional<Gains> gains;
  };

  void pack(size_t first, size_t end);
  Table packed() const { return {packed_.data(), index().size(), packed_width_, packed_width_}; }
  void prefetch_terms(const int32_t* ids, size_t count) const;
  void add_terms(const Terms&, Scratch&, float* sums) const;

  std::vector<Member> members_;
  bool is_sublinear_;
  size_t packed_width_;
  size_t sums_width_;  // the packed rows' sum, the sum of their squares, and the wide bags' sums
  Aligned<float> packed_;
};

}  // namespace textnn
