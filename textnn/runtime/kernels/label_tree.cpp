#include "label_tree.h"

#include <cmath>
#include <numeric>

namespace textnn {
namespace {

// In several running sums, since one would wait for each addition.
float dot(const float* a, const float* b, size_t size) {
  constexpr size_t kSums = 8;
  float sums[kSums] = {}, rest = 0;
  size_t i = 0;
  for (; i + kSums <= size; i += kSums) {
    for (size_t j = 0; j < kSums; ++j) sums[j] += a[i + j] * b[i + j];
  }
  for (; i < size; ++i) rest += a[i] * b[i];
  return std::accumulate(sums, sums + kSums, rest);
}

}  // namespace

LabelTree::LabelTree(Array<int32_t> children, Matrix<const float> weights)
    : children_(children), weights_(weights), labels_(int32_t(weights.rows())) {
  const size_t labels = weights.rows();
  check(labels > 0 && labels < INT32_MAX / 2 && children.size() == 2 * (labels - 1),
        "the tree does not fit the labels");
  std::vector<bool> has_parent(children.size());
  for (size_t i = 0; i < children.size(); ++i) {
    const size_t child = size_t(children[i]);
    check(child < labels + i / 2 && !has_parent[child], "the tree has a loop");
    has_parent[child] = true;
  }
}

inline std::pair<LabelTree::Branch, LabelTree::Branch> LabelTree::children_of(Branch parent, float score) const {
  const size_t inner = parent.node - labels_;
  const float likelier = parent.log_prob - std::log(1 + std::exp(-std::abs(score)));
  return {{likelier - std::max(score, 0.f), children_[2 * inner]},
          {likelier + std::min(score, 0.f), children_[2 * inner + 1]}};
}

void LabelTree::descend(float* scores, std::vector<Branch>& branches) const {
  branches.resize(root().node + 1);
  branches.back() = root();
  for (int32_t node = root().node; node >= labels_; --node) {
    const auto [left, right] = children_of(branches[node], scores[node - labels_]);
    branches[left.node] = left;
    branches[right.node] = right;
  }
  for (int32_t label = 0; label < labels_; ++label) scores[label] = branches[label].log_prob;
}

// No node is likelier than its parent, so the likeliest branch, once it is a label, is the likeliest label left.
void LabelTree::search(const float* hidden, size_t count, std::vector<Branch>& branches,
                       std::vector<Choice>& out) const {
  // In a tie an inner node is opened first, since it may hide an earlier label, which then wins.
  const auto turn = [&](int32_t node) { return node >= labels_ ? -1 : node; };
  const auto is_after = [&](Branch a, Branch b) {
    return a.log_prob < b.log_prob || (a.log_prob == b.log_prob && turn(a.node) > turn(b.node));
  };
  const auto add = [&](Branch branch) {
    branches.push_back(branch);
    std::push_heap(branches.begin(), branches.end(), is_after);
  };
  branches.assign(1, root());
  while (count && !branches.empty()) {
    std::pop_heap(branches.begin(), branches.end(), is_after);
    const Branch likeliest = branches.back();
    branches.pop_back();
    if (likeliest.node < labels_) {
      out.push_back({likeliest.node, std::exp(double(likeliest.log_prob))});
      --count;
    } else {
      const float score = dot(weights_.row(likeliest.node - labels_), hidden, weights_.columns());
      const auto [left, right] = children_of(likeliest, score);
      add(left);
      add(right);
    }
  }
}

}  // namespace textnn
