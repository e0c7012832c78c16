#include "memory.h"
#include "simd/algebra.h"
#include "training.h"

namespace textnn {

void descend(Array<int64_t> order, Array<int64_t> offsets, Array<int32_t> ids, Array<float> values,
             Array<float> targets, Array<float> costs, Array<float> sides, Span<float> duals, Matrix<float> matrix,
             Span<float> bias, float bias_feature) {
  const size_t logits = matrix.columns(), rows = order.size();
  float* weights = matrix.data();
  const Table table(weights, matrix.rows(), logits, logits);
  check_ragged(ids, offsets, table.rows);
  check(offsets.size() == rows + 1 && values.size() == ids.size() && bias.size() == logits, "sizes disagree");
  for (size_t size : {targets.size(), costs.size(), sides.size(), duals.size()}) {
    check(size == rows * logits, "sizes disagree");
  }
  std::vector<float> scores;
  std::vector<std::pair<size_t, float>> steps;  // few, as most logits are past their margins
  for (size_t place = 0; place < rows; ++place) {
    const size_t row = size_t(order[place]);
    check(row < rows, "a row is out of range");
    const size_t first = offsets[row], count = offsets[row + 1] - first;
    const int32_t* used = ids.data() + first;
    const float* x = values.data() + first;
    float square = bias_feature;
    for (size_t i = 0; i < count; ++i) {
      prefetch(weights + used[i] * logits);
      square += x[i] * x[i];
    }
    scores.assign(bias.data(), bias.data() + logits);
    algebra().sum_rows(table, used, x, count, scores.data());
    steps.clear();
    for (size_t k = 0, cell = row * logits; k < logits; ++k, ++cell) {
      const float dual = duals[cell], cost = 2 * costs[cell];
      float best = dual + (cost * (targets[cell] - scores[k]) - dual) / (cost * square + 1);
      if (best * sides[cell] < 0) best = 0;
      if (best == dual) continue;
      steps.emplace_back(k, best - dual);
      bias[k] += bias_feature * (best - dual);
      duals[cell] = best;
    }
    for (size_t i = 0; i < count && !steps.empty(); ++i) {
      for (const auto& [k, step] : steps) weights[used[i] * logits + k] += x[i] * step;
    }
  }
}

}  // namespace textnn
