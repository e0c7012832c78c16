"""The head on a frozen encoder: a linear probe, whose layers and L2 penalty are chosen by cross-validation.

Its loss is the head's own, since with few rows a label least squares is some points less accurate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.objectives.objective import Objective
from textnn.runtime.ragged import Array

LAYER_SHARES = ((1 / 3, 1 / 3, 1 / 3), (0.0, 0.0, 1.0))
"""Each layer's share of the features' variance. The last alone is better for few rows that differ in meaning."""
PENALTIES = (10.0, 2.0, 0.4, 0.08, 0.016, 0.003)
_FOLDS, _ENOUGH_HELD_OUT = 5, 1500
_SOLVER: dict[str, Any] = {
    "max_iter": 25,
    "history_size": 8,
    "tolerance_change": 1e-3,
    "line_search_fn": "strong_wolfe",
}
_PLAIN_LOSS = TrainConfig()
_SCALES = 2 ** torch.arange(-1, 3.1, 0.25)


@dataclass(frozen=True)
class Choice:
    layers: int
    """A place in `LAYER_SHARES`."""
    penalty: float
    scale: float
    """Multiplies the logits, to undo the penalty's shrinking."""


@dataclass(frozen=True)
class ProbeLoss:
    objective: Objective
    targets: Targets
    offsets: Tensor
    """Logits that the probe adds to: those of the run that this one starts from."""

    def take(self, rows: Tensor) -> "ProbeLoss":
        return replace(self, targets=self.targets.take(rows.numpy()), offsets=self.offsets[rows])

    def __call__(self, logits: Tensor) -> Tensor:
        unweighted = np.ones(len(self.targets.names))
        return self.objective.loss(logits + self.offsets, self.targets, _PLAIN_LOSS, unweighted)


class Axes:
    """The standardised features on their principal axes, where L-BFGS needs few steps; then a 1, for the bias."""

    def __init__(self, features: Tensor, shares: tuple[float, ...], unscaled: int = 0) -> None:
        """The last `unscaled` features belong to no layer."""
        width = (features.shape[1] - unscaled) // len(shares)
        deviation, self._mean = torch.std_mean(features, 0, correction=0)
        deviation = deviation[: width * len(shares)]
        floor = 0.1 * deviation.median().clamp(min=1e-3)  # some features are constant
        factors = (torch.tensor(shares) / width).sqrt().repeat_interleave(width) / deviation.clamp(min=floor)
        factors = F.pad(factors, (0, unscaled), value=1.0)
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


def solve(rows: Tensor, problem: ProbeLoss, penalty: float, start: Tensor | None = None) -> Tensor:
    """(axes, labels): the weights with the least summed loss + penalty × |weights|² / 2."""
    labels, row_weights = problem.targets.width, torch.tensor(problem.targets.row_weights)
    units = (problem.objective.curvature * row_weights @ rows.square() + penalty).rsqrt()[:, None]
    free = (torch.zeros(len(units), labels) if start is None else start / units).requires_grad_()
    optimizer = torch.optim.LBFGS([free], **_SOLVER)

    def objective() -> Tensor:
        optimizer.zero_grad()
        weights = free * units
        loss = problem(rows @ weights) + penalty * weights.square().sum() / 2
        loss.backward()
        return loss

    optimizer.step(objective)
    return free.detach() * units


def choose(layers: list[Axes], problem: ProbeLoss, keys: Array) -> Choice:
    """The one of least loss out of fold. `keys` stand for the texts, so that a text's copies share a fold."""
    fold = torch.from_numpy(np.unique(keys, return_inverse=True)[1] % _FOLDS)
    folds = min(_FOLDS, int(np.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(keys))))
    held_out = [fold == number for number in range(folds)]
    trials = [trial for place, axes in enumerate(layers) for trial in _path(axes.rows, problem, held_out, place)]
    return min(trials, key=lambda trial: trial[0])[1]


def _path(rows: Tensor, problem: ProbeLoss, held_out: list[Tensor], layers: int) -> Iterator[tuple[float, Choice]]:
    """Ever lighter penalties, each started from the last one's weights, until the loss rises."""
    judged = problem.take(torch.cat([mask.nonzero()[:, 0] for mask in held_out]))
    weights: list[Tensor | None] = [None] * len(held_out)
    least = np.inf
    for penalty in PENALTIES:
        logits = []
        for number, mask in enumerate(held_out):
            weights[number] = solved = solve(
                rows[~mask], problem.take((~mask).nonzero()[:, 0]), penalty, weights[number]
            )
            logits.append(rows[mask] @ solved)
        loss, scale = min((float(judged(scale * torch.cat(logits))), float(scale)) for scale in _SCALES)
        if loss >= least:
            return
        least = loss
        yield loss, Choice(layers, penalty, scale)


class Probes:
    """Of several heads on the same features. `keys` stand for the texts."""

    def __init__(self, features: Tensor, keys: Array, unscaled: int = 0) -> None:
        self._keys = keys
        self._axes = cache(lambda layers: Axes(features, LAYER_SHARES[layers], unscaled))

    def choose(self, problem: ProbeLoss) -> Choice:
        return choose([self._axes(layers) for layers in range(len(LAYER_SHARES))], problem, self._keys)

    def fit(self, problem: ProbeLoss, choice: Choice) -> tuple[Tensor, Tensor]:
        """The weight and the bias."""
        axes = self._axes(choice.layers)
        return axes.on_features(choice.scale * solve(axes.rows, problem, choice.penalty))
