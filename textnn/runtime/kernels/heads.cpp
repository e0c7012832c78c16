// The heads' link functions. For one text, NumPy's calls take longer than all the rest of a prediction.
#include <cmath>

#include "kernels.h"

namespace textnn {
namespace {

// Writes a row's probabilities, and returns the place of the first of the greatest.
size_t softmax_row(const float* logits, size_t labels, double temperature, double* out) {
  const size_t best = std::max_element(logits, logits + labels) - logits;
  double total = 0;
  for (size_t j = 0; j < labels; ++j) total += out[j] = std::exp((double(logits[j]) - logits[best]) / temperature);
  for (size_t j = 0; j < labels; ++j) out[j] /= total;
  return best;
}

size_t sigmoid_row(const float* logits, size_t labels, double temperature, double* out) {
  for (size_t j = 0; j < labels; ++j) out[j] = 1 / (1 + std::exp(std::min(-logits[j] / temperature, 700.0)));
  return std::max_element(out, out + labels) - out;
}

template <auto link>
nb::object probabilities(Matrix<const float> logits, double temperature) {
  const size_t labels = logits.shape(1);
  check(labels > 0, "there are no labels");
  std::vector<double> out(logits.size());
  for (size_t at = 0; at < out.size(); at += labels) link(logits.data() + at, labels, temperature, &out[at]);
  return to_numpy(std::move(out));
}

// Each row's likeliest label, and its probability.
nb::tuple likeliest(Matrix<const float> logits, double temperature, nb::tuple names) {
  check(names.size() > 0 && names.size() == logits.shape(1), "the logits don't fit the labels");
  std::vector<double> row(names.size());
  nb::list labels, probabilities;
  for (size_t at = 0; at < logits.size(); at += row.size()) {
    const size_t best = softmax_row(logits.data() + at, row.size(), temperature, row.data());
    labels.append(names[best]), probabilities.append(row[best]);
  }
  return nb::make_tuple(labels, probabilities);
}

// The same of sigmoids, and the labels that reach their thresholds, the likeliest first.
nb::tuple reaching(Matrix<const float> logits, double temperature, nb::tuple names, Array<double> thresholds) {
  check(names.size() > 0 && names.size() == logits.shape(1), "the logits don't fit the labels");
  check(names.size() == thresholds.size(), "the thresholds don't fit the labels");
  std::vector<double> row(names.size());
  std::vector<size_t> ids;
  nb::list labels, probabilities, all_reached;
  for (size_t at = 0; at < logits.size(); at += row.size(), ids.clear()) {
    const size_t best = sigmoid_row(logits.data() + at, row.size(), temperature, row.data());
    for (size_t j = 0; j < row.size(); ++j) {
      if (row[j] >= thresholds.data()[j]) ids.push_back(j);
    }
    std::stable_sort(ids.begin(), ids.end(), [&](size_t a, size_t b) { return row[a] > row[b]; });
    nb::list reached;
    for (const size_t id : ids) reached.append(names[id]);
    labels.append(names[best]), probabilities.append(row[best]), all_reached.append(reached);
  }
  return nb::make_tuple(labels, probabilities, all_reached);
}

const Binding binding([](nb::module_& module) {
  module.def("softmax", probabilities<softmax_row>);
  module.def("sigmoid", probabilities<sigmoid_row>);
  module.def("likeliest", likeliest);
  module.def("reaching", reaching);
});

}  // namespace
}  // namespace textnn
