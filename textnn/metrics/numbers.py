"""The figures of a head that gives a number."""

import math
from dataclasses import dataclass

import numpy as np

from textnn.corpus.targets import Targets
from textnn.metrics.estimates import Estimate
from textnn.metrics.outcomes import BINS, Figures, Outcomes
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array


@dataclass(frozen=True)
class NumberOutcomes(Outcomes):
    truth: Array
    given: Array

    def metrics(self) -> dict[str, float]:
        errors = self.given - self.truth
        return {
            "rmse": math.sqrt(self.mean(errors**2)),
            "mae": self.mean(np.abs(errors)),
            "pearson": self._correlation(self.truth, self.given),
            "spearman": self._correlation(self._ranks(self.truth), self._ranks(self.given)),
            "loss": self.mean(self.losses),
        }

    def figures(self) -> Figures:
        baseline = math.sqrt(self.mean((self.truth - self.mean(self.truth)) ** 2))
        return {
            "rows": len(self.rows),
            **self.metrics(),
            "baseline_rmse": baseline,
            "rmse_interval": self.estimate().interval(),
        }

    def headline(self) -> Figures:
        return self.figures()

    def estimate(self) -> Estimate:
        squares = Estimate.of_ratio("", self.rows, (self.given - self.truth) ** 2 * self.weights, self.weights)
        root = math.sqrt(squares.value)
        return Estimate("rmse", root, self.rows, squares.influences / (2 * root or 1), is_higher_better=False)

    def details(self) -> Figures:
        """The mean value beside the mean prediction, in bins that hold equally many predictions."""
        bins = filter(len, np.array_split(np.argsort(self.given, kind="stable"), BINS))
        return {"fit": [(self.mean(self.given, some), self.mean(self.truth, some)) for some in bins]}

    def mistakes(self, most: int) -> dict[int, Figures]:
        worst = np.argsort(-np.abs(self.given - self.truth), kind="stable")[:most]
        return {int(self.rows[i]): {"label": float(self.truth[i]), "value": float(self.given[i])} for i in worst}

    def _ranks(self, values: Array) -> Array:
        places = np.unique(values, return_inverse=True)[1]
        tied = np.bincount(places, self.weights)
        return (tied.cumsum() - tied / 2)[places]

    def _correlation(self, first: Array, second: Array) -> float:
        """0 where either never varies."""
        if not (np.ptp(first) and np.ptp(second)):
            return 0.0
        first, second = first - self.mean(first), second - self.mean(second)
        return self.mean(first * second) / math.sqrt(self.mean(first**2) * self.mean(second**2))


class NumberTally:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._values: list[Array] = []
        self._losses: list[Array] = []

    def add(self, probabilities: Array, losses: Array, targets: Targets) -> None:
        self._values.append(probabilities[:, 0])
        self._losses.append(losses)

    def outcomes(self, rows: Array, targets: Targets) -> NumberOutcomes:
        weights, truth = targets.row_weights.astype(np.float64), np.asarray(targets.labels.weights)
        return NumberOutcomes(
            self._head, rows, weights, np.concatenate(self._losses), truth, np.concatenate(self._values)
        )
