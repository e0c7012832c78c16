"""The rows of a table that are not data: second headers and units at the top, and totals at the end."""

import math
import re
from collections.abc import Collection
from itertools import islice

from textnn.data.labels import as_decimal
from textnn.data.names import USUAL, plain, words
from textnn.data.survey import Profile, Survey, clipped, is_number
from textnn.data.table import Cells
from textnn.runtime.amounts import MISSING, is_amount

_FEWEST_ROWS, _MOST_ODD_ROWS = 4, 4
_ROWS_TO_TRUST_A_SUM = 10
_MOST_LONE_LABELS, _ROWS_A_LABEL = 3, 4
_QUALTRICS = '{"ImportId":'
_NEARLY_A_NUMBER = re.compile(r"[-+<>~. ]*\d")
_TOTAL = re.compile(
    r"(?i)((grand )?totale?s?|sum|average|mean|summe|gesamt(ergebnis)?|somme|moyenne|итого|合计|总计|合計)\W*"
)

_Filled = list[tuple[str, Profile]]
"""The cells of a row that are not empty, each with what the other rows hold in its column."""


def odd_rows(survey: Survey, width: int, known: Collection[str]) -> list[tuple[Cells, str]]:
    """Each with what it looks like. A row that holds one of a model's `known` labels is data."""
    top, end = survey.ends()
    imported = [row for row in top if any(clipped(cell).startswith(_QUALTRICS) for cell in row)]
    headers = top[: top.index(imported[-1]) + 1] if imported else []
    found = [(row, "one of Qualtrics' headers") for row in headers]
    ends = [(top[len(headers) :], _is_heading, "a second header, or units"), (end[::-1], _is_total, "a total")]
    for rows, is_odd, kind in ends:
        for row in rows:
            others = survey.without([row, *(odd for odd, _ in found)])
            filled = [(cell, others[i]) for i, cell in enumerate(map(clipped, islice(row, width))) if cell]
            if others.count < _FEWEST_ROWS or not is_odd(filled):
                break
            if any(cell in known or _recurs(cell, column) for cell, column in filled):
                break
            found.append((row, kind))
    return found


def _recurs(cell: str, column: Profile) -> bool:
    """Whether the cell holds labels that other rows have too."""
    if not column.like_labels or holds_numbers(column):
        return column.like_labels and cell in column.values
    return set(words(cell)) <= {word for value in column.values for word in words(value)}


def holds_numbers(column: Profile) -> bool:
    """But for the other odd rows."""
    others = (value for value in column.values.elements() if not (is_number(value) or is_amount(value)))
    count = len(list(islice(others, _MOST_ODD_ROWS)))
    return count < _MOST_ODD_ROWS and column.values.total() - count >= _FEWEST_ROWS


def _is_heading(row: _Filled) -> bool:
    """It has words above all the numbers, or else a label that is not written as the others are."""
    if above_numbers := [cell for cell, column in row if holds_numbers(column)]:
        return not any(map(_stands_for_a_number, above_numbers))
    return any(_is_unlike_labels(cell, column) for cell, column in row)


def _stands_for_a_number(cell: str) -> bool:
    """Such as `10+`, `about 5` or `n/a`."""
    return bool(_NEARLY_A_NUMBER.match(cell) or any(map(is_amount, cell.split())) or MISSING.fullmatch(cell))


def _is_unlike_labels(cell: str, column: Profile) -> bool:
    def form(label: str) -> tuple[bool, ...]:
        return label[0].isupper(), label[0].isalnum(), " " in label, label.endswith(("?", ":"))

    counts = column.values
    recurring = _ROWS_A_LABEL * len(counts) <= counts.total() and list(counts.values()).count(1) <= _MOST_LONE_LABELS
    return column.like_labels and recurring and (plain(cell) in USUAL or form(cell) not in map(form, counts))


def _is_total(row: _Filled) -> bool:
    """It has a number, and is called a total or holds its column's sum."""
    numbers = [(cell, column) for cell, column in row if is_amount(cell)]
    named = any(_TOTAL.fullmatch(cell) and cell not in column.values for cell, column in row)
    return bool(numbers) and (named or any(_is_sum(cell, column) for cell, column in numbers))


def _is_sum(cell: str, column: Profile) -> bool:
    if column.values.total() < _ROWS_TO_TRUST_A_SUM or cell in column.values or not holds_numbers(column):
        return False
    total = sum(as_decimal(value) * rows for value, rows in column.values.items() if is_amount(value))
    return math.isclose(as_decimal(cell), total)
