#include "heads.h"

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

// Among labels that exclude each other and have thresholds, it is the one that is furthest over its own.
int32_t best_of(const Head& head, const std::vector<double>& probabilities) {
  if (head.kind == Head::Kind::kSeveralLabels || head.thresholds.empty()) {
    return int32_t(std::max_element(probabilities.begin(), probabilities.end()) - probabilities.begin());
  }
  size_t best = 0;
  for (size_t j = 1; j < head.labels; ++j) {
    if (probabilities[j] - head.thresholds[j] > probabilities[best] - head.thresholds[best]) best = j;
  }
  return int32_t(best);
}

}  // namespace

std::vector<double> softmax(Matrix<const float> logits, double temperature) {
  return probabilities<softmax_row>(logits, temperature);
}

std::vector<double> sigmoid(Matrix<const float> logits, double temperature) {
  return probabilities<sigmoid_row>(logits, temperature);
}

void Head::check_question(const Question& question) const {
  check(labels > 0 && labels <= INT32_MAX, "there are no labels");
  check(thresholds.empty() || thresholds.size() == labels, "the thresholds don't fit the labels");
  check(offsets.empty() || offsets.size() == labels, "the offsets don't fit the labels");
  check(question.top_k <= labels, "top_k is more than the labels");
}

void Head::answer(Matrix<const float> logits, const Question& question, Answers& answers) const {
  check(logits.columns() == labels, "the logits don't fit the labels");
  check_question(question);
  if (kind == Kind::kNumber) {
    for (size_t row = 0; row < logits.rows(); ++row) {
      const double value = mean + deviation * (*logits.row(row) / temperature);
      answers.values.push_back(std::min(std::max(value, low), high));
    }
    return;
  }
  const auto link = kind == Kind::kSeveralLabels ? sigmoid_row : softmax_row;
  std::vector<double> probabilities(labels);
  std::vector<float> moved(offsets.size());
  std::vector<int32_t> ids;
  for (size_t row = 0; row < logits.rows(); ++row) {
    for (size_t j = 0; j < offsets.size(); ++j) moved[j] = float(logits.row(row)[j] + offsets[j] * temperature);
    link(offsets.empty() ? logits.row(row) : moved.data(), labels, temperature, probabilities.data());
    const int32_t best = best_of(*this, probabilities);
    answers.best.push_back({best, probabilities[best]});
    if (question.top_k) {
      ids.resize(labels);
      std::iota(ids.begin(), ids.end(), 0);
      rank(ids, question.top_k, probabilities);
      for (size_t i = 0; i < question.top_k; ++i) answers.ranked.push_back({ids[i], probabilities[ids[i]]});
    }
    if (kind == Kind::kSeveralLabels) {
      ids.clear();
      for (size_t j = 0; j < labels; ++j) {
        const double tuned = thresholds.empty() ? 0.5 : thresholds[j];
        if (probabilities[j] >= question.threshold.value_or(tuned)) ids.push_back(int32_t(j));
      }
      rank(ids, ids.size(), probabilities);
      answers.reached.ids.insert(answers.reached.ids.end(), ids.begin(), ids.end());
      answers.reached.end_row();
    }
  }
}

}  // namespace textnn
