"""Choosing a threshold whose precision holds on new rows, and checking a given one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textnn.metrics.outcomes import Figures, effective_rows, wilson_interval
from textnn.metrics.ranking import Curve
from textnn.runtime.ragged import Array, Ragged, offsets_of

LEAST_PROBABILITY, MOST_LABELS = 0.01, 64
"""Of the labels that are kept for a row."""
_Z = 1.644854  # one-sided, at 95%


@dataclass(frozen=True)
class Answers:
    """Each row's likeliest labels beside its true ones."""

    likeliest: Ragged
    """Label ids weighted by their probabilities. A row's first is the label that it is given."""
    truth: Ragged
    weights: Array
    gives_one: bool
    """Whether a threshold lets through only a row's first label, and not all that reach it."""

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Array) -> "Answers":
        return Answers(self.likeliest.take(rows), self.truth.take(rows), self.weights[rows], self.gives_one)

    def at_precision(self, target: float) -> Figures:
        """The `predict --threshold` at which this share of the labels that are given is right."""
        threshold, too_few = self._lowest_threshold(self._given, target)
        return {"target": target, **self._at(self._given, threshold), "too_few": too_few}

    def label_at_precision(self, label: int, target: float) -> Figures:
        """The same for one label's probability, as `filter --min` takes it."""
        cells = self._cells_of(label)
        threshold, too_few = self._lowest_threshold(cells, target)
        found = cells[self._right[cells] & (self._probabilities[cells] >= (np.inf if threshold is None else threshold))]
        true = self._true_weights[label] if label < len(self._true_weights) else 0
        recall = float(self.weights[self._owners[found]].sum() / (true or 1))
        return {**self._at(cells, threshold), "recall": recall, "too_few": too_few}

    def at_threshold(self, threshold: float) -> Figures:
        return self._at(self._given, threshold)

    def _at(self, cells: Array, threshold: float | None) -> Figures:
        """The share of rows that get an answer, and how many of the answers are right."""
        cells = cells[:0] if threshold is None else cells[self._probabilities[cells] >= threshold]
        rows, right = self._owners[cells], self._right[cells]
        weights = self.weights[rows].astype(np.float64)
        precision = float(np.average(right, weights=weights)) if len(cells) else None
        return {
            "threshold": threshold,
            "share": float(self.weights[np.unique(rows)].sum(dtype=np.float64) / self.weights.sum(dtype=np.float64)),
            "precision": precision,
            "interval": None if precision is None else wilson_interval(precision, effective_rows(weights)),
            "answers": len(cells),
            "right": int(right.sum()),
        }

    def _lowest_threshold(self, cells: Array, target: float) -> tuple[float | None, bool]:
        """Its precision is above the target with 95% confidence. If none is, whether that is for want of rows."""
        if not len(cells):
            return None, False
        weights = self.weights[self._owners[cells]].astype(np.float64)
        curve = Curve.of(self._probabilities[cells], self._right[cells], weights)
        answers = (curve.right + curve.wrong) * effective_rows(weights) / weights.sum()
        # This is the test that the lower end of Wilson's interval passes.
        sure = curve.precision >= target + _Z * np.sqrt(target * (1 - target) / answers)
        if target == 1 or not sure.any():
            return None, bool((curve.precision >= target).any())
        place = np.flatnonzero(sure)[-1]
        threshold, slack = float(curve.thresholds[place]), float(curve.slack[place])
        if place == len(sure) - 1 and not (self.gives_one and cells is self._given):
            threshold, slack = LEAST_PROBABILITY, 0  # nothing is known of the labels under it
        return round(threshold, max(4, math.ceil(-math.log10(slack)))) if slack else threshold, False

    def _cells_of(self, label: int) -> Array:
        order, labels = self._by_label
        cells = order[labels.searchsorted(label) : labels.searchsorted(label, "right")]
        return cells[self._probabilities[cells] >= LEAST_PROBABILITY]

    @cached_property
    def _given(self) -> Array:
        """The cells of `likeliest` that a threshold may let through."""
        return (
            self.likeliest.offsets[:-1] if self.gives_one else np.flatnonzero(self._probabilities >= LEAST_PROBABILITY)
        )

    @cached_property
    def _right(self) -> Array:
        true_cells = self.truth.owners << 32 | self.truth.ids
        return np.isin(self._owners << 32 | self.likeliest.ids, true_cells)

    @cached_property
    def _by_label(self) -> tuple[Array, Array]:
        order = np.argsort(self.likeliest.ids, kind="stable")
        return order, self.likeliest.ids[order]

    @cached_property
    def _true_weights(self) -> Array:
        return np.bincount(self.truth.ids, self.weights[self.truth.owners])

    @cached_property
    def _owners(self) -> Array:
        return self.likeliest.owners

    @cached_property
    def _probabilities(self) -> Array:
        return np.asarray(self.likeliest.weights, np.float64)


def likeliest(probabilities: Array, first: Array) -> Ragged:
    """Each row's `first` label, and then its other likely ones."""
    kept = probabilities >= LEAST_PROBABILITY
    if kept.sum(axis=1).max(initial=0) > MOST_LABELS:
        kept &= probabilities > np.partition(probabilities, -MOST_LABELS - 1, axis=1)[:, [-MOST_LABELS - 1]]
    kept[np.arange(len(first)), first] = True
    rows, labels = np.nonzero(kept)
    order = np.lexsort([labels != first[rows], rows])
    rows, labels = rows[order], labels[order]
    return Ragged(labels.astype(np.int32), offsets_of(kept.sum(axis=1)), probabilities[rows, labels])


def answers_needed(target: float) -> int:
    """The fewest answers, all of them right, that show a precision under 1."""
    return math.ceil(_Z**2 * target / (1 - target))
