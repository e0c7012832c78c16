"""The head on a frozen encoder: a linear probe, whose layers and L2 penalty are chosen by cross-validation.

Its loss is the head's own, since with few rows a label least squares is some points less accurate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnn.corpus.examples import Examples
from textnn.corpus.targets import targets_of
from textnn.models.transformer import Encoder
from textnn.runtime import progress
from textnn.runtime.heads import Head, Number, OneLabel, by_head, logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart
from textnn.training.encoding import features_of

LAYER_SHARES = ((1 / 3, 1 / 3, 1 / 3), (0.0, 0.0, 1.0))
"""Each layer's share of the features' variance. The last alone is better for few rows that differ in meaning."""
PENALTIES = (10.0, 2.0, 0.4, 0.08, 0.016, 0.003)
_MOST_ROWS = 100_000
"""That a probe is fitted on. They are held in memory, at up to 12 kB each."""
_FOLDS, _ENOUGH_HELD_OUT = 5, 1500
_SOLVER: dict[str, Any] = {
    "max_iter": 25,
    "history_size": 8,
    "tolerance_change": 1e-3,
    "line_search_fn": "strong_wolfe",
}
_SCALES = 2 ** torch.arange(-1, 3.1, 0.25)


@dataclass(frozen=True)
class Choice:
    layers: int
    """A place in `LAYER_SHARES`."""
    penalty: float
    scale: float
    """Multiplies the logits, to undo the penalty's shrinking."""


@dataclass(frozen=True)
class Problem:
    head: Head
    targets: Tensor
    row_weights: Tensor
    offsets: Tensor
    """Logits that the probe adds to: those of the run that this one starts from."""

    def take(self, rows: Tensor) -> "Problem":
        return Problem(self.head, self.targets[rows], self.row_weights[rows], self.offsets[rows])

    def loss(self, logits: Tensor) -> Tensor:
        logits = logits + self.offsets
        if isinstance(self.head, OneLabel):
            return F.cross_entropy(logits, self.targets, reduction="none") @ self.row_weights
        if isinstance(self.head, Number):
            return (logits - self.targets).square().sum(1) @ self.row_weights / 2
        return F.binary_cross_entropy_with_logits(logits, self.targets, reduction="none").sum(1) @ self.row_weights


class Axes:
    """The standardised features on their principal axes, where L-BFGS needs few steps; then a 1, for the bias."""

    def __init__(self, features: Tensor, shares: tuple[float, ...]) -> None:
        width = features.shape[1] // len(shares)
        deviation, self._mean = torch.std_mean(features, 0, correction=0)
        floor = 0.1 * deviation.median().clamp(min=1e-3)  # some features are constant
        factors = (torch.tensor(shares) / width).sqrt().repeat_interleave(width) / deviation.clamp(min=floor)
        used = factors > 0
        scaled = (features[:, used] - self._mean[used]) * factors[used]
        wide = len(scaled) < scaled.shape[1]
        variances, vectors = torch.linalg.eigh(scaled @ scaled.T if wide else scaled.T @ scaled)
        kept = variances > 1e-5 * variances[-1].clamp(min=1)
        axes = scaled.T @ vectors[:, kept] / variances[kept].sqrt() if wide else vectors[:, kept]
        self.rows = F.pad(scaled @ axes, (0, 1), value=1.0)
        self._projection = torch.zeros(len(used), axes.shape[1])
        self._projection[used] = axes * factors[used, None]

    def on_features(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The (labels, features) weight and the bias that give the same logits."""
        weight = (self._projection @ weights[:-1]).T
        return weight, weights[-1] - weight @ self._mean


def solve(rows: Tensor, problem: Problem, penalty: float, start: Tensor | None = None) -> Tensor:
    """(axes, labels): the weights with the least summed loss + penalty × |weights|² / 2."""
    labels = problem.targets.shape[1]
    curvature = 1.0 if isinstance(problem.head, Number) else 0.25 / labels
    units = (curvature * problem.row_weights @ rows.square() + penalty).rsqrt()[:, None]
    free = (torch.zeros(len(units), labels) if start is None else start / units).requires_grad_()
    optimizer = torch.optim.LBFGS([free], **_SOLVER)

    def objective() -> Tensor:
        optimizer.zero_grad()
        weights = free * units
        loss = problem.loss(rows @ weights) + penalty * weights.square().sum() / 2
        loss.backward()
        return loss

    optimizer.step(objective)
    return free.detach() * units


def choose(layers: list[Axes], problem: Problem, keys: Array) -> Choice:
    """The one of least loss out of fold. `keys` stand for the texts, so that a text's copies share a fold."""
    fold = torch.from_numpy(np.unique(keys, return_inverse=True)[1] % _FOLDS)
    folds = min(_FOLDS, int(np.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(keys))))
    held_out = [fold == number for number in range(folds)]
    trials = [trial for place, axes in enumerate(layers) for trial in _path(axes.rows, problem, held_out, place)]
    return min(trials, key=lambda trial: trial[0])[1]


def _path(rows: Tensor, problem: Problem, held_out: list[Tensor], layers: int) -> Iterator[tuple[float, Choice]]:
    """Ever lighter penalties, each started from the last one's weights, until the loss rises."""
    judged = problem.take(torch.cat([mask.nonzero()[:, 0] for mask in held_out]))
    weights: list[Tensor | None] = [None] * len(held_out)
    least = np.inf
    for penalty in PENALTIES:
        logits = []
        for number, mask in enumerate(held_out):
            weights[number] = solved = solve(rows[~mask], problem.take(~mask), penalty, weights[number])
            logits.append(rows[mask] @ solved)
        loss, scale = min((float(judged.loss(scale * torch.cat(logits))), float(scale)) for scale in _SCALES)
        if loss >= least:
            return
        least = loss
        yield loss, Choice(layers, penalty, scale)


def fit_probe(
    encoder: Encoder,
    rows: Examples,
    heads: Sequence[Head],
    earlier: tuple[FittedPart, Array] | None,
    choices: Array | None,
) -> dict[str, Array]:
    """All the arrays of the part. `earlier` is a part to start from, and where its labels now stand.

    A refit is given the `choices` of the first fit.
    """
    if len(rows) > _MOST_ROWS:
        progress.note(f"The encoder's head learns from {_MOST_ROWS:,} of the {len(rows):,} rows")
        rows = rows.where(np.random.default_rng(0).permutation(len(rows)) < _MOST_ROWS)
    features = torch.from_numpy(features_of(encoder, rows))
    weight, bias = torch.zeros(logit_count(heads), features.shape[1]), torch.zeros(logit_count(heads))
    if earlier is not None:
        part, labels = earlier
        weight[labels], bias[labels] = (torch.tensor(part.arrays[f"output.{name}"]) for name in ("weight", "bias"))
    axes = cache(lambda layers: Axes(features, LAYER_SHARES[layers]))
    offsets = by_head((features @ weight.T + bias).numpy(), heads)
    fitted, chosen = [], []
    for place, (head, targets) in enumerate(zip(heads, targets_of(rows, heads), strict=True)):
        problem = Problem(head, *map(torch.tensor, (targets.dense(head), targets.row_weights, offsets[place])))
        if choices is None:
            choice = choose([axes(layers) for layers in range(len(LAYER_SHARES))], problem, rows.keys())
        else:
            choice = Choice(int(choices[place, 0]), *choices[place, 1:].tolist())
        solved = solve(axes(choice.layers).rows, problem, choice.penalty)
        fitted.append(axes(choice.layers).on_features(choice.scale * solved))
        chosen.append(astuple(choice))
    weights, biases = zip(*fitted, strict=True)
    output = {"output.weight": (weight + torch.cat(weights)).numpy(), "output.bias": (bias + torch.cat(biases)).numpy()}
    return encoder.arrays() | output | {"choices": np.array(chosen)}
