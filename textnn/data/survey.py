"""What each column of a table holds, from one pass in bounded memory."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

from textnn.data.labels import as_decimal, parsed
from textnn.data.table import Cells, Entries, Frozen, Keyed, as_text, frozen
from textnn.runtime.amounts import MISSING, is_amount

# Characters of distinct cells. A column that has used up its room is judged by the rows so far.
_ROOM_IN_ALL, _MOST_ROOM, _LEAST_ROOM, _ROOM_OF_AN_ENTRY = 64 << 20, 2 << 20, 20_000, 30
_JUDGED_CHARACTERS = 1_000
_NEARLY_EMPTY, _USUAL = 0.25, 0.7
_LONGEST_LABEL = 50
_ROWS_AT_AN_END = 2
_VALUES_A_SLIP = 20
_MOST_DISTINCT_SHARE, _MOST_DISTINCT = 0.75, 8_000
_JUDGED_CELLS, _MOST_DISTINCT_ITEMS = 500, 0.15
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ T+-]*Z?")  # dates and times too
_DATE_OR_FILE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b|.*\.(csv|tsv|txt|jsonl?|xlsx|parquet|zip)$")


@dataclass
class Profile:
    position: int
    room: int
    rows: int = 0
    cells: dict[Frozen, int] = field(default_factory=dict)
    name: str = ""

    @staticmethod
    def constant(position: int, value: str | None) -> "Profile":
        return Profile(position, 0, _JUDGED_CELLS, {value or "": _JUDGED_CELLS})

    def joined(self, others: Iterable["Profile"]) -> "Profile":
        return replace(self, cells=sum((Counter(other.cells) for other in others), Counter(self.cells)))

    @cached_property
    def values(self) -> Counter[str]:
        """The cells that are not empty, as text."""
        values: Counter[str] = Counter()
        for cell, count in self.cells.items():
            values[clipped(cell)] += count
        del values[""]
        return values

    @cached_property
    def length(self) -> float:
        return sum(len(value) * count for value, count in self.values.items()) / (self.values.total() or 1)

    @property
    def nearly_empty(self) -> bool:
        return self.values.total() <= _NEARLY_EMPTY * self.rows

    @property
    def mostly_empty(self) -> bool:
        return 2 * self.values.total() < self.rows

    @property
    def variety(self) -> float:
        """The share of the rows that bring a new value."""
        return len(self.values) / max(self.rows, 1)

    @cached_property
    def vocabulary(self) -> int:
        return len({word for value in self.values for word in value.split()})

    @cached_property
    def amounts(self) -> bool:
        """Numbers, but for gaps and a slip or two. They may have a currency, a percent sign or thousands marks."""
        others = (value for value in self.values if not is_amount(value) and not MISSING.fullmatch(value))
        slips = len(self.values) // _VALUES_A_SLIP
        return next(islice(others, slips, None), None) is None and any(map(is_amount, self.values))

    @property
    def numeric(self) -> bool:
        return bool(self.values) and all(map(is_number, self.values))

    @property
    def fractional(self) -> bool:
        """Numbers, not all of them whole."""
        numbers = [as_decimal(value) for value in self.values]
        return all(map(math.isfinite, numbers)) and any(number % 1 for number in numbers)

    @property
    def shares(self) -> bool:
        return all(0 <= as_decimal(value) <= 1 for value in self.values)

    @property
    def like_probabilities(self) -> bool:
        """Mostly from 0 to 1, and not only those two."""
        shares = [share for share in map(as_decimal, self.values.elements()) if 0 <= share <= 1]
        return len(shares) > _USUAL * self.values.total() and any(share % 1 for share in shares)

    @property
    def wordy(self) -> bool:
        """Unlike ids, links and dates, texts hold spaces, or are in a script that has none."""
        return not self.numeric and any(" " in value or not value.isascii() for value in self.values)

    @property
    def like_prose(self) -> bool:
        """Mostly letters, and longer than a name: three words, or some length in a script that has no spaces."""
        sample = list(islice(self.values, _JUDGED_CELLS))
        sentences = sum(len(v.split()) > 2 or (len(v) > 9 and " " not in v and not v.isascii()) for v in sample)
        text = "".join(sample)
        return 2 * sentences > len(sample) and 2 * sum(map(str.isalpha, text)) > len(text) and not self.holds_objects

    @property
    def like_ids(self) -> bool:
        return bool(self.values) and not self.wordy and all(re.search(r"\d|://", value) for value in self.values)

    @property
    def holds_objects(self) -> bool:
        lists = (cell for cell in self.cells if isinstance(cell, tuple))
        return any(isinstance(part, Entries) for cell in lists for part in (cell, *cell))

    @cached_property
    def lists_labels(self) -> bool:
        """Lists, real or printed, of a few values that recur. A text as a list of words has many."""
        filled = filter(None, Counter(self.cells).elements())
        cells = [parsed(cell) if isinstance(cell, str) else cell for cell in islice(filled, _JUDGED_CELLS)]
        items = [item for cell in cells if type(cell) is tuple for item in cell]
        plain = None not in cells and all(isinstance(item, str) for item in items)
        return plain and 0 < len(set(items)) <= _MOST_DISTINCT_ITEMS * len(items)

    @property
    def short(self) -> bool:
        unlike_labels = self.nearly_empty or self.holds_objects or all(map(_DATE_OR_FILE.match, self.values))
        return self.length <= _LONGEST_LABEL and not unlike_labels

    @property
    def like_labels(self) -> bool:
        return self.short and len(self.values) <= min(_MOST_DISTINCT_SHARE * self.values.total(), _MOST_DISTINCT)


class Survey:
    """The rows are read when the first column is asked for: all of them, since a sorted file starts with one label."""

    def __init__(self, rows: Iterable[Cells], width: int) -> None:
        self._rows: Iterator[Cells] = iter(rows)
        self._room = min(max(_ROOM_IN_ALL // max(width, 1), _LEAST_ROOM), _MOST_ROOM)
        self._columns: list[Profile] = []
        self._top: list[Cells] = []
        self._end: deque[Cells] = deque(maxlen=_ROWS_AT_AN_END)
        self.count = 0

    def __getitem__(self, position: int) -> Profile:
        self.finish()
        return self._column(position)

    def add(self, rows: Iterable[Cells]) -> None:
        self._rows = chain(self._rows, rows)

    def ends(self) -> tuple[list[Cells], list[Cells]]:
        """The first few rows, and the last few of the others."""
        self.finish()
        return self._top, list(self._end)

    def without(self, rows: Sequence[Cells]) -> "Survey":
        """As if some of its rows had not been there."""
        rest = Survey((), len(self._columns))
        rest.count = self.count - len(rows)
        for column in self._columns:
            gone = Counter(frozen(cell) for row in rows for cell in islice(row, column.position, column.position + 1))
            rest._columns.append(replace(column, rows=column.rows - len(rows), cells=Counter(column.cells) - gone))
        return rest

    def finish(self) -> None:
        columns, before = self._columns, self.count
        for cells in self._rows:
            self.count += 1
            (self._end if self.count > _ROWS_AT_AN_END else self._top).append(cells)
            for position, cell in cells.cells.items() if isinstance(cells, Keyed) else enumerate(cells):
                column = columns[position] if position < len(columns) else self._column(position)
                if column.room > 0:
                    key = cell if isinstance(cell, str) else frozen(cell)
                    column.cells[key] = count = column.cells.get(key, 0) + 1
                    if count == 1:
                        column.room -= len(as_text(key)) + _ROOM_OF_AN_ENTRY
                        column.rows = self.count
        if self.count > before:
            self._columns = [replace(each, rows=self.count) if each.room > 0 else each for each in columns]

    def _column(self, position: int) -> Profile:
        while len(self._columns) <= position:
            self._columns.append(Profile(len(self._columns), self._room))
        return self._columns[position]


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def clipped(cell: object) -> str:
    return as_text(cell).strip()[:_JUDGED_CHARACTERS]
