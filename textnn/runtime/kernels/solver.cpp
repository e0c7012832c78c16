// One pass of dual coordinate descent. Its twin is `descend` in training/solver.py.
#include "algebra.h"

namespace textnn {
namespace {

using Changed = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

void descend(Array<int64_t> order, Array<int64_t> offsets, Array<int32_t> ids, Array<float> values,
             Array<float> targets, Array<float> costs, Array<float> sides, Changed duals, nb::handle matrix,
             Changed bias, float bias_feature) {
  const Table table(matrix);
  float* weights = nb::cast<Changed>(matrix, false).data();
  const size_t logits = table.width, rows = order.size();
  check_ragged(ids, offsets, table.rows);
  check(offsets.size() == rows + 1 && values.size() == ids.size() && bias.size() == logits, "sizes disagree");
  for (size_t size : {targets.size(), costs.size(), sides.size(), duals.size()}) {
    check(size == rows * logits, "sizes disagree");
  }
  nb::gil_scoped_release released;
  const Algebra& algebra = choose_algebra(true);
  std::vector<float> scores;
  std::vector<std::pair<size_t, float>> steps;  // few, as most logits are past their margins
  for (size_t place = 0; place < rows; ++place) {
    const size_t row = size_t(order.data()[place]);
    check(row < rows, "a row is out of range");
    const size_t first = offsets.data()[row], count = offsets.data()[row + 1] - first;
    const int32_t* used = ids.data() + first;
    const float* x = values.data() + first;
    float square = bias_feature;
    for (size_t i = 0; i < count; ++i) {
      prefetch(weights + used[i] * logits);
      square += x[i] * x[i];
    }
    scores.assign(bias.data(), bias.data() + logits);
    algebra.sum_rows(table, used, x, count, scores.data());
    steps.clear();
    for (size_t k = 0, cell = row * logits; k < logits; ++k, ++cell) {
      const float dual = duals.data()[cell], cost = 2 * costs.data()[cell];
      float best = dual + (cost * (targets.data()[cell] - scores[k]) - dual) / (cost * square + 1);
      if (best * sides.data()[cell] < 0) best = 0;
      if (best == dual) continue;
      steps.emplace_back(k, best - dual);
      bias.data()[k] += bias_feature * (best - dual);
      duals.data()[cell] = best;
    }
    for (size_t i = 0; i < count && !steps.empty(); ++i) {
      for (const auto& [k, step] : steps) weights[used[i] * logits + k] += x[i] * step;
    }
  }
}

const Binding binding([](nb::module_& module) { module.def("descend", descend); });

}  // namespace
}  // namespace textnn
