"""How well probabilities put the rows that have a label above those that don't, at every threshold."""

from dataclasses import dataclass

import numpy as np

from textnn.runtime.ragged import Array

RANKING_METRICS = ("roc_auc", "average_precision")
MOST_CELLS = 1 << 22
"""Rows times labels that are ranked exactly. Beyond it, probabilities are counted in as many bins."""
_MOST_BINS, _LEAST_BINS = 1 << 14, 64
_MOST_LOG_ODDS = 16
_DRAWN_RECALLS = np.linspace(0.02, 1, 50)


@dataclass(frozen=True)
class Curve:
    """From the highest threshold down: the weight of the right and of the wrong answers that reach each."""

    thresholds: Array
    right: Array
    wrong: Array
    slack: Array
    """How far each threshold can move either way with no effect."""

    @staticmethod
    def of(scores: Array, truth: Array, weights: Array) -> "Curve":
        """Each threshold lies midway between two scores, so rounding error in either moves no row across it."""
        order = np.argsort(-scores, kind="stable")
        scores, truth, weights = scores[order], truth[order], weights[order].astype(np.float64)
        below = np.append(scores[1:], -scores[-1])
        ends = np.append(np.flatnonzero(scores[:-1] != scores[1:]), len(scores) - 1)
        right, wrong = (np.cumsum(weights * side)[ends] for side in (truth, ~truth))
        return Curve((scores + below)[ends] / 2, right, wrong, (scores - below)[ends] / 2)

    @property
    def precision(self) -> Array:
        return self.right / (self.right + self.wrong)

    @property
    def recall(self) -> Array:
        return self.right / (self.right[-1] or 1)

    def metrics(self) -> dict[str, float | None]:
        """The first needs rows with the label and rows without it, and the second rows with it."""
        false_alarms = np.append(0, self.wrong / (self.wrong[-1] or 1))
        area = float(np.diff(false_alarms) @ (self.recall + np.append(0, self.recall[:-1])) / 2)
        average = float(np.diff(self.recall, prepend=0) @ self.precision)
        return {
            "roc_auc": area if self.right[-1] and self.wrong[-1] else None,
            "average_precision": average if self.right[-1] else None,
        }

    def points(self) -> list[tuple[float, float]]:
        """Recall and precision at a few thresholds, to draw."""
        places = np.unique(self.recall.searchsorted(_DRAWN_RECALLS))
        return list(zip(self.recall[places].round(3).tolist(), self.precision[places].round(3).tolist(), strict=True))


class Ranking:
    """Takes in blocks of probabilities, and gives each label's curve. Its memory has a bound."""

    def __init__(self, rows: int, labels: int) -> None:
        self._exact = rows * labels <= MOST_CELLS
        kept, bins = (rows, 1) if self._exact else (0, min(max(MOST_CELLS // labels, _LEAST_BINS), _MOST_BINS))
        self._scores, self._truth = np.zeros((kept, labels)), np.zeros((kept, labels), bool)
        self._weights, self._rows = np.zeros(kept), 0
        self._edges = np.append(0, 1 / (1 + np.exp(np.linspace(_MOST_LOG_ODDS, -_MOST_LOG_ODDS, bins - 1))))
        self._counts = np.zeros((labels, bins, 2))  # the weight of wrong, then of right answers

    def add(self, probabilities: Array, truth: Array, weights: Array) -> None:
        if self._exact:
            rows = slice(self._rows, self._rows + len(weights))
            self._scores[rows], self._truth[rows], self._weights[rows] = probabilities, truth, weights
            self._rows = rows.stop
        else:
            bins = self._edges.searchsorted(probabilities, "right") - 1 + len(self._edges) * np.arange(truth.shape[1])
            spread = weights.astype(np.float64).repeat(truth.shape[1])
            np.add.at(self._counts.reshape(-1), (2 * bins + truth).ravel(), spread)

    def curve(self, labels: slice) -> Curve:
        """Of these labels' answers together."""
        if self._exact:
            scores, truth = self._scores[:, labels], self._truth[:, labels]
            return Curve.of(scores.ravel(), truth.ravel(), self._weights.repeat(scores.shape[1]))
        counts = self._counts[labels].sum(axis=0)
        filled = np.flatnonzero(counts.any(axis=1))[::-1]
        wrong, right = counts[filled].cumsum(axis=0).T
        return Curve(self._edges[filled], right, wrong, np.zeros(len(filled)))
