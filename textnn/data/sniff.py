"""A table in, a plain plan out: where its rows start, and which columns are read.

The first rows show the titles and the header. One pass over the rest, made only if it is needed, shows all else.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

from textnn.data.columns import Chooser
from textnn.data.formulas import guarded, unguarded
from textnn.data.labels import LabelSource
from textnn.data.names import TEXT, USUAL, plain
from textnn.data.odd_rows import holds_numbers, odd_rows
from textnn.data.rows import Columns, NoLabels, Request
from textnn.data.survey import Profile, Survey, clipped, is_number
from textnn.data.table import MOST_COLUMNS, Cells, Entries, Frozen, Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing

_HEAD_ROWS, _MOST_TITLES = 200, 30
_ROWS_FOR_KEYS, _USUAL_KEYS = 10_000, 32
_WORDS_IN_A_NAME = 3
_TEXT_ALONE = Columns(("text",), ())
_MOST_HEADER_COPIES = 0.1
"""Of the rows: more than joining files with their headers would leave."""
_REGULAR, _VERY_REGULAR, _ROWS_TO_RULE_OUT_PROSE = 0.6, 0.9, 20
"""Shares of the rows that have the usual number of cells."""


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...] | None
    """None if the table has no header."""
    width: int
    """The number of columns, not counting empty ones at the end."""
    fields: range
    """How many cells a row may have. Where rows have keys, it starts at the number that the first rows show."""
    line: int = 0
    """The rows start below this line."""
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Plan:
    """Columns are by position. A table without rows has no text."""

    table: Table
    header: Header
    description: str = ""
    columns: Columns = _TEXT_ALONE
    text: Sequence[int] = ()
    labels: Sequence[LabelSource] = ()
    label_cells: Sequence[Iterable[Frozen]] = ((),)
    """The distinct ones, for each of `labels`."""
    roles: dict[str, int] = field(default_factory=dict)
    guarded: bool = False
    """Whether an apostrophe before a formula is no part of a text."""
    odd_rows: Sequence[tuple[Cells, str]] = ()
    """The rows that are not data, each with what it looks like."""
    constants: Mapping[int, str | None] = field(default_factory=dict)
    """The cells that folders named `key=value` give to every row."""
    kept: Mapping[str, int] = field(default_factory=dict)
    """The columns that were named to be carried through."""
    unread: Callable[[], list[Profile]] = list
    """Gives the columns that have no role."""

    @property
    def constant_columns(self) -> dict[str, str | None]:
        return {key: value for key, value in self.table.partition.items() if key not in (self.header.names or ())}

    def place(self, line: int) -> str:
        return f"{self.table.name}, {self.table.unit} {line}"

    def with_constants(self, cells: Cells) -> Any:
        return _WithConstants(cells, self.constants)


@dataclass(slots=True)
class _WithConstants:
    cells: Cells
    constants: Mapping[int, str | None]

    def __getitem__(self, position: int) -> Any:
        return self.constants[position] if position in self.constants else self.cells[position]


def sniff(table: Table, request: Request) -> Plan:
    header, survey = find_header(table, request)
    if table.fixed and not table.partition:
        plan = _fixed_plan(table, header, survey, request)
    elif next(table.rows(after=header.line), None) is None:
        return Plan(table, header)  # there may still be malformed rows to report
    else:
        odd = []
        if header.line and request.wants_labels and request.config.tidy:
            odd = odd_rows(survey, header.width, {name for names in request.known for name in names})
        plan = _chosen_plan(table, header, survey.without([row for row, _ in odd]) if odd else survey, request)
        plan = replace(plan, odd_rows=odd if plan.labels else ())
    needed = request.inherited.label if request.inherited and not request.adapting else request.config.label
    if request.wants_labels and needed and len(plan.labels) != len(needed):
        raise TextnnError(
            f"{table.name} has {counted(len(plan.labels), 'label column')}, and needs {len(needed)} "
            f"({listing(needed)}). Give it as many, or name them with data.label."
        )
    return plan


def find_header(table: Table, request: Request) -> tuple[Header, Survey]:
    """With a survey of the rows below it."""
    return _grid_header(table, request) if table.names is None else _own_header(table, request)


def _fixed_plan(table: Table, header: Header, survey: Survey, request: Request) -> Plan:
    labels = [1] if request.wants_labels and header.width > 1 else []
    inherited, config = request.inherited or _TEXT_ALONE, request.config
    if inherited.needs_records:
        raise TextnnError(
            f"{table.name} has no columns: it reads as {table.form}. The model needs records, with the columns "
            f"{listing(inherited.by_role.values())}. Give a table, or set data.format."
        )
    named = [key for key, is_set in (("data.pair", config.pair), ("data.fields", config.fields)) if is_set]
    if keys := listing([*named, *(key for key, _ in request.roles.values())]):
        raise TextnnError(f"{table.name} has no columns: it reads as {table.form}. Remove {keys}, or give a table.")
    if request.purpose in ("classify", "score") and not labels:
        raise NoLabels(
            f"{table.name} has no labels: it reads as {table.form}. Give a table, fastText lines, or a "
            "file or folder for each label. If it is a table, set data.format or data.separator."
        )
    columns = Columns(("text",), ("label",) * len(labels))
    kept = _kept(Chooser(table, header.names or (), survey, request), request)
    return Plan(table, header, f"{table.name}: {table.form}", columns, [0], labels, kept=kept)


def _chosen_plan(table: Table, header: Header, survey: Survey, request: Request) -> Plan:
    def saved(role: str, positions: Iterable[int]) -> tuple[str, ...]:
        """A column without a name of its own is called after its role."""
        return tuple(chooser.own_name(i) or (f"{role}_{n}" if n > 1 else role) for n, i in enumerate(positions, 1))

    def distinct(position: int) -> Iterable[Frozen]:
        if not isinstance(keys := chooser.source(position), dict):
            return chooser.profile(position).cells
        return [Entries([(key, cell)]) if key else cell for key, i in keys.items() for cell in survey[i].cells]

    chooser = Chooser(table, header.names or ("",) * header.width, survey, request)
    text, labels, roles = chooser.choose()
    tags, weight = (saved(role, [roles[role]])[0] if role in roles else None for role in ("tags", "weight"))
    cells = list(map(distinct, labels))
    table.settle()
    shown = {
        "pair" if chooser.is_pair else "text": text,
        "label": labels,
        "weight": [roles["weight"]] if weight else [],
    }
    named = [f"{role}: {listing(map(chooser.shown, positions))}" for role, positions in shown.items() if positions]
    if fields := chooser.fields(roles):
        kinds = (f"{own.name} ({'numbers' if own.decimal_mark else 'categories'})" for own in fields)
        named.append(f"fields: {listing(kinds, 20)}")
    texts = request.inherited.text if request.inherited and chooser.lacks_texts else saved("text", text)
    return Plan(
        table,
        header,
        f"{table.name}: {'; '.join([table.form, *header.remarks, *named, *chooser.remarks])}",
        Columns(texts, saved("label", labels), tags, None, weight, chooser.is_pair, fields),
        text,
        list(map(chooser.source, labels)),
        cells,
        roles,
        guarded=_is_guarded(table, map(chooser.profile, text), bool(labels), request),
        constants=chooser.constants,
        unread=chooser.unread,
        kept=_kept(chooser, request),
    )


def _is_guarded(table: Table, texts: Iterable[Profile], labelled: bool, request: Request) -> bool:
    """Where most texts that start like a formula have no apostrophe, the others' are their own."""
    if not request.config.tidy or table.format not in ("csv", "xlsx"):
        return False
    if not labelled:
        return request.purpose == "predict"
    cells = [cell for column in texts for cell in column.cells if isinstance(cell, str)]
    return sum(unguarded(cell) != cell for cell in cells) >= sum(guarded(cell) != cell for cell in cells)


def _kept(chooser: Chooser, request: Request) -> dict[str, int]:
    positions = chooser.given("--keep", [] if request.keep == "all" else request.keep)
    return {chooser.own_name(position) or f"column_{position}": position for position in positions}


def is_table(table: Table, request: Request) -> bool:
    """Prose has commas too, so a table must be regular, and have a header or something like labels."""
    head = _Head(table)
    regular = sum(len(row.cells) == head.fields for row in head.rows)
    if head.fields < 2 or regular < _REGULAR * len(head.rows) or head.too_wide:
        return False
    if request.names_a_table or head.named_row(request) is not None:
        return True
    survey = Survey((row.cells for row in head.rows), head.fields)
    labelled = any(survey[i].like_labels for i in range(head.fields)) and regular >= _VERY_REGULAR * len(head.rows)
    tabs = table.separator == "\t"
    return {
        "classify": tabs or labelled,
        "score": tabs or labelled,
        "detect": labelled and (tabs or regular >= _ROWS_TO_RULE_OUT_PROSE),
        "predict": labelled and tabs and regular == len(head.rows),
        "language": False,
    }[request.purpose]


class _Row:
    def __init__(self, line: int, cells: Cells) -> None:
        self.line, self.as_read = line, cells
        self.cells = [clipped(cell) for cell in islice(cells, MOST_COLUMNS + 1)]
        self.filled = sum(map(bool, self.cells))
        self.width = max((i for i, cell in enumerate(self.cells, 1) if cell), default=0)


class _Head:
    """The first rows of a grid that are not empty."""

    def __init__(self, table: Table) -> None:
        self.rows = [_Row(line, cells) for line, cells in islice(table.rows(), _HEAD_ROWS)]
        self.fields = _commonest([len(row.cells) for row in self.rows])
        self.too_wide = next((row for row in self.rows if len(row.cells) > MOST_COLUMNS), None)
        self._filled = _commonest([row.filled for row in self.rows])
        self._gaps = [below.line > row.line + 1 for row, below in pairwise(self.rows)]

    def named_row(self, request: Request) -> int | None:
        """The row with the most known names. One name is enough only where nothing but titles is above it."""
        expected = set(map(plain, request.expected_names))
        known, best, most, at_top = USUAL | expected, None, 0, True
        for index, row in enumerate(self.rows[:_MOST_TITLES]):
            names = [cell for i, cell in enumerate(map(plain, row.cells)) if cell in known and not self._recurs(row, i)]
            if len(names) > max(most, 1) or (at_top and not most and names and self._heads(row, names[0], expected)):
                best, most = index, len(names)
            at_top = at_top and (self.is_title(index) or self.stands_apart(index))
        return best

    def stands_apart(self, index: int) -> bool:
        """Whether a blank line follows the row, in a file that has few."""
        return 0 <= index < len(self._gaps) and self._gaps[index] and not all(self._gaps[index : index + 3])

    def is_title(self, index: int) -> bool:
        row = self.rows[index]
        if self._filled == 1 or index + 1 == len(self.rows):
            return False
        if row.filled == 1 or (len(row.cells) < self.fields and row.filled < self._filled):
            return self._is_unique(row)
        return self.stands_apart(index) and self._is_unique(row) and self._is_unique(self.rows[index + 1])

    def _heads(self, row: _Row, name: str, expected: set[str]) -> bool:
        """Whether a row's one known name makes it a header."""
        if row.filled > 1:  # "review" beside a sentence is a label
            return name in {"text", "label", *expected} or all(len(c.split()) <= _WORDS_IN_A_NAME for c in row.cells)
        # "Reviews" above several columns is a title, but "text" heads texts that have commas in them.
        regular = sum(len(below.cells) == self.fields for below in self.rows[1:]) >= _REGULAR * (len(self.rows) - 1)
        above_columns = self._filled > 2 or (len(row.cells) == 1 and self.fields > 1 and regular)
        return name in expected | ({"text"} if above_columns else TEXT)

    def _recurs(self, row: _Row, column: int) -> bool:
        """Whether the cell stands in its column in another row. A repeat of the whole row doesn't count."""
        cell = row.cells[column : column + 1]
        return any(other.cells[column : column + 1] == cell and other.cells != row.cells for other in self.rows)

    def _is_unique(self, row: _Row) -> bool:
        return not any(self._recurs(row, i) for i, cell in enumerate(row.cells[:50]) if cell)


def _own_header(table: Table, request: Request) -> tuple[Header, Survey]:
    """Of a table that names its columns. Where rows have keys, it reads no more of them than it must."""
    assert table.names is not None
    rows = (cells for _, cells in table.rows())
    survey = Survey(islice(rows, 1), len(table.names) or _USUAL_KEYS)
    if table.keyed:
        survey.finish()
    survey.add(islice(rows, _ROWS_FOR_KEYS - 1))
    enough = request.purpose == "predict" and _names_all(table.names, request)
    if table.keyed and not enough:
        survey.finish()
    early = len(table.names)
    survey.add(rows)
    if table.keyed and not enough and (request.wants_labels or (request.keep and request.keep != "all")):
        survey.finish()
    return Header(tuple(table.names), len(table.names), range(early, len(table.names) + 1)), survey


def _names_all(names: Sequence[str], request: Request) -> bool:
    """Whether all the columns that `predict` reads are among these."""
    inherited, config = request.inherited or _TEXT_ALONE, request.config
    kept = () if request.keep == "all" else request.keep
    fields = config.fields or [own.name for own in inherited.fields]
    return {*(request.text or inherited.text), *fields, config.tags or inherited.tags, *kept} <= {*names, None}


def _grid_header(table: Table, request: Request) -> tuple[Header, Survey]:
    """A grid's header, and a survey of the rows below it."""
    head, stated = _Head(table), request.config.header
    if head.too_wide:
        raise TextnnError(
            f"{table.name}, {table.unit} {head.too_wide.line}: more cells than the {MOST_COLUMNS:,} that a "
            "table may have. If the file is plain text, set data.format=text."
        )
    if not head.rows:
        return Header(None, 0, range(1)), Survey((), 0)
    named = None if stated is False else head.named_row(request)
    untitled = next((i for i in range(min(len(head.rows), _MOST_TITLES)) if not head.is_title(i)), 0)
    index = untitled if named is None else named
    row = head.rows[index]
    survey = Survey((cells for _, cells in table.rows(after=row.line) if cells != row.as_read), head.fields)
    if named is not None or stated or (stated is None and _is_unlike(row, head.rows[index + 1 :], survey, request)):
        header = _header_at(row, head.rows[index + 1 :], head.fields)
        guess = f"{table.unit} {row.line} taken as the header (data.header=false if it is data)"
        remarks = [guess] if named is None else []
    else:
        # With no header below it, a row that lacks a cell is data, unless a blank line sets it apart.
        index = index if head.stands_apart(index - 1) else int(head.rows[0].cells[0].startswith("sep="))  # Excel's
        body, remarks = head.rows[index:], ["no header (data.header=true if there is one)"]
        survey.add(other.as_read for other in body if other.line < row.line or other.cells == row.cells)
        width = max((other.width for other in body if len(other.cells) == head.fields), default=1)
        header = Header(None, width, range(width, head.fields + 1), head.rows[index - 1].line if index else 0)
    titles = [f"a title on {table.unit} {listing(title.line for title in head.rows[:index])}"] if index else []
    return replace(header, remarks=titles + remarks), survey


def _is_unlike(row: _Row, below: list[_Row], survey: Survey, request: Request) -> bool:
    """Whether a row has a word above numbers, or a label that never recurs while the others do."""
    if sum(other.cells == row.cells for other in below) > _MOST_HEADER_COPIES * len(below):
        return False
    near = Survey((other.cells for other in below), len(row.cells))
    words = {i: plain(cell) for i, cell in enumerate(row.cells) if cell and not is_number(cell)}
    if len(below) > 1 and any(near[i].numeric or (request.config.tidy and holds_numbers(near[i])) for i in words):
        return True
    labels = [i for i in words if len(row.cells) > 1 and near[i].like_labels]
    return bool(labels) and not any(_parts([words[i]]) & _parts(list(survey[i].values)) for i in labels)


def _parts(cells: list[str]) -> set[str]:
    return {plain(part) for cell in cells for part in cell.split(",")}


def _header_at(row: _Row, body: list[_Row], usual_fields: int) -> Header:
    # A row may leave out cells at its end that most rows leave empty, and may end in separators as most do.
    usual_width = _commonest([other.width for other in body] or [row.width])
    most = max(len(row.cells), usual_fields if usual_width <= row.width else 0)
    width = max(row.width, min(usual_width, len(row.cells)))
    return Header(tuple(row.cells[:width]), width, range(min(width, usual_width), most + 1), row.line)


def _commonest(numbers: list[int]) -> int:
    """On a tie, the one that occurs last: titles come first."""
    return Counter(reversed(numbers)).most_common(1)[0][0] if numbers else 0
