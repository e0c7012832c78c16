"""A linear model that is solved, not trained by steps: an SVM for labels, and ridge regression for numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.models.classifiers import Linear
from textnn.models.table import tables_of
from textnn.runtime import native
from textnn.runtime.features import Fields
from textnn.runtime.heads import Head, Number, OneLabel
from textnn.runtime.ragged import Array
from textnn.training.tasks import class_weights

BIAS_FEATURE = 0.3
"""The squared value of the constant feature that the bias is the weight of."""
_SURE = 0.9  # a target this near to ±1 is a margin: a soft label of under 0.05 is simply a no
_TOLERANCE, _MOST_PASSES = 0.05, 50


@dataclass(frozen=True)
class Problem:
    """Minimise Σ cost × (target - logit)² + |weights - start|² / 2. Each array is (rows, logits)."""

    targets: Array
    costs: Array
    sides: Array
    """1 where a logit over its target costs nothing, -1 where one under it costs nothing, and else 0."""

    @staticmethod
    def of(heads: Sequence[Head], columns: Sequence[Targets], cost: float, config: TrainConfig) -> "Problem":
        """A label of probability p has the target 2p - 1, so hard labels give the squared hinge loss."""
        blocks = []
        for head, column in zip(heads, columns, strict=True):
            targets = column.dense(head)
            costs = cost * _cell_weights(head, column, config)
            if isinstance(head, Number):
                blocks.append((targets, costs, np.zeros_like(targets)))
            else:
                blocks.append((2 * targets - 1, costs, np.trunc((2 * targets - 1) / _SURE)))
        return Problem(*(np.hstack(arrays, dtype=np.float32) for arrays in zip(*blocks, strict=True)))


def _cell_weights(head: Head, column: Targets, config: TrainConfig) -> Array:
    """(rows, logits): the row's weight times its class weight, which among several labels counts only for a yes."""
    rows = column.row_weights[:, None] / column.row_weights[column.row_weights > 0].mean()
    if isinstance(head, Number):
        return rows
    shares, by_label = column.dense(head), class_weights(config, column)[: len(head.labels)]
    weights = (shares @ by_label)[:, None] if isinstance(head, OneLabel) else 1 + shares * (by_label - 1)
    return np.broadcast_to(weights * rows, shares.shape)


@torch.no_grad()
def solve_linear(
    model: Linear, texts: Fields, heads: Sequence[Head], columns: Sequence[Targets], config: TrainConfig, seed: int
) -> None:
    """The model's present weights are the start that the penalty pulls towards."""
    assert model.config.cost is not None
    problem = Problem.of(heads, columns, model.config.cost, config)
    fields = {"words.weight": texts.words, "tags.weight": texts.tags}
    fields |= {f"bags.{place}.weight": bag for place, bag in enumerate(texts.bags)}
    tables = {name: table.weight for name, table in tables_of(model).items()}
    blocks = [field.matrix(len(table)) for name, table in tables.items() if (field := fields[name]) is not None]
    weights = torch.cat(list(tables.values()))
    solve(sparse.hstack(blocks, format="csr"), problem, weights.numpy(), model.bias.numpy(), seed)
    for table, solved in zip(tables.values(), weights.split([len(table) for table in tables.values()]), strict=True):
        table.copy_(solved)


def solve(features: sparse.csr_array, problem: Problem, weights: Array, bias: Array, seed: int = 0) -> None:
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
