// The heads' link functions, and their answers. The twins are in heads.py and results.py.
#pragma once

#include <optional>

#include "arrays.h"

namespace textnn {

// Each row's probabilities.
std::vector<double> softmax(Matrix<const float> logits, double temperature);
std::vector<double> sigmoid(Matrix<const float> logits, double temperature);

struct Choice {
  int32_t label;
  double probability;
};

// The options of a prediction.
struct Question {
  size_t top_k = 0;
  std::optional<double> threshold;
};

// Those of consecutive texts.
struct Answers {
  std::vector<Choice> best;
  std::vector<Choice> ranked;  // `top_k` for each text, the likeliest first
  Ragged reached;              // with several labels a row, those that reach their thresholds, the likeliest first
};

class Head {
 public:
  // `thresholds` is empty unless they were tuned.
  Head(size_t labels, bool is_multi_label, double temperature, std::vector<double> thresholds);

  size_t labels() const { return labels_; }
  bool is_multi_label() const { return is_multi_label_; }
  // Whether a text's one label is simply the likeliest.
  bool takes_likeliest() const { return !is_multi_label_ && thresholds_.empty(); }

  void check_question(const Question&) const;
  // Appends each row's answers.
  void answer(Matrix<const float> logits, const Question&, Answers&) const;

 private:
  int32_t best_of(const std::vector<double>& probabilities) const;

  size_t labels_;
  bool is_multi_label_;
  double temperature_;
  std::vector<double> thresholds_;
};

}  // namespace textnn
