// The sparse parts of training. Each has a twin in torch or NumPy, beside its caller.
// Each number is made by one thread, in a fixed order, so the number of threads changes no bit.
#pragma once

#include <optional>

#include "arrays.h"

namespace textnn {

using Weights = std::optional<Array<float>>;

// OpenMP's way to start a team, as torch has loaded it. Threads of our own would fight torch's, which spin.
using StartTeam = void (*)(void (*)(void*), void*, unsigned, unsigned);
void use_team(StartTeam start);

// The distinct ids in order, and each id's place among them.
struct Distinct {
  std::vector<int32_t> ids, places;
};
Distinct distinct(Array<int32_t> ids);

// Only the rows that are taken are checked, as the whole may be a corpus on disk.
Ragged take_rows(Array<int32_t> ids, Array<int64_t> offsets, Weights weights, Array<int64_t> rows);

// The same rows, with only the ids that the mask marks.
Ragged keep(Array<int32_t> ids, Array<int64_t> offsets, Weights weights, Array<bool> mask);

// out[bag] = the weighted sum of the bag's rows.
void sum_bags(Table table, Array<int32_t> ids, Array<int64_t> offsets, Array<float> weights, Matrix<float> out);

// The transpose of `sum_bags`, and so its gradient: out[id] = the weighted sum of the bags that hold the id.
void spread_bags(Table bags, Array<int32_t> ids, Array<int64_t> offsets, Array<float> weights, Matrix<float> out);

// From each word's product with each slot, (words, slots * filters), to each filter's greatest value in each text
// and where that window starts, both (texts, widths * filters). Convolutions are wide, and the first wins a tie.
void max_windows(Matrix<const float> products, Array<int32_t> ids, Array<int64_t> offsets, std::vector<int> widths,
                 Matrix<float> best, Matrix<int32_t> starts);

// A bag for each slot and filter: the words that it met in its winning windows, weighted by their gradients.
Ragged winning_words(Matrix<const float> grad, Matrix<const int32_t> starts, Array<int32_t> ids, Array<int64_t> offsets,
                     std::vector<int> widths);

// The optimisers update the rows that have a gradient, in place.
void adagrad(Matrix<float> table, Array<int32_t> ids, Matrix<const float> grad, Matrix<float> squares, bool rowwise,
             float lr, float decay, float eps);

// `decay` is added to the gradient, as in Adam, and `shrink` multiplies the weights, as in AdamW.
void adam(Matrix<float> table, Array<int32_t> ids, Matrix<const float> grad, Matrix<float> means, Matrix<float> squares,
          double lr, float decay, float shrink, double beta1, double beta2, float eps, int64_t step);

// One pass of the solver's dual coordinate descent.
void descend(Array<int64_t> order, Array<int64_t> offsets, Array<int32_t> ids, Array<float> values,
             Array<float> targets, Array<float> costs, Array<float> sides, Span<float> duals, Matrix<float> matrix,
             Span<float> bias, float bias_feature);

}  // namespace textnn
