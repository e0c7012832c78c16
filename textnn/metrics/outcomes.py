"""What the results of every kind of head have in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from textnn.corpus.targets import Targets
from textnn.metrics.estimates import Z_95, Estimate
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array, Ragged

if TYPE_CHECKING:
    from textnn.metrics.thresholds import Answers

Figures = dict[str, Any]
BINS = 15


@dataclass(frozen=True)
class Outcomes(ABC):
    """One head's results on the rows that have a label in its column."""

    head: Head
    rows: Array
    """Their places among all the rows that were scored."""
    weights: Array
    losses: Array

    def mean(self, values: Array, among: Array | slice = slice(None)) -> float:
        return float(np.average(values[among], weights=self.weights[among]))

    def take(self, places: Array) -> Self:
        """Of some of its rows. They must have been tallied without `ranked`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        by_row: dict[str, Any] = {name: own for name, own in values.items() if isinstance(own, np.ndarray | Ragged)}
        return replace(self, **{name: own.take(places) for name, own in by_row.items()})

    @abstractmethod
    def headline(self) -> Figures:
        """The few figures that `eval --by` gives."""

    @abstractmethod
    def estimate(self) -> Estimate:
        """The metric by which two runs are compared."""

    def label_scores(self) -> dict[str, tuple[float, int]]:
        """The F1 and the rows of each label that some row has."""
        return {}

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Those that training can stop on."""

    @abstractmethod
    def figures(self) -> Figures:
        """What `eval` prints."""

    @abstractmethod
    def details(self) -> Figures:
        """What the report draws."""

    @abstractmethod
    def mistakes(self, most: int) -> dict[int, Figures]:
        """The worst, by their rows."""

    def answers(self) -> "Answers | None":
        """What thresholds are chosen from, if the head has any use for them."""
        return None

    def warnings(self) -> list[str]:
        return []


class Tally(Protocol):
    """Takes in consecutive blocks of rows, so that the logits of all of them are never held at once."""

    def add(self, probabilities: Array, losses: Array, targets: Targets) -> None: ...

    def outcomes(self, rows: Array, targets: Targets) -> Outcomes: ...


def mean_loss(losses: Array, weights: Array) -> float:
    """Of the rows that have one."""
    known = ~np.isnan(losses)
    return float(losses[known] @ weights[known] / (weights[known].sum(dtype=np.float64) or 1))


def effective_rows(weights: Array) -> float:
    """How many rows of equal weight would be as good a sample (Kish 1965)."""
    weights = weights.astype(np.float64)
    return float(weights.sum() ** 2 / (weights @ weights or 1))


def wilson_interval(share: float, rows: float) -> list[float]:
    """The 95% interval of a share."""
    spread = Z_95**2 / float(rows)
    middle = share + spread / 2
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return [max(0.0, (middle - half) / (1 + spread)), min(1.0, (middle + half) / (1 + spread))]
