// The heads' link functions, and their answers. The twins are in heads.py and results.py.
#pragma once

#include <cmath>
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
  std::vector<double> values;  // from a number head, which gives nothing else
  std::vector<Choice> best;
  std::vector<Choice> ranked;  // `top_k` for each text, the likeliest first
  Ragged reached;              // with several labels a row, those that reach their thresholds, the likeliest first
};

struct Head {
  enum class Kind { kOneLabel, kSeveralLabels, kNumber };

  void check_question(const Question&) const;
  // Appends each row's answers.
  void answer(Matrix<const float> logits, const Question&, Answers&) const;

  Kind kind = Kind::kOneLabel;
  size_t labels = 0;
  double temperature = 1;
  std::vector<double> thresholds;           // empty unless they were tuned
  std::vector<double> offsets;              // added to the scores of one label a row, if there are any
  double mean = 0, deviation = 1;           // of a number
  double low = -INFINITY, high = INFINITY;  // between which it is kept
};

}  // namespace textnn
