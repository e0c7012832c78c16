"""`weight: fitted`: the weights of a classifier's parts that give the held-out rows the least loss."""

from collections.abc import Sequence

import numpy as np

from textnn.corpus.targets import Targets
from textnn.objectives import objective_of
from textnn.objectives.minimum import least_within
from textnn.runtime.heads import Head, by_head
from textnn.runtime.ragged import Array

PULL, HALF_PULL_ROWS = 30.0, 200
"""Nats for the squared distance of the parts' shares from the safe ones, so a handful of rows can't move them far.

It fades with the rows, or it would hold on to a part that plainly adds nothing.
"""
LEAST_GAIN = 0.003
"""A part that lowers the loss by a smaller share gets the weight 0, and prediction skips it."""
_MOST_SPREAD = 50.0  # of a part's logits: rows that are all right would raise it for ever


def fit_factors(logits: Array, heads: Sequence[Head], columns: Sequence[Targets], keeps_first: bool = False) -> Array:
    """A factor of 0 or more for each of the (parts, rows, logits).

    The sum keeps its spread: how sure the mix should be is the temperature's job.
    """
    loss = _MixLoss(logits, heads, columns)
    kept = np.ones(len(logits))
    best, least = least_within(loss, loss.spreads, _MOST_SPREAD * kept)
    for part in np.argsort(best)[:-1]:
        if part or not keeps_first:
            fewer = kept * (np.arange(len(kept)) != part)
            trial, value = least_within(loss, best, _MOST_SPREAD * fewer)
            if value < least * (1 + LEAST_GAIN):
                kept, best, least = fewer, trial, value
    shares = best / best.sum() if best.any() else loss.safe_shares
    return shares / loss.safe_shares


class _MixLoss:
    """The summed loss and the pull, as a function of how far each part's logits are spread."""

    def __init__(self, logits: Array, heads: Sequence[Head], columns: Sequence[Targets]) -> None:
        self.heads = [head.uncalibrated() for head in heads]
        self.objectives, self.columns = list(map(objective_of, self.heads)), columns
        self.pull = PULL / (1 + logits.shape[1] / HALF_PULL_ROWS)
        self.targets = [column.dense() for column in columns]
        logits = np.array([self._centred(part) for part in logits])
        self.spreads = np.sqrt(np.square(logits).mean(axis=(1, 2), dtype=np.float64)).clip(min=1e-6)
        self.safe_shares = self.spreads / self.spreads.sum()
        self.logits = logits / self.spreads[:, None, None]

    def _centred(self, logits: Array) -> Array:
        by_objective = zip(self.objectives, by_head(logits, self.heads), strict=True)
        return np.hstack([objective.centred(own) for objective, own in by_objective])

    def __call__(self, spreads: Array) -> tuple[float, Array]:
        total, errors = 0.0, []
        mixed = by_head(np.tensordot(spreads, self.logits, 1), self.heads)
        for objective, column, targets, logits in zip(self.objectives, self.columns, self.targets, mixed, strict=True):
            losses = objective.losses(logits, column)
            weights = np.where(np.isnan(losses), 0, column.row_weights)
            weights *= weights.sum() / (weights @ weights or 1)  # to add up to the effective number of rows
            total += np.nan_to_num(losses) @ weights
            errors.append(objective.gradient(logits, targets) * weights[:, None])
        spread = spreads.sum() + 1e-9
        away = spreads / spread - self.safe_shares
        slope = 2 * self.pull * (away - away @ spreads / spread) / spread
        return total + self.pull * away @ away, np.tensordot(self.logits, np.hstack(errors), 2) + slope
