"""A classifier's heads: one for each label column."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.tokenizer import Tokens


@dataclass(frozen=True)
class Head:
    name: str
    labels: Sequence[str]
    multi_label: bool = False
    temperature: float = 1.0
    """Divides the logits."""
    thresholds: Sequence[float] | None = None
    """For a multi-label head, the probability from which each label is given. By default 0.5."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def encode(self, column: Tokens) -> Tokens:
        """The column over this head's labels, which any that it doesn't know follow."""
        places = {name: place for place, name in enumerate(dict.fromkeys([*self.labels, *column.lexicon]))}
        return Tokens(list(places), column.texts.renumber(np.array([places[n] for n in column.lexicon], np.int32)))

    def calibrated_as(self, other: "Head") -> "Head":
        """With the temperature and thresholds of a head whose labels are the first of these."""
        added = [0.5] * (len(self.labels) - len(other.labels))
        return replace(self, temperature=other.temperature, thresholds=other.thresholds and [*other.thresholds, *added])

    def probabilities(self, logits: Array) -> Array:
        return np.exp(self.log_probabilities(logits))

    def log_probabilities(self, logits: Array) -> Array:
        scores = logits.astype(np.float64) / self.temperature
        if self.multi_label:
            return -np.logaddexp(0, -scores)
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def chosen(self, probabilities: Array) -> Array:
        """Which labels a multi-label head gives each row."""
        return probabilities >= np.asarray(self.thresholds or 0.5)


def head_of(saved: dict[str, Any]) -> Head:
    """From its entry in `model.json`, which is `head.as_json()`."""
    return Head(**saved)


def usual_metric(heads: Sequence[Head]) -> str:
    """What `train.metric: auto` stands for. A language model has no heads."""
    if not heads:
        return "perplexity"
    return "macro_f1" if any(head.multi_label for head in heads) else "accuracy"


def logit_count(heads: Sequence[Head]) -> int:
    return sum(len(head.labels) for head in heads)


def by_head(logits: Array, heads: Sequence[Head]) -> list[Array]:
    """A model gives the logits of all heads side by side."""
    edges = accumulate((len(head.labels) for head in heads), initial=0)
    return [logits[:, first:end] for first, end in pairwise(edges)]


def across_heads(targets: Sequence[Tokens], heads: Sequence[Head], rows: slice) -> Ragged:
    """These rows' labels in all heads, numbered as the logits are."""
    columns = [column.texts.take(rows) for column in targets]
    firsts = np.cumsum([0, *(len(head.labels) for head in heads[:-1])])
    ids = np.concatenate([column.ids + first for column, first in zip(columns, firsts, strict=True)])
    order = np.argsort(np.concatenate([column.owners for column in columns]), kind="stable")
    return Ragged(ids[order].astype(np.int32), np.sum([column.offsets for column in columns], axis=0))
