"""A metric with its standard error, from how much each row moves it, so that two runs can be compared row by row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.runtime.ragged import Array

Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    metric: str
    value: float
    rows: Array
    """Their places among all the rows that were scored."""
    influences: Array
    """Each row's term in the value's error, to first order (the delta method)."""
    is_higher_better: bool = True
    step: float = 0.0
    """Of a count: how far one row moves it."""

    @staticmethod
    def of_ratio(metric: str, rows: Array, above: Array, below: Array, is_higher_better: bool = True) -> "Estimate":
        total = float(below.sum()) or 1.0
        value = float(above.sum()) / total
        return Estimate(metric, value, rows, (above - value * below) / total, is_higher_better)

    @staticmethod
    def of_share(metric: str, rows: Array, right: Array, weights: Array) -> "Estimate":
        ratio = Estimate.of_ratio(metric, rows, right * weights, weights)
        return Estimate(metric, ratio.value, rows, ratio.influences, step=1 / len(rows))

    @staticmethod
    def mean_of(estimates: Sequence["Estimate"]) -> "Estimate":
        """Of a run's heads."""
        count, first = len(estimates), estimates[0]
        rows = np.concatenate([own.rows for own in estimates])
        influences = np.concatenate([own.influences for own in estimates]) / count
        metric = " and ".join(dict.fromkeys(own.metric for own in estimates))
        value = sum(own.value for own in estimates) / count
        return Estimate(metric, value, rows, influences, first.is_higher_better, first.step / count)

    def interval(self) -> list[float]:
        error = Z_95 * math.sqrt(self.influences @ self.influences)
        return [max(0.0, self.value - error), self.value + error]


def paired_difference(ours: Estimate, theirs: Estimate, units: Array) -> dict[str, Any]:
    """Above 0 where ours is better. `units` numbers the rows so that copies, which err together, count once.

    For accuracy this is McNemar's test, with its correction for continuity.
    """
    sign = 1 if ours.is_higher_better else -1
    terms = [np.bincount(units[own.rows], own.influences, units.max() + 1) for own in (ours, theirs)]
    count = len(np.unique(units[ours.rows]))
    error = float(np.linalg.norm(terms[0] - terms[1])) * math.sqrt(count / max(1, count - 1))
    difference, step = sign * (ours.value - theirs.value), ours.step
    if count < 2:
        error = abs(difference) or 1.0
    distance = max(0.0, abs(difference) - step)
    return {
        "metric": ours.metric,
        "difference": difference + 0.0,
        "interval": [difference - Z_95 * error - step, difference + Z_95 * error + step],
        "p_value": math.erfc(distance / error / math.sqrt(2)) if error else float(not distance),
        "score": ours.value,
        "other_score": theirs.value,
    }
