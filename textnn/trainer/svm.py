"""The solver of a linear model that takes no steps: an SVM for labels, and ridge regression for numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.objectives import objective_of
from textnn.runtime import native
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array

BIAS_FEATURE = 0.3
"""The squared value of the constant feature that the bias is the weight of."""
_TOLERANCE, _MOST_PASSES = 0.05, 50


@dataclass(frozen=True)
class LeastSquares:
    """Minimise Σ cost × (target - logit)² + |weights - start|² / 2. Each array is (rows, logits)."""

    targets: Array
    costs: Array
    sides: Array
    """1 where a logit over its target costs nothing, -1 where one under it costs nothing, and else 0."""

    @staticmethod
    def of(heads: Sequence[Head], columns: Sequence[Targets], cost: float, config: TrainConfig) -> "LeastSquares":
        blocks = []
        for objective, column in zip(map(objective_of, heads), columns, strict=True):
            targets, costs, sides = objective.least_squares(column, objective.class_weights(config, column))
            row_weights = column.row_weights[:, None] / column.row_weights[column.row_weights > 0].mean()
            blocks.append((targets, cost * (costs * row_weights), sides))
        return LeastSquares(*(np.hstack(arrays, dtype=np.float32) for arrays in zip(*blocks, strict=True)))


def solve(features: sparse.csr_array, problem: LeastSquares, weights: Array, bias: Array, seed: int = 0) -> None:
    """Dual coordinate descent (Hsieh et al. 2008), for all logits at once. It changes `weights` and `bias` in place."""
    features.sum_duplicates()
    rows = features.indptr.astype(np.int64), features.indices.astype(np.int32, copy=False), features.data
    duals, random = np.zeros_like(problem.targets), np.random.default_rng(seed)
    one_pass = native.kernels.descend if native.kernels else descend
    for _ in range(_MOST_PASSES):
        before, order = duals.copy(), random.permutation(len(duals))
        one_pass(order, *rows, problem.targets, problem.costs, problem.sides, duals, weights, bias, BIAS_FEATURE)
        if np.square(duals - before).sum() <= _TOLERANCE**2 * np.square(duals).sum():
            return


def descend(
    order: Array,
    offsets: Array,
    ids: Array,
    values: Array,
    targets: Array,
    costs: Array,
    sides: Array,
    duals: Array,
    weights: Array,
    bias: Array,
    bias_feature: float,
) -> None:
    """One pass: each row's duals go to their optimum, and the weights stay start + featuresᵀ duals."""
    for row in order.tolist():
        used, x = ids[offsets[row] : offsets[row + 1]], values[offsets[row] : offsets[row + 1]]
        table, dual, cost = weights.take(used, axis=0), duals[row], 2 * costs[row]
        best = dual + (cost * (targets[row] - x @ table - bias) - dual) / (cost * (x @ x + bias_feature) + 1)
        best[best * sides[row] < 0] = 0
        step = best - dual
        weights[used] = table + x[:, None] * step
        bias += bias_feature * step
        duals[row] = best
