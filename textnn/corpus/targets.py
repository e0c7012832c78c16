"""What a head is to answer for each row: labels, their probabilities, or a number."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textnn.corpus.examples import Examples, LabelColumn
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number, OneLabel
from textnn.runtime.ragged import Array, Ragged

_FEWEST_VALUES, _MANY_VALUES = 10, 200
_SCALE_STEPS, _WIDEST_STEP = 21, 0.26
"""A scale such as 0 to 5 in fifths has more values than the first, and no wider gap in its middle than the second."""
_PADDED, _PRECISE = re.compile(r"0\d"), re.compile(r"\.\d{5}")


@dataclass(frozen=True)
class Targets(LabelColumn):
    """Label ids over a head's labels, which any that it doesn't know follow in `names`.

    `labels.weights` holds the probabilities of soft labels, the likeliest first, or a number head's values.
    """

    row_weights: Array
    """0 where the row lacks this column's label. A row that has weight and no ids is one to which no label applies."""

    @staticmethod
    def of(head: Head, column: LabelColumn, labelled: Array, weights: Array | None) -> "Targets":
        row_weights = (labelled if weights is None else labelled * weights).astype(np.float32)
        labels = column.labels
        if isinstance(head, Number):
            values = Ragged(np.zeros_like(labels.ids), labels.offsets, numbers_in(head.name, column))
            return Targets(list(head.labels), values, row_weights * (labels.lengths > 0))
        places = {name: place for place, name in enumerate(dict.fromkeys([*head.labels, *column.names]))}
        labels = labels.renumber(np.array([places[name] for name in column.names], np.int32))
        if isinstance(head, OneLabel) and labels.weights is not None:
            labels = labels.weighted(labels.weights / labels.sums(labels.weights)[labels.owners])
        return Targets(list(places), labels, row_weights)

    def take(self, rows: Array | slice) -> "Targets":
        return Targets(self.names, self.labels.take(rows), self.row_weights[rows])

    def dense(self, head: Head) -> Array:
        """(rows, logits): what the head's link should give. A number is in deviations from the mean."""
        known = self.labels.keep(self.labels.ids < len(head.labels))
        values = 1 if known.weights is None else known.weights
        matrix = np.zeros((len(self), len(head.labels)), np.float32)
        matrix[known.owners, known.ids] = (values - head.mean) / head.deviation if isinstance(head, Number) else values
        return matrix

    def hard(self, head: Head) -> Ragged:
        """The labels that count as true. Of soft ones, that is the likeliest, or all that are likelier than not."""
        labels = self.labels
        if labels.weights is not None:
            labels = labels.keep(labels.positions == 0 if isinstance(head, OneLabel) else labels.weights >= 0.5)
        return Ragged(labels.ids, labels.offsets)

    def truth(self, head: Head) -> Array:
        """(rows, labels): the same as a mask."""
        return replace(self, labels=self.hard(head)).dense(head) > 0

    def masses(self) -> Array:
        """For each id, its probability times its row's weight: how many rows it counts for."""
        masses = self.row_weights.repeat(self.labels.lengths)
        return masses if self.labels.weights is None else masses * self.labels.weights


def targets_of(rows: Examples, heads: Sequence[Head]) -> list[Targets]:
    weights = rows.row_weights()
    columns = zip(heads, rows.labels(), rows.is_labelled(), strict=True)
    return [Targets.of(head, column, labelled, weights) for head, column, labelled in columns]


def across_heads(targets: Sequence[Targets], heads: Sequence[Head], rows: slice) -> Ragged:
    """These rows' labels in all heads, numbered as the logits are and weighted by their masses. A number has none."""
    columns = []
    for column, head in zip(targets, heads, strict=True):
        masses = (some := column.take(rows)).masses() * (not isinstance(head, Number))
        columns.append(some.labels.weighted(masses).keep(masses > 0))
    firsts = np.cumsum([0, *(len(head.labels) for head in heads[:-1])])
    ids = np.concatenate([column.ids + first for column, first in zip(columns, firsts, strict=True)])
    weights = np.concatenate([column.weights for column in columns if column.weights is not None])
    order = np.argsort(np.concatenate([column.owners for column in columns]), kind="stable")
    return Ragged(ids[order].astype(np.int32), np.sum([column.offsets for column in columns], axis=0), weights[order])


def as_number(label: str) -> float:
    """NaN for anything but a finite number."""
    try:
        number = float(label)
    except ValueError:
        return np.nan
    return number if np.isfinite(number) and "_" not in label else np.nan


def numbers_in(name: str, column: LabelColumn) -> Array:
    """The value of each row that has one."""
    numbers = np.array([as_number(label) for label in column.names])
    if np.isnan(numbers).any():
        label = column.names[int(np.isnan(numbers).argmax())]
        raise TextnnError(f"the column {name!r} holds {label!r:.60}, and the model gives a number. Check data.label.")
    if column.labels.weights is not None or (column.labels.lengths > 1).any():
        raise TextnnError(f"the column {name!r} has rows with several values. Give each row one number.")
    return numbers[column.labels.ids]


def is_continuous(column: LabelColumn) -> bool:
    labels = column.labels
    return labels.weights is None and are_measurements(column.names, len(labels.ids)) and labels.lengths.max() == 1


def are_measurements(names: Collection[str], rows: int) -> bool:
    """Whether these rows' distinct labels are plainly so: not whole numbers, half-stars, or codes such as 250.01."""
    if len(names) < _FEWEST_VALUES:
        return False
    values = np.unique([as_number(name) for name in names])
    if np.isnan(values).any() or not (2 * values % 1).any() or any(map(_PADDED.match, names)):
        return False
    seldom_repeated = len(values) > min(rows / 2, max(_MANY_VALUES, rows / 10))
    unlike_codes = values[0] < 0 or any(map(_PRECISE.search, names))
    middle = values[len(values) // 4 : -len(values) // 4]
    fills_a_scale = len(values) > _SCALE_STEPS and np.diff(middle).max() <= _WIDEST_STEP and not (values % 1).all()
    return bool(seldom_repeated or unlike_codes or fills_a_scale)
