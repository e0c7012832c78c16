"""What a head is to answer for each row: labels, their probabilities, or a number."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from textnn.corpus.examples import Examples, LabelColumn, label_columns
from textnn.data.arrays import as_numpy, numbers
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array, Ragged

_FEWEST_VALUES, _MANY_VALUES = 10, 200
_SCALE_STEPS, _WIDEST_STEP = 21, 0.26
"""A scale such as 0 to 5 in fifths has more values than the first, and no wider gap in its middle than the second."""
_PADDED, _PRECISE = re.compile(r"0\d"), re.compile(r"\.\d{5}")


@dataclass(frozen=True)
class Targets(LabelColumn):
    """Label ids over a head's labels, which any that it doesn't know follow in `names`.

    `labels.weights` holds the probabilities of soft labels, the likeliest first. A head's `Objective` makes them.
    """

    row_weights: Array
    """0 where the row lacks this column's label. A row that has weight and no ids is one to which no label applies."""
    width: int
    """How many logits the head has."""

    def take(self, rows: Array | slice) -> Self:
        return replace(self, labels=self.labels.take(rows), row_weights=self.row_weights[rows])

    def known(self) -> Ragged:
        """The labels that the head can give."""
        return self.labels.keep(self.labels.ids < self.width)

    def dense(self) -> Array:
        """(rows, logits): what the head's link should give."""
        known = self.known()
        matrix = np.zeros((len(self), self.width), np.float32)
        matrix[known.owners, known.ids] = 1 if known.weights is None else known.weights
        return matrix

    def hard(self) -> Ragged:
        """The labels that count as true. Of soft ones, those are all that are likelier than not."""
        labels = self.labels if self.labels.weights is None else self.labels.keep(self.labels.weights >= 0.5)
        return Ragged(labels.ids, labels.offsets)

    def truth(self) -> Array:
        """(rows, labels): the same as a mask."""
        return replace(self, labels=self.hard()).dense() > 0

    def masses(self) -> Array:
        """For each id, its probability times its row's weight: how many rows it counts for."""
        masses = self.row_weights.repeat(self.labels.lengths)
        return masses if self.labels.weights is None else masses * self.labels.weights


def across_heads(targets: Sequence[Targets], rows: slice) -> Ragged:
    """These rows' labels in all heads, numbered as the logits are and weighted by their masses."""
    columns = []
    for column in targets:
        some = column.take(rows)
        masses = some.masses()
        columns.append(some.labels.weighted(masses).keep(masses > 0))
    firsts = np.cumsum([0, *(column.width for column in targets[:-1])])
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
    if not column.names and column.labels.weights is not None:
        return column.labels.weights
    values = np.array([as_number(label) for label in column.names])
    if np.isnan(values).any():
        label = column.names[int(np.isnan(values).argmax())]
        raise TextnnError(f"the column {name!r} holds {label!r:.60}, and the model gives a number. Check data.label.")
    if column.labels.weights is not None or (column.labels.lengths > 1).any():
        raise TextnnError(f"the column {name!r} has rows with several values. Give each row one number.")
    return values[column.labels.ids]


def with_numbers(rows: Examples, names: Sequence[str]) -> Examples:
    """The same rows, whose label columns hold numbers in place of their spellings."""

    def parsed(lists: pa.Array) -> pa.Array:
        if pa.types.is_floating(lists.type.value_type):
            return lists
        spellings = lists.flatten().dictionary_encode()
        values = np.array([as_number(label) for label in spellings.dictionary.to_pylist()], np.float64)
        offsets = as_numpy(lists.offsets)
        cells = numbers(values[np.asarray(as_numpy(spellings.indices), np.intp)])
        return pa.ListArray.from_arrays(numbers(offsets - offsets[0]), cells, mask=lists.is_null())

    table = rows.table
    for name, column, stored in zip(names, rows.labels(), label_columns(table), strict=True):
        numbers_in(name, column)  # which names a cell that is none
        chunks = pa.chunked_array(list(map(parsed, table[stored].chunks)))
        table = table.set_column(table.column_names.index(stored), stored, chunks)
    return Examples(table, rows.cache.at("numbers"), rows.kept)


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
