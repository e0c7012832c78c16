"""The columns beside the text and the label that could be fields or dates, and how much each says of the label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textnn.config.data import DataConfig
from textnn.data.dates import are_dates
from textnn.data.measures import holds_measurements
from textnn.data.names import ROW_IDS, added_by_review, words
from textnn.data.reader import Reader
from textnn.data.rows import Source
from textnn.data.survey import Profile
from textnn.runtime import progress
from textnn.runtime.amounts import number_in
from textnn.runtime.ragged import Array

_MOST_COLUMNS, _JUDGED_DATES, _BANDS = 40, 200, 20
_MOST_ROWS = 500_000
_NEARLY_DECIDES = 0.5
"""A column gives the label away if it is right in 90% of the rows, and makes under this share of guessing's errors."""


@dataclass(frozen=True)
class OtherColumn:
    name: str
    holds: str
    """`categories`, `numbers` or `dates`."""
    values: int
    is_field: bool
    accuracy: float | None
    """Of the first label, guessed from this column alone."""
    gives_label_away: bool


def other_columns(
    reader: Reader, sources: Sequence[Source], config: DataConfig, has_classes: bool
) -> list[OtherColumn]:
    plans = [plan for plan in reader.plans if plan.text]
    shared = set.intersection(*({*(plan.header.names or ()), *plan.constant_columns} for plan in plans))
    fields = {field.name: "numbers" if field.decimal_mark else "categories" for field in reader.columns.fields}
    names = plans[0].header.names or ()
    offered = shared - added_by_review(names)  # those follow from the label
    unread = (
        column
        for column in plans[0].unread()
        if column.name and column.name in offered and names.count(column.name) == 1
    )
    kinds = fields | {column.name: kind for column in unread if (kind := _kind_of(column))}
    kinds = dict(list(kinds.items())[:_MOST_COLUMNS])
    if not kinds:
        return []
    labels, cells = _read(sources, config, list(kinds))
    commonest, found = np.bincount(labels).max() / len(labels), []
    for (name, kind), column in zip(kinds.items(), cells, strict=True):
        values, places = np.unique(np.array(column, object), return_inverse=True)
        accuracy = None
        if has_classes and kind != "dates":
            accuracy = _accuracy_from(_bands(values, places) if kind == "numbers" else places, labels)
        decides = accuracy is not None and accuracy >= 0.9 and 1 - accuracy < _NEARLY_DECIDES * (1 - commonest)
        found.append(OtherColumn(name, kind, len(values), name in fields, accuracy, bool(decides)))
    return found


def _kind_of(column: Profile) -> str | None:
    if len(column.values) < 2 or (words(column.name)[-1] in ROW_IDS and not column.like_labels):
        return None
    if are_dates(list(column.values)[:_JUDGED_DATES]):
        return "dates"
    return "numbers" if holds_measurements(column) else "categories" if column.like_labels else None


def _read(sources: Sequence[Source], config: DataConfig, names: list[str]) -> tuple[Array, list[list[str]]]:
    """The rows' first labels, numbered, and their cells in these columns."""
    extra = {f"other{place}": ("inspect", name) for place, name in enumerate(names)}
    numbers: dict[object, int] = {}
    labels, cells = list[int](), [list[str]() for _ in names]
    with progress.quiet():
        for rows in Reader(sources, config, "classify", extra=extra):
            labels += (numbers.setdefault(repr(own), len(numbers)) for own in rows.labels[0].to_pylist())
            for column, role in zip(cells, extra, strict=True):
                column += rows.roles[role].to_pylist()
            if len(labels) > _MOST_ROWS:
                break
    return np.array(labels), cells


def _bands(values: Array, places: Array) -> Array:
    """Each row's number as its quantile, or as itself where the numbers are few."""
    if len(values) <= _BANDS:
        return places
    numbers = np.array([number_in(value, ".") for value in values], float)[places]
    return np.sort(numbers)[:: -(-len(numbers) // _BANDS)].searchsorted(numbers, "right")


def _accuracy_from(values: Array, labels: Array) -> float:
    """Each half of the rows is guessed by the label that its value most often has in the other half."""
    right, halves = 0, np.random.default_rng(0).permutation(len(labels)) % 2 == 0
    for half in (halves, ~halves):
        pairs, counts = np.unique(np.stack([values[half], labels[half]]), axis=1, return_counts=True)
        guesses = np.full(values.max() + 1, np.bincount(labels).argmax())
        rarest_first = pairs[:, counts.argsort(kind="stable")]
        guesses[rarest_first[0]] = rarest_first[1]
        right += int((guesses[values[~half]] == labels[~half]).sum())
    return right / len(labels)
