// The softmax of a head. For one text, NumPy's eight calls take longer than all the rest of a prediction.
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

nb::object softmax(Matrix<const float> logits, double temperature) {
  const size_t labels = logits.shape(1);
  check(labels > 0, "there are no labels");
  std::vector<double> out(logits.size());
  for (size_t at = 0; at < out.size(); at += labels) softmax_row(logits.data() + at, labels, temperature, &out[at]);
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

const Binding binding([](nb::module_& module) {
  module.def("softmax", softmax);
  module.def("likeliest", likeliest);
});

}  // namespace
}  // namespace textnn
