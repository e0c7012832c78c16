#include "heads.h"

#include <cmath>
#include <numeric>

namespace textnn {
namespace {

void softmax_row(const float* logits, size_t labels, double temperature, double* out) {
  const double greatest = *std::max_element(logits, logits + labels);
  for (size_t j = 0; j < labels; ++j) out[j] = (logits[j] - greatest) / temperature;
  double total = 0;
  for (size_t j = 0; j < labels; ++j) total += out[j] = std::exp(out[j]);
  for (size_t j = 0; j < labels; ++j) out[j] /= total;
}

void sigmoid_row(const float* logits, size_t labels, double temperature, double* out) {
  for (size_t j = 0; j < labels; ++j) out[j] = 1 / (1 + std::exp(std::min(-logits[j] / temperature, 700.0)));
}

template <auto kLink>
std::vector<double> probabilities(const Matrix<const float>& logits, double temperature) {
  const size_t labels = logits.columns();
  check(labels > 0, "there are no labels");
  std::vector<double> out(logits.size());
  for (size_t row = 0; row < logits.rows(); ++row) kLink(logits.row(row), labels, temperature, &out[row * labels]);
  return out;
}

// Brings the `count` likeliest of these labels to the front, in order. The earlier label wins a tie.
void rank(std::vector<int32_t>& labels, size_t count, const std::vector<double>& probabilities) {
  const auto is_before = [&](int32_t a, int32_t b) {
    return probabilities[a] > probabilities[b] || (probabilities[a] == probabilities[b] && a < b);
  };
  std::partial_sort(labels.begin(), labels.begin() + count, labels.end(), is_before);
}

}  // namespace

std::vector<double> softmax(Matrix<const float> logits, double temperature) {
  return probabilities<softmax_row>(logits, temperature);
}

std::vector<double> sigmoid(Matrix<const float> logits, double temperature) {
  return probabilities<sigmoid_row>(logits, temperature);
}

Head::Head(size_t labels, bool is_multi_label, double temperature, std::vector<double> thresholds)
    : labels_(labels), is_multi_label_(is_multi_label), temperature_(temperature), thresholds_(std::move(thresholds)) {
  check(labels > 0 && labels <= INT32_MAX, "there are no labels");
  check(thresholds_.empty() || thresholds_.size() == labels, "the thresholds don't fit the labels");
  if (is_multi_label && thresholds_.empty()) thresholds_.assign(labels, 0.5);
}

void Head::check_question(const Question& question) const {
  check(question.top_k <= labels_, "top_k is more than the labels");
}

void Head::answer(Matrix<const float> logits, const Question& question, Answers& answers) const {
  check(logits.columns() == labels_, "the logits don't fit the labels");
  check_question(question);
  std::vector<double> probabilities(labels_);
  std::vector<int32_t> labels;
  for (size_t row = 0; row < logits.rows(); ++row) {
    (is_multi_label_ ? sigmoid_row : softmax_row)(logits.row(row), labels_, temperature_, probabilities.data());
    const int32_t best = best_of(probabilities);
    answers.best.push_back({best, probabilities[best]});
    if (question.top_k) {
      labels.resize(labels_);
      std::iota(labels.begin(), labels.end(), 0);
      rank(labels, question.top_k, probabilities);
      for (size_t i = 0; i < question.top_k; ++i) answers.ranked.push_back({labels[i], probabilities[labels[i]]});
    }
    if (is_multi_label_) {
      labels.clear();
      for (size_t j = 0; j < labels_; ++j) {
        if (probabilities[j] >= question.threshold.value_or(thresholds_[j])) labels.push_back(int32_t(j));
      }
      rank(labels, labels.size(), probabilities);
      answers.reached.ids.insert(answers.reached.ids.end(), labels.begin(), labels.end());
      answers.reached.end_row();
    }
  }
}

// Among labels that exclude each other and have thresholds, it is the one that is furthest over its own.
int32_t Head::best_of(const std::vector<double>& probabilities) const {
  if (is_multi_label_ || thresholds_.empty()) {
    return int32_t(std::max_element(probabilities.begin(), probabilities.end()) - probabilities.begin());
  }
  size_t best = 0;
  for (size_t j = 1; j < labels_; ++j) {
    if (probabilities[j] - thresholds_[j] > probabilities[best] - thresholds_[best]) best = j;
  }
  return int32_t(best);
}

}  // namespace textnn
