"""Which columns hold the text and the labels: as the config says, as in training, or by name and content."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from textnn.data.names import ANNOTATIONS, IDS, LABEL, MEASURES, TEXT, plain, words
from textnn.data.rows import Columns, NoLabels, Request
from textnn.data.survey import Profile, Survey
from textnn.data.table import MOST_COLUMNS, Cells, Entries, Frozen, Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing

_CLEARLY_LONGER = 1.5
_ROWS_FOR_LABELS_TO_REPEAT = 50


@dataclass(frozen=True)
class LabelColumn:
    """One column, or the columns `NAME.LABEL`, which together hold an object."""

    name: str
    position: int
    members: dict[str, int] = field(default_factory=dict)

    def cell(self, cells: Cells) -> Any:
        return {key: cells[i] for key, i in self.members.items()} if self.members else cells[self.position]

    def surveyed(self, survey: Survey) -> Iterable[Frozen]:
        if self.members:
            return [Entries([(key, cell)]) for key, i in self.members.items() for cell in survey[i].cells]
        return survey[self.position].cells


@dataclass(frozen=True)
class Choice:
    """Columns by position."""

    columns: Columns
    text: tuple[int, ...]
    labels: tuple[LabelColumn, ...] = ()
    label_cells: Sequence[Iterable[Frozen]] = ()
    """The distinct ones, for each label column."""
    roles: dict[str, int] = field(default_factory=dict)
    """Those of "tags", "group", "split" and "weight" that are read."""
    carried: tuple[int, ...] = ()
    description: Sequence[str] = ()

    @property
    def read(self) -> list[int]:
        """The columns that a row can't do without."""
        return [*self.text, *(column.position for column in self.labels), *self.roles.values()]


def choose_columns(table: Table, names: Sequence[str] | None, width: int, survey: Survey, request: Request) -> Choice:
    finder = _Finder(table, names, width, survey, request)
    choice = finder.fixed() if table.fixed else finder.choose()
    if request.purpose == "classify" and not choice.labels:
        if table.fixed:
            raise NoLabels(
                f"{table.name} has no labels: it reads as {table.form}. Give a table, fastText lines, or a "
                "file or folder for each label. If it is a table, set data.format or data.separator."
            )
        raise NoLabels(f"{table.name}: no column looks like a label. Set data.label to one of: {finder.listed}.")
    needed = (request.inherited and request.inherited.label) or request.config.label
    if request.wants_labels and needed and len(choice.labels) != len(needed):
        raise TextnnError(
            f"{table.name} has {counted(len(choice.labels), 'label column')}, and needs {len(needed)} "
            f"({listing(needed)}). Give it as many, or name them with data.label."
        )
    return choice


class _Finder:
    def __init__(self, table: Table, names: Sequence[str] | None, width: int, survey: Survey, request: Request) -> None:
        self._table, self._survey, self._request = table, survey, request
        self._names = names or ("",) * width
        self._taken: set[int] = set()
        self._doubts: list[str] = []
        self.listed = listing((name or i for i, name in enumerate(self._names)), 20)
        self.listed += "" if names else " (data.header=true if the first row names them)"

    def fixed(self) -> Choice:
        for key in self._request.roles:
            raise TextnnError(
                f"{self._table.name} has no columns: it reads as {self._table.form}. Remove {key}, or give a table."
            )
        labels = (LabelColumn("label", 1),) if self._request.wants_labels and len(self._names) > 1 else ()
        return Choice(Columns(("text",), ("label",) * len(labels)), (0,), labels, [()], carried=self._carried())

    def choose(self) -> Choice:
        request, inherited = self._request, self._request.inherited or Columns((), ())
        text = self._given("data.text", request.config.text)
        labels = self._given_labels(text) if request.wants_labels else []
        roles = {key.split(".")[-1]: self._given(key, [column])[0] for key, column in request.roles.items()}
        roles = {"split" if role == "column" else role: position for role, position in roles.items()}
        if "weight" not in roles and request.wants_labels and request.config.weight is not None:
            roles |= self._held_out_weight(request.config.weight)
        text = text or self._called(inherited.text)
        labels = labels or self._labels_called(inherited.label)
        if "tags" not in roles and inherited.tags and (tags := self._called([inherited.tags])):
            roles["tags"] = tags[0]
        labels = labels or self._labels_called(["label"]) or self._labels_called(["labels"])
        text = text or self._instead_of(inherited.text, self._called(["text"]) or self._find_text())
        labels = (labels or self._find_labels()) if request.wants_labels else []
        if self._doubts:
            raise TextnnError(f"{self._table.name}: {' '.join(self._doubts)}")
        return self._choice(text, labels, roles)

    def _choice(self, text: tuple[int, ...], labels: list[LabelColumn], roles: dict[str, int]) -> Choice:
        def saved(role: str, names: Iterable[str]) -> tuple[str, ...]:
            """A column without a name of its own is called after its role."""
            return tuple(name or (f"{role}_{n}" if n > 1 else role) for n, name in enumerate(names, 1))

        tags = self._own_name(roles["tags"]) or "tags" if "tags" in roles else None
        columns = Columns(saved("text", map(self._own_name, text)), saved("label", (c.name for c in labels)), tags)
        shown = {
            "text": [self._shown(i) for i in text],
            "label": [f"{c.name}.*" if c.members else self._shown(c.position) for c in labels],
        }
        description = [f"{role}: {listing(names)}" for role, names in shown.items() if names]
        cells = [column.surveyed(self._survey) for column in labels]
        return Choice(columns, text, tuple(labels), cells, roles, self._carried(), description)

    def _held_out_weight(self, column: str | int) -> dict[str, int]:
        if (
            found := self._called([column])
            if isinstance(column, str)
            else self._take(range(len(self._names))[column:][:1])
        ):
            return {"weight": found[0]}
        self._table.warnings.append(f"{self._table.name} has no column {column} (data.weight), so its rows count alike")
        return {}

    def _carried(self) -> tuple[int, ...]:
        if self._request.keep != "all":
            return self._given("--keep", self._request.keep)
        if len(self._names) > MOST_COLUMNS:
            raise TextnnError(f"{self._table.name} has over {MOST_COLUMNS:,} keys. Name the ones to keep with --keep.")
        return tuple(range(len(self._names) - self._table.inner))

    def _own_name(self, position: int) -> str:
        return self._names[position] if self._names.count(self._names[position]) == 1 else ""

    def _shown(self, position: int) -> str:
        return self._names[position] or f"column {position}"

    def _take(self, positions: Iterable[int]) -> tuple[int, ...]:
        self._taken.update(taken := tuple(positions))
        return taken

    # By name

    def _matches(self, name: str) -> list[int]:
        exact = [i for i, own in enumerate(self._names) if own == name]
        return exact or [i for i, own in enumerate(self._names) if plain(own) == plain(name)]

    def _given(self, key: str, columns: Sequence[str | int]) -> tuple[int, ...]:
        positions = [self._position(key, column) for column in columns]
        if len(set(positions)) < len(positions):
            raise TextnnError(f"{self._table.name}: {key} names a column twice. Name each once.")
        return self._take(positions)

    def _given_labels(self, text: tuple[int, ...]) -> list[LabelColumn]:
        groups = {name: self._group(str(name)) for name in self._request.config.label}
        names = [name for name in self._request.config.label if not groups[name]]
        positions = dict(zip(names, self._given("data.label", names), strict=True))
        for position in set(text) & set(positions.values()):
            raise TextnnError(
                f"{self._table.name}: data.text and data.label both name {self._shown(position)}. Change one."
            )
        return [group or self._label_at(positions[name]) for name, group in groups.items()]

    def _position(self, key: str, column: str | int) -> int:
        matches = self._matches(column) if isinstance(column, str) else []
        if len(matches) > 1:
            raise TextnnError(
                f"{self._table.name}: {len(matches)} columns are called {column}. "
                f"Set {key} to a position: {listing(matches)}."
            )
        if matches:
            return matches[0]
        if str(column).isdecimal() and int(column) < len(self._names):
            return int(column)
        several = key in ("data.text", "data.label") and all(map(self._matches, str(column).split(",")))
        close = [f"the list [{column}]"] if several else get_close_matches(str(column), self._names, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Set it to one of: {self.listed}."
        raise TextnnError(f"{self._table.name} has no column {column}, which {key} names. {advice}")

    def _called(self, names: Sequence[str]) -> tuple[int, ...]:
        """Nothing, unless each name is that of one free column."""
        found = [[i for i in self._matches(name) if i not in self._taken] for name in names]
        return self._take(each[0] for each in found) if all(len(each) == 1 for each in found) else ()

    def _labels_called(self, names: Sequence[str]) -> list[LabelColumn]:
        groups = {name: self._group(name) if self._request.wants_labels else None for name in names}
        single = [name for name in names if not groups[name]]
        positions = dict(zip(single, self._called(single), strict=False))
        return [groups[name] or self._label_at(positions[name]) for name in names] if positions or not single else []

    def _label_at(self, position: int) -> LabelColumn:
        return LabelColumn(self._own_name(position), position)

    def _group(self, name: str) -> LabelColumn | None:
        """The columns `NAME.LABEL`. A column `NAME` comes first, unless it is empty or is a probability too."""
        prefix, whole = f"{name.lower()}.", self._matches(name)
        members = {own[len(prefix) :]: i for i, own in enumerate(self._names) if own.lower().startswith(prefix)}
        if not members or any(self._survey[i].values and not self._survey[i].fractional for i in whole):
            return None
        return LabelColumn(name, max(self._take([*whole, *members.values()])), members)

    # By content

    def _free(self) -> list[Profile]:
        """The fields of a struct count only if they have usual names."""
        inner = range(len(self._names) - self._table.inner, len(self._names))
        free = [i for i in range(len(self._names)) if i not in self._taken]
        return [self._survey[i] for i in free if i not in inner or words(self._names[i])[-1] in TEXT | LABEL]

    def _usual(self, columns: list[Profile], names: frozenset[str]) -> list[Profile]:
        """Those that have one of the names, or else whose name ends in one, as `review_text` does."""
        whole = [column for column in columns if plain(self._names[column.position]) in names]
        return whole or [column for column in columns if words(self._names[column.position])[-1] in names]

    def _find_text(self) -> tuple[int, ...]:
        free = [i for i in range(len(self._names)) if i not in self._taken]
        if not free:
            raise TextnnError(f"{self._table.name} has no column left for the text. Add one, or set data.text.")
        if len(free) == 1 or not (columns := self._free()):
            return self._take(free[:1])
        columns = _preferring(columns, lambda column: not column.nearly_empty and not column.holds_objects)
        named_as_labels = {column.position for column in self._usual(columns, LABEL)}
        columns = _preferring(columns, lambda column: column.position not in named_as_labels)
        columns = _preferring(columns, lambda column: not column.numeric)
        longest = max(column.length for column in columns)
        columns = [column for column in columns if not column.like_labels or column.length == longest]
        columns = _preferring(self._usual(columns, TEXT) or columns, lambda column: column.wordy)
        longest = max(column.length for column in columns)
        columns = [column for column in columns if _CLEARLY_LONGER * column.length >= longest]
        return self._settle("text", columns, "or to a list of them to join")

    def _instead_of(self, expected: Sequence[str], text: tuple[int, ...]) -> tuple[int, ...]:
        """Say so when a new file lacks the text columns of training. Ids and dates are no stand-in."""
        name = self._shown(text[0])
        if not expected or self._doubts or not (any(self._names) or len(self._names) > 1 or len(expected) > 1):
            return text
        lacking = (
            f"{self._table.name} lacks {'some of ' * (len(expected) > 1)}the text of training, {listing(expected)}"
        )
        if plain(name) != "text" and (words(name)[-1] in IDS or self._survey[text[0]].like_ids):
            raise TextnnError(
                f"{lacking}, and no other column looks like text. Set data.text to one of: {self.listed}."
            )
        if any(self._names) or len(expected) > 1:
            self._table.warnings.append(f"{lacking}, so only {name} is read. If that is wrong, set data.text.")
        return text

    def _find_labels(self) -> list[LabelColumn]:
        free = self._free()
        if len(free) == 1 and plain(self._names[free[0].position]) in LABEL:
            return [self._label_at(*self._take([free[0].position]))]
        columns = self._usual([column for column in free if not column.nearly_empty], LABEL)
        for annotations in () if columns else self._usual([c for c in free if c.holds_objects], ANNOTATIONS):
            raise TextnnError(
                f"{self._table.name}: {self._shown(annotations.position)} holds objects, which are not labels. Export "
                "a column of plain labels, set data.label to another column, or pass --task lm."
            )
        columns = columns or self._unnamed_labels([c for c in free if plain(self._names[c.position]) != "split"])
        return [self._label_at(i) for i in self._settle("label", columns, "or to a list of them for a head each")]

    def _unnamed_labels(self, free: list[Profile]) -> list[Profile]:
        """Short values that repeat; else real values; else, in a few rows, the one other column."""
        short = [column for column in free if column.short]
        repeating = _preferring([column for column in short if column.like_labels], lambda c: len(c.values) > 1)
        short = [column for column in short if words(self._names[column.position])[-1] != "id"]
        named = [column for column in short if plain(self._names[column.position]) in MEASURES]
        if self._request.config.label_type == "number":
            numbers = [column for column in named or short if column.numeric or column.fractional]
            return _preferring(numbers, lambda column: column.fractional or column.like_labels)
        if found := repeating or [column for column in (short if len(free) == 1 else named) if column.fractional]:
            return found
        if len(short) != 1 or short[0].rows >= _ROWS_FOR_LABELS_TO_REPEAT or sum(c.short for c in free) > 1:
            return []
        digits = any(character.isdigit() for value in short[0].values for character in value)
        return short if self._request.purpose == "classify" or not digits else []

    def _settle(self, role: str, columns: list[Profile], several: str) -> tuple[int, ...]:
        positions = self._take(column.position for column in columns)
        if len(positions) > 1:
            candidates = listing((self._own_name(i) or i for i in positions), 20)
            self._doubts.append(
                f"{'The' if self._doubts else 'the'} {role} could be any of the columns {candidates}. "
                f"Set data.{role} to one, {several}."
            )
        return positions


def _preferring(columns: list[Profile], test: Callable[[Profile], bool]) -> list[Profile]:
    return list(filter(test, columns)) or columns
