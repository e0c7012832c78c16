// fastText's hierarchical softmax. Each inner node's sigmoid shares its probability between its two children.
#pragma once

#include "heads.h"

namespace textnn {

class LabelTree {
 public:
  // A node and the log of its probability.
  struct Branch {
    float log_prob;
    int32_t node;
  };

  // Labels are numbered first, and the root last. Each inner node has two `children`, and a row of `weights`.
  LabelTree(Array<int32_t> children, Matrix<const float> weights);

  // Turns every inner node's score into every label's log-probability. `branches` is room to work in, here and below.
  void descend(float* scores, std::vector<Branch>& branches) const;

  // Appends the `count` likeliest labels, in order. It opens only the nodes that are likelier than the last of them.
  void search(const float* hidden, size_t count, std::vector<Branch>& branches, std::vector<Choice>& out) const;

 private:
  Branch root() const { return {0, 2 * labels_ - 2}; }
  std::pair<Branch, Branch> children_of(Branch parent, float score) const;

  Array<int32_t> children_;
  Matrix<const float> weights_;
  int32_t labels_;
};

}  // namespace textnn
