"""A classifier's heads, one for each label column. Each has the link function that turns its logits into answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Self

import numpy as np

from . import native
from .ragged import Array


@dataclass(frozen=True)
class Head(ABC):
    name: str
    labels: Sequence[str]
    """A name for each logit."""
    temperature: float = 1.0
    """Divides the logits."""
    thresholds: Sequence[float] | None = None
    """The probability from which each label is given, where these were tuned."""
    offsets: Sequence[float] | None = None
    """Added to the scores of labels that exclude each other, in favour of the rare or weighted ones."""
    kept_threshold: float | None = None
    """The one that reached `predict.target_precision`. It applies wherever none is given."""

    kind: ClassVar[str]
    """As `data.label_type` names it."""
    metric: ClassVar[str]
    """What `train.metric: auto` stands for."""
    gives_labels: ClassVar[bool] = True

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "multi_label": isinstance(self, SeveralLabels)}

    def calibrated_as(self, other: "Head") -> Self:
        """With the temperature, thresholds and offsets of a head whose labels are the first of these."""
        added = len(self.labels) - len(other.labels)
        return replace(
            self,
            temperature=other.temperature,
            thresholds=other.thresholds and [*other.thresholds, *[0.5] * added],
            offsets=other.offsets and [*other.offsets, *[0.0] * added],
            kept_threshold=other.kept_threshold,
        )

    def uncalibrated(self) -> Self:
        return replace(self, temperature=1.0, thresholds=None, offsets=None, kept_threshold=None)

    def scores(self, logits: Array) -> Array:
        scores = logits.astype(np.float64) / self.temperature
        return scores if self.offsets is None else scores + self.offsets

    @abstractmethod
    def probabilities(self, logits: Array) -> Array:
        """(rows, labels), or a number's one column of values."""

    @abstractmethod
    def support(self, logits: Array, label: int) -> Array:
        """What an explanation measures in each row: the label's log-odds, or the number itself."""

    def best(self, probabilities: Array) -> Array:
        """The id of the one label that each row is given first."""
        return probabilities.argmax(axis=1)

    def chosen(self, probabilities: Array) -> Array:
        """Which labels each row is given, as a mask."""
        return self.best(probabilities)[:, None] == np.arange(len(self.labels))


class OneLabel(Head):
    """A softmax over labels that exclude each other."""

    kind, metric = "single", "accuracy"

    def probabilities(self, logits: Array) -> Array:
        if native.kernels is None or logits.dtype != np.float32 or self.offsets:
            return np.exp(self.log_probabilities(logits))
        return native.kernels.softmax(logits, float(self.temperature)).reshape(logits.shape)

    def log_probabilities(self, logits: Array) -> Array:
        scores = self.scores(logits)
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def support(self, logits: Array, label: int) -> Array:
        scores = self.scores(logits)
        return scores[:, label] - np.logaddexp.reduce(np.delete(scores, label, axis=1), axis=1)

    def best(self, probabilities: Array) -> Array:
        """Two labels' tuned thresholds add up to 1, so one of them is reached."""
        return super().best(probabilities if self.thresholds is None else probabilities - self.thresholds)


class SeveralLabels(Head):
    """A sigmoid for each label, of which a row may have any number."""

    kind, metric = "multi", "macro_f1"

    def probabilities(self, logits: Array) -> Array:
        if native.kernels is None or logits.dtype != np.float32:
            return 1 / (1 + np.exp(np.minimum(-self.scores(logits), 700)))  # beyond which it would overflow
        return native.kernels.sigmoid(logits, float(self.temperature)).reshape(logits.shape)

    def support(self, logits: Array, label: int) -> Array:
        return self.scores(logits[:, label])

    def chosen(self, probabilities: Array) -> Array:
        return probabilities >= np.asarray(self.thresholds or 0.5)


@dataclass(frozen=True)
class Number(Head):
    """A real value. Its one logit counts standard deviations from the mean, so training is alike in any unit."""

    mean: float = 0.0
    deviation: float = 1.0
    low: float | None = None
    """The least value of the training rows. No prediction is under it, or over `high`."""
    high: float | None = None

    kind, metric = "number", "rmse"
    gives_labels = False

    def probabilities(self, logits: Array) -> Array:
        values = self.mean + self.deviation * self.scores(logits)
        return values if self.low is None else values.clip(self.low, self.high)

    def support(self, logits: Array, label: int) -> Array:
        return self.mean + self.deviation * self.scores(logits[:, label])  # words count beyond the scale's end too


def head_of(saved: dict[str, Any]) -> Head:
    """From its entry in `model.json`, which is `head.as_json()`."""
    fields = dict(saved)
    several = fields.pop("multi_label")
    if not (fields["labels"] and all(type(name) is str for name in [fields["name"], *fields["labels"]])):
        raise ValueError("a label is not a string")
    if not np.array([fields["temperature"], *(fields["thresholds"] or ())]).min() >= 0:
        raise ValueError("a temperature or a threshold is negative")
    if not isinstance(fields.get("kept_threshold"), float | None):
        raise ValueError("a threshold is not a number")
    return (Number if "mean" in fields else SeveralLabels if several else OneLabel)(**fields)


def usual_metric(heads: Sequence[Head]) -> str:
    """What `train.metric: auto` stands for. A language model has no heads."""
    if not heads:
        return "perplexity"
    return next((head.metric for head in heads if isinstance(head, SeveralLabels)), heads[0].metric)


def logit_count(heads: Sequence[Head]) -> int:
    return sum(len(head.labels) for head in heads)


def by_head(logits: Array, heads: Sequence[Head]) -> list[Array]:
    """A model gives the logits of all heads side by side."""
    edges = accumulate((len(head.labels) for head in heads), initial=0)
    return [logits[:, first:end] for first, end in pairwise(edges)]
