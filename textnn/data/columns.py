"""Which columns hold the text and the labels: as the config says, as in training, or by name and content."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from textnn.data.header import Header
from textnn.data.names import LABEL, TEXT, plain, words
from textnn.data.profile import Profile, profile_columns
from textnn.data.rows import Request
from textnn.data.table import Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing


@dataclass(frozen=True)
class Choice:
    """Columns by position."""

    text: tuple[int, ...]
    label: tuple[int, ...]
    tags: int | None = None
    group: int | None = None
    split: int | None = None
    carried: tuple[int, ...] = ()


def choose_columns(table: Table, header: Header, request: Request) -> Choice:
    finder = _Finder(table, header, request)
    choice = finder.fixed() if table.fixed else finder.choose()
    choice = replace(choice, carried=finder.carried())
    if request.purpose == "classify" and not choice.label:
        if table.fixed:
            raise TextnnError(
                f"{table.name} has no labels: it reads as {table.form}. Give a table, fastText lines, or a "
                "file or folder for each label. If it is a table, set data.format or data.separator."
            )
        raise TextnnError(
            f"{table.name}: no column looks like a label. Set data.label to one of: {finder.every_column}."
        )
    needed = (request.inherited and request.inherited.label) or request.config.label
    if request.wants_labels and needed and len(choice.label) != len(needed):
        raise TextnnError(
            f"{table.name} has {counted(len(choice.label), 'label column')}, and needs {len(needed)} "
            f"({listing(needed)}). Give it as many, or name them with data.label."
        )
    return choice


def column_name(header: Header, position: int) -> str:
    """For a message."""
    return (header.names and header.names[position]) or f"column {position}"


class _Finder:
    def __init__(self, table: Table, header: Header, request: Request) -> None:
        self._table, self._header, self._request = table, header, request
        self._names = header.names or ("",) * header.width
        self._taken: set[int] = set()
        self._doubts: list[str] = []

    @property
    def every_column(self) -> str:
        if self._header.names is None:
            return f"{listing(range(self._header.width))} (data.header=true if the first row names them)"
        return listing((name or i for i, name in enumerate(self._names)), 20)

    def fixed(self) -> Choice:
        config = self._request.config
        asked = {"data.tags": config.tags if self._request.purpose != "language" else None}
        if self._request.wants_splits:
            asked |= {"data.split.group": config.split.group, "data.split.column": config.split.column}
        for key, column in asked.items():
            if column is not None:
                raise TextnnError(
                    f"{self._table.name} has no columns: it reads as {self._table.form}. Remove {key}, or give a table."
                )
        return Choice((0,), (1,) if self._request.wants_labels and self._header.width > 1 else ())

    def choose(self) -> Choice:
        request = self._request
        config = self._request.config
        inherited = self._request.inherited
        text = self._given("data.text", config.text)
        label = self._given("data.label", config.label) if request.wants_labels else ()
        tags = self._given("data.tags", [config.tags]) if request.purpose != "language" else ()
        if overlap := set(text) & set(label):
            name = column_name(self._header, overlap.pop())
            raise TextnnError(f"{self._table.name}: data.text and data.label both name {name}. Change one.")
        split = self._given("data.split.column", [config.split.column]) if request.wants_splits else ()
        group = self._given("data.split.group", [config.split.group]) if request.wants_splits else ()
        if inherited:
            text = text or self._inherited(inherited.text)
            label = label or self._inherited(inherited.label)
            tags = tags or self._inherited([inherited.tags] if inherited.tags else [])
        text = text or self._called("text")
        label = label or self._called("label") or self._called("labels")
        text = text or self._find_text()
        if request.wants_labels:
            label = label or self._find_label()
        if self._doubts:
            raise TextnnError(f"{self._table.name}: {' '.join(self._doubts)}")
        tags_at, group_at, split_at = (next(iter(found), None) for found in (tags, group, split))
        return Choice(text, label if request.wants_labels else (), tags_at, group_at, split_at)

    def carried(self) -> tuple[int, ...]:
        keep = self._request.keep
        return tuple(range(self._header.width)) if keep == "all" else self._given("--keep", keep)

    def _take(self, positions: Sequence[int]) -> tuple[int, ...]:
        self._taken.update(positions)
        return tuple(positions)

    def _matches(self, name: str) -> list[int]:
        exact = [i for i, own in enumerate(self._names) if own == name]
        return exact or [i for i, own in enumerate(self._names) if plain(own) == plain(name)]

    def _given(self, key: str, columns: Sequence[str | int | None]) -> tuple[int, ...]:
        positions = [self._position(key, column) for column in columns if column is not None]
        if len(set(positions)) < len(positions):
            raise TextnnError(f"{self._table.name}: {key} names a column twice. Name each once.")
        return self._take(positions)

    def _position(self, key: str, column: str | int) -> int:
        matches = self._matches(column) if isinstance(column, str) else []
        if len(matches) > 1:
            raise TextnnError(
                f"{self._table.name}: {len(matches)} columns are called {column}. "
                f"Set {key} to a position: {listing(matches)}."
            )
        if matches:
            return matches[0]
        if str(column).isdecimal() and int(column) < self._header.width:
            return int(column)
        several = key in ("data.text", "data.label") and all(map(self._matches, str(column).split(",")))
        close = [f"the list [{column}]"] if several else get_close_matches(str(column), self._names, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Set it to one of: {self.every_column}."
        raise TextnnError(f"{self._table.name} has no column {column}, which {key} names. {advice}")

    def _inherited(self, names: Sequence[str]) -> tuple[int, ...]:
        found = [[i for i in self._matches(name) if i not in self._taken] for name in names]
        return self._take([each[0] for each in found]) if all(len(each) == 1 for each in found) else ()

    def _called(self, name: str) -> tuple[int, ...]:
        found = [i for i, own in enumerate(self._names) if plain(own) == name and i not in self._taken]
        return self._take(found) if len(found) == 1 else ()

    @cached_property
    def _profiles(self) -> list[Profile]:
        rows = (cells for _, cells in self._table.rows(after=self._header.line))
        return profile_columns(rows, self._header.width)

    def _free(self) -> list[Profile]:
        return [column for column in self._profiles if column.position not in self._taken]

    def _usual(self, columns: list[Profile], names: frozenset[str]) -> list[Profile]:
        """Those that have one of the names, or else whose name ends in one, as `review_text` does."""
        whole = [column for column in columns if plain(self._names[column.position]) in names]
        return whole or [column for column in columns if words(self._names[column.position])[-1] in names]

    def _find_text(self) -> tuple[int, ...]:
        free = [i for i in range(self._header.width) if i not in self._taken]
        if not free:
            raise TextnnError(f"{self._table.name} has no column left for the text. Add one, or set data.text.")
        if len(free) == 1:
            return self._take(free)
        columns = self._free()
        columns = [column for column in columns if not column.nearly_empty] or columns
        named_as_labels = {column.position for column in self._usual(columns, LABEL)}
        columns = [column for column in columns if column.position not in named_as_labels] or columns
        columns = [column for column in columns if not column.numeric] or columns
        longest = max(column.length for column in columns)
        usual = [c for c in self._usual(columns, TEXT) if not c.like_labels or c.length == longest]
        columns = usual or [c for c in columns if not c.like_labels or c.length == longest]
        columns = [column for column in columns if column.wordy] or columns
        longest = max(column.length for column in columns)
        columns = [column for column in columns if 1.5 * column.length >= longest]
        return self._settle("text", columns, "or to a list of them to join")

    def _find_label(self) -> tuple[int, ...]:
        free = [i for i in range(self._header.width) if i not in self._taken]
        if len(free) == 1 and plain(self._names[free[0]]) in LABEL:
            return self._take(free)
        if not free:
            return ()
        columns = self._usual([column for column in self._free() if not column.nearly_empty], LABEL)
        if not columns:
            columns = [c for c in self._free() if c.short and plain(self._names[c.position]) != "split"]
            repeating = [column for column in columns if column.like_labels]
            varied = [column for column in repeating if len(column.values) > 1]
            columns = varied or repeating or self._too_few_to_repeat(columns)
        return self._settle("label", columns, "or to a list of them for a head each")

    def _too_few_to_repeat(self, columns: list[Profile]) -> list[Profile]:
        """In a few rows no label need recur: the one other column is the label, unless it is an id."""
        if len(columns) != 1 or columns[0].rows >= 50 or words(self._names[columns[0].position])[-1] == "id":
            return []
        unlike_ids = not any(character.isdigit() for value in columns[0].values for character in value)
        return columns if self._request.purpose == "classify" or unlike_ids else []

    def _settle(self, role: str, columns: list[Profile], several: str) -> tuple[int, ...]:
        positions = [column.position for column in columns]
        if len(positions) > 1:
            names = [self._names[i] if self._names.count(self._names[i]) == 1 else "" for i in positions]
            candidates = listing((name or i for name, i in zip(names, positions, strict=True)), 20)
            self._doubts.append(
                f"{'The' if self._doubts else 'the'} {role} could be any of the columns {candidates}. "
                f"Set data.{role} to one, {several}."
            )
        return self._take(positions)
