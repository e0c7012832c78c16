"""A classifier's heads: one for each label column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from textnn.errors import TextnnError
from textnn.text.ragged import Array, Ragged
from textnn.text.tokenizer import Tokens

_ROWS_TO_KNOW_AN_ID = 50


@dataclass(frozen=True)
class Head:
    name: str
    labels: Sequence[str]
    multi_label: bool = False
    temperature: float = 1.0
    """Divides the logits."""
    thresholds: Sequence[float] | None = None
    """For a multi-label head, the probability from which each label is given. By default 0.5."""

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


def usual_metric(heads: Sequence[Head]) -> str:
    """What `train.metric: auto` stands for. A language model has no heads."""
    if not heads:
        return "perplexity"
    return "macro_f1" if any(head.multi_label for head in heads) else "accuracy"


def check_labels(name: str, column: Tokens, max_labels: int) -> None:
    """Refuse a column that no classifier could learn."""
    distinct = len(column.lexicon)
    rows = int((column.texts.lengths > 0).sum())
    if distinct < 2:
        found = f"only one label, {column.lexicon[0]!r:.60}" if distinct else "no labels"
        raise TextnnError(f"the column {name!r} has {found}. A classifier needs two: check data.label.")
    if rows >= _ROWS_TO_KNOW_AN_ID and distinct > 0.9 * len(column.texts.ids):
        raise TextnnError(
            f"the column {name!r} has {distinct:,} distinct values in {rows:,} rows, so it looks like an id. "
            "Name the label column with data.label."
        )
    check_label_count(name, distinct, max_labels)


def check_label_count(name: str, distinct: int, max_labels: int) -> None:
    if distinct > max_labels:
        raise TextnnError(
            f"the column {name!r} has at least {distinct:,} labels, over the limit of {max_labels:,}. "
            "Check data.label, or raise data.max_labels."
        )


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
