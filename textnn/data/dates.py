"""The cells of a column of dates or numbers, as moments that can be put in order."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
from dateutil import parser

from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import BadInput
from textnn.runtime.ragged import Array

_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})([./-]| )(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_NO_YEAR = datetime(4, 1, 1)  # which a cell such as "May" or "12:30" would be given


def moments(cells: Sequence[str], column: str, as_written: bool = False) -> Array:
    """Numbers as they are, and dates in seconds. A date with no time zone is in UTC, and `as_written` all are."""
    with suppress(ValueError):
        if np.isfinite(numbers := np.array([float(cell) for cell in cells])).all():
            return numbers
    is_numeric = 2 * sum(map(_is_number, cells)) > len(cells)
    is_day_first = _is_day_first(cells, column)
    seconds = np.empty(len(cells))
    for place, cell in enumerate(cells):
        if is_numeric and _is_number(cell):
            continue
        if is_numeric or (date := date_in(cell, is_day_first)) is None:
            found = f"is {cell!r:.40}, which is no {'number' if is_numeric else 'date'}" if cell else "is empty"
            raise BadInput(place, f"{column} {found}. Give every row one, such as 2025-03-31.")
        seconds[place] = (date.replace(tzinfo=UTC) if as_written else date).timestamp()
    return seconds


def date_in(cell: str, is_day_first: bool = False) -> datetime | None:
    try:
        date = datetime.fromisoformat(cell)  # a hundred times as fast
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):  # of a time zone's name that it does not know
                date = parser.parse(cell, default=_NO_YEAR, dayfirst=is_day_first and bool(_DAY_AND_MONTH.search(cell)))
        except (ValueError, OverflowError):
            return None
    return None if date.year == _NO_YEAR.year else date.replace(tzinfo=date.tzinfo or UTC)


def are_dates(cells: Sequence[str]) -> bool:
    """Whether nearly all are plainly so, and not numbers or names that could be read as one."""
    dates = sum(not _is_number(cell) and bool(re.search(r"\d\D+\d", cell) and date_in(cell)) for cell in cells)
    return dates > 0.9 * len(cells)


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(cell))
    return False


def _is_day_first(cells: Sequence[str], column: str) -> bool:
    found = [(int(match[1]), int(match[3]), match.string) for match in map(_DAY_AND_MONTH.search, cells) if match]
    day_first = next((cell for first, second, cell in found if first > 12 >= second), None)
    month_first = next((cell for first, second, cell in found if second > 12 >= first), None)
    advice = "Write the dates with the year first, as in 2025-03-31."
    if day_first and month_first:
        raise TextnnError(f"{column} has the day first in {day_first!r}, and the month in {month_first!r}. {advice}")
    unclear = next((cell for first, second, cell in found if first != second), None)
    if unclear and not (day_first or month_first):
        raise TextnnError(f"the dates of {column}, such as {unclear!r}, could be day-first or month-first. {advice}")
    return bool(day_first)
