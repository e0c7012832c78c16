"""Where a grid's rows start: below its titles, and below its header if it has one."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from textnn.data.names import TEXT, USUAL, plain
from textnn.data.profile import clipped, is_number, profile_columns
from textnn.data.rows import Request
from textnn.data.table import Table, as_text
from textnn.runtime.errors import TextnnError

_HEAD_ROWS = 200
_MOST_TITLES = 30
MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...] | None
    """None if the table has no header."""
    width: int
    """The number of columns, not counting empty ones at the end."""
    fields: range
    """How many cells a row may have."""
    line: int = 0
    """The rows start below this line."""
    titles: tuple[int, ...] = ()
    sure: bool = False
    """Whether known names mark the header."""


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def width(self) -> int:
        return max(i for i, cell in enumerate(self.cells, 1) if cell)


@dataclass(frozen=True)
class _Head:
    """The first rows of a grid that are not empty."""

    rows: list[_Row]

    @cached_property
    def fields(self) -> int:
        return _commonest([len(row.cells) for row in self.rows])

    @cached_property
    def filled(self) -> int:
        return _commonest([row.filled for row in self.rows])

    @cached_property
    def regular(self) -> bool:
        """Whether there are several columns, and not just commas in some of the texts."""
        below = self.rows[1:]
        return self.fields > 1 and sum(len(row.cells) == self.fields for row in below) >= 0.6 * len(below)

    def recurs(self, row: _Row, column: int) -> bool:
        """Whether the cell stands in its column in another row. A repeat of the whole row doesn't count."""
        cell = row.cells[column : column + 1]
        return any(other.cells[column : column + 1] == cell and other.cells != row.cells for other in self.rows)

    def is_unique(self, row: _Row) -> bool:
        return not any(self.recurs(row, i) for i, cell in enumerate(row.cells[:50]) if cell)

    def stands_apart(self, index: int) -> bool:
        """Whether a blank line follows the row, in a file that has few."""
        gaps = [below.line > row.line + 1 for row, below in zip(self.rows, self.rows[1:], strict=False)]
        return 0 <= index < len(gaps) and gaps[index] and not all(gaps[index : index + 3])

    def is_title(self, index: int) -> bool:
        row = self.rows[index]
        if self.filled == 1 or index + 1 == len(self.rows):
            return False
        if row.filled == 1 or (len(row.cells) < self.fields and row.filled < self.filled):
            return self.is_unique(row)
        return self.stands_apart(index) and self.is_unique(row) and self.is_unique(self.rows[index + 1])


def find_header(table: Table, request: Request) -> Header:
    if table.names is not None:
        width = len(table.names)
        return Header(table.names, width, range(width, width + 1), sure=True)
    head = _read_head(table)
    if not head.rows:
        return Header(None, 0, range(1))
    stated = request.config.header
    if stated is not False and (index := _named_row(head, request)) is not None:
        return _header_at(head, index, sure=True)
    first = next((i for i in range(min(len(head.rows), _MOST_TITLES)) if not head.is_title(i)), 0)
    if stated or (stated is None and _differs(table, head, first)):
        return _header_at(head, first, sure=False)
    # With no header below it, a row that lacks a cell is data, unless a blank line sets it apart.
    if not head.stands_apart(first - 1):
        first = int(head.rows[0].cells[0].startswith("sep="))  # Excel's note of the separator
    body = head.rows[first:]
    width = max((row.width for row in body if len(row.cells) == head.fields), default=1)
    titles = tuple(row.line for row in head.rows[:first])
    return Header(None, width, range(width, head.fields + 1), max(titles, default=0), titles)


def _read_head(table: Table) -> _Head:
    rows: list[_Row] = []
    for line, cells in islice(table.rows(), _HEAD_ROWS):
        if len(cells) > MOST_COLUMNS:
            raise TextnnError(
                f"{table.name}, {table.unit} {line}: {len(cells):,} cells, where a table may have "
                f"{MOST_COLUMNS:,}. If the file is plain text, set data.format=text."
            )
        rows.append(_Row(line, clipped(cells)))
    return _Head(rows)


def _named_row(head: _Head, request: Request) -> int | None:
    """The row with the most known names. One name is enough only where nothing but titles is above it."""
    expected = set(map(plain, request.expected_names))
    known, sure = USUAL | expected, {"text", "label"} | expected
    best, most, at_top = None, 0, True
    for index, row in enumerate(head.rows[:_MOST_TITLES]):
        names = sum(plain(cell) in known and not head.recurs(row, i) for i, cell in enumerate(row.cells))
        if row.filled == 1:
            # "Reviews" above several columns is a title, but "text" heads texts that have commas in them.
            titled = head.filled > 2 or (len(row.cells) == 1 and head.regular)
            names *= plain(row.cells[row.width - 1]) in expected | ({"text"} if titled else TEXT)
        elif names == 1 and sure.isdisjoint(map(plain, row.cells)):
            names *= all(len(cell.split()) <= 3 for cell in row.cells)  # "review" beside a sentence is a label
        if names > most and (names > 1 or at_top):
            best, most = index, names
        at_top = at_top and (head.is_title(index) or head.stands_apart(index))
    return best


def _differs(table: Table, head: _Head, index: int) -> bool:
    """Whether a row has a word above numbers, or a label that never recurs while the others do."""
    row, below = head.rows[index], head.rows[index + 1 :]
    if sum(other.cells == row.cells for other in below) > len(below) / 10:
        return False  # more copies than joining files with their headers would leave
    columns = list(zip(row.cells, profile_columns((r.cells for r in below), len(row.cells)), strict=False))
    if len(below) > 1 and any(cell and column.numeric and not is_number(cell) for cell, column in columns):
        return True
    labels = {
        column.position: plain(cell)
        for cell, column in columns
        if cell and column.like_labels and len(columns) > 1 and not is_number(cell)
    }
    if not labels or any("," in cell and _parts_recur(cell, columns[i][1].values) for i, cell in labels.items()):
        return False
    return not any(
        plain(as_text(cells[i])) == label and clipped(cells) != row.cells
        for _, cells in table.rows(after=row.line)
        for i, label in labels.items()
        if i < len(cells)
    )


def _parts_recur(cell: str, values: Counter[str]) -> bool:
    parts = {plain(part) for value in values for part in value.split(",")}
    return any(plain(part) in parts for part in cell.split(","))


def _header_at(head: _Head, index: int, sure: bool) -> Header:
    row, body = head.rows[index], head.rows[index + 1 :]
    # A row may leave out cells at its end that most rows leave empty, and may end in separators as most do.
    usual_width = _commonest([other.width for other in body] or [row.width])
    fields = max(len(row.cells), head.fields if usual_width <= row.width else 0)
    width = max(row.width, min(usual_width, len(row.cells)))
    titles = tuple(title.line for title in head.rows[:index])
    return Header(tuple(row.cells[:width]), width, range(min(width, usual_width), fields + 1), row.line, titles, sure)


def _commonest(numbers: list[int]) -> int:
    """On a tie, the one that occurs last: titles come first."""
    return Counter(reversed(numbers)).most_common(1)[0][0]
