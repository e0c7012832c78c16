"""Which columns hold the text and the labels: as the config says, as in training, or by name and content."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from textnn.data.labels import known_share
from textnn.data.names import ANNOTATIONS, IDS, LABEL, MEASURES, TEXT, plain, words
from textnn.data.rows import Columns, DoubtfulColumns, DoubtfulLabels, NoLabels, Request
from textnn.data.survey import Profile, Survey
from textnn.data.table import MOST_COLUMNS, Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import listing

_CLEARLY_LONGER = 1.5
_MOSTLY = 0.5
_ROWS_FOR_LABELS_TO_REPEAT = 50


class Chooser:
    """Hands out a table's columns by position, each for one role. Where two would do, it asks."""

    def __init__(self, table: Table, names: Sequence[str], survey: Survey, request: Request) -> None:
        self._table, self._survey, self._request = table, survey, request
        self._inherited = request.inherited or Columns((), ())
        self._free = set(range(len(names)))
        self._doubts: list[str] = []
        self._listed = listing((name or i for i, name in enumerate(names)), 20)
        self._listed += "" if any(names) else " (data.header=true if the first row names them)"
        self.names = list(names)
        self.groups: dict[int, dict[str, int]] = {}
        """The columns `NAME.LABEL` hold one object between them, which gets a position past the last column."""

    def choose(self) -> tuple[list[int], list[int], dict[str, int]]:
        """The text, the labels, and those of "tags", "group", "split" and "weight" that are read."""
        request, config, inherited = self._request, self._request.config, self._inherited
        for wanted in (config.label or [*inherited.label, "label", "labels"]) if request.wants_labels else ():
            self._group(str(wanted))
        text = self._given("data.text", config.text)
        labels = self._given("data.label", config.label if request.wants_labels else ())
        if both := set(text) & set(labels):
            raise self._error(f"data.text and data.label both name {self.shown(min(both))}. Change one.")
        roles = {role: self._given(key, [column])[0] for role, (key, column) in request.roles.items()}
        text = text or self._called(inherited.text)
        for role, name in (("tags", inherited.tags), ("weight", request.weight)):
            if role not in roles and name is not None and (found := self._called([name])):
                roles[role] = found[0]
        named = labels or self._called(inherited.label) or self._called(["label"]) or self._called(["labels"])
        expected = () if request.adapting else inherited.text
        text = text or self._in_place_of(expected, self._called(["text"]) or self._find_text())
        failure = DoubtfulColumns if self._doubts else DoubtfulLabels
        if request.wants_labels and not labels:
            labels = self._known_labels(named) if self._goes_by_values(named) else named or self._find_labels()
        if self._doubts:
            raise failure(f"{self._table.name}: {' '.join(self._doubts)}")
        if request.purpose in ("classify", "score") and not labels:
            raise NoLabels(
                f"{self._table.name}: no column looks like a label. Set data.label to one of: {self._listed}."
            )
        return text, labels, roles

    def carried(self) -> list[int]:
        if self._request.keep != "all":
            return self._given("--keep", self._request.keep)
        if len(self.names) > MOST_COLUMNS:
            raise self._error(f"there are over {MOST_COLUMNS:,} keys. Name the ones to keep with --keep.")
        return list(range(len(self.names) - self._table.inner))

    def own_name(self, position: int) -> str:
        return self.names[position] if self.names.count(self.names[position]) == 1 else ""

    def shown(self, position: int) -> str:
        return f"{self.names[position]}.*" if position in self.groups else self.names[position] or f"column {position}"

    def _error(self, message: str) -> TextnnError:
        return TextnnError(f"{self._table.name}: {message}")

    def _take(self, positions: list[int]) -> list[int]:
        self._free.difference_update(positions)
        return positions

    def _matches(self, column: str | int) -> list[int]:
        exact = [i for i, name in enumerate(self.names) if column in (name, i)]
        similar = exact or [i for i, name in enumerate(self.names) if plain(name) == plain(str(column))]
        return similar or [i for i in range(len(self.names)) if column == str(i)]

    def _given(self, key: str, columns: Sequence[str | int]) -> list[int]:
        positions = [self._position(key, column) for column in columns]
        if len(set(positions)) < len(positions):
            raise self._error(f"{key} names a column twice. Name each once.")
        return self._take(positions)

    def _position(self, key: str, column: str | int) -> int:
        if len(matches := self._matches(column)) > 1:
            raise self._error(
                f"{len(matches)} columns are called {column}. Set {key} to a position: {listing(matches)}."
            )
        if matches:
            return matches[0]
        several = key in ("data.text", "data.label") and all(map(self._matches, str(column).split(",")))
        close = [f"the list [{column}]"] if several else get_close_matches(str(column), self.names, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Set it to one of: {self._listed}."
        raise TextnnError(f"{self._table.name} has no column {column}, which {key} names. {advice}")

    def _called(self, names: Sequence[str | int]) -> list[int]:
        """Nothing, unless each name is that of one free column."""
        matches = [[i for i in self._matches(name) if i in self._free] for name in names]
        return self._take([each[0] for each in matches]) if all(len(each) == 1 for each in matches) else []

    def _group(self, name: str) -> None:
        """A column `NAME` comes first, unless it is empty or is a probability too. Unasked, only numbers do."""
        prefix, whole = f"{name.lower()}.", self._matches(name)
        members = {other[len(prefix) :]: i for i, other in enumerate(self.names) if other.lower().startswith(prefix)}
        profiles = [self._survey[i] for i in members.values()]
        numbers = all(p.shares for p in profiles) and (len(profiles) > 1 or any(p.fractional for p in profiles))
        filled = [self._survey[i] for i in whole if members and self._survey[i].values]
        plain_labels = [column.position for column in filled if not column.like_probabilities]
        if numbers and self._table.objects and plain_labels:  # in JSON, some rows hold a name and the others an object
            members[""] = plain_labels.pop()
        if (numbers or (members and self._request.config.label)) and not plain_labels:
            self.names = ["" if i in whole else other for i, other in enumerate(self.names)] + [name]
            self.groups[len(self.names) - 1] = members
            self._free = self._free - {*whole, *members.values()} | {len(self.names) - 1}

    def _candidates(self) -> list[Profile]:
        """The fields of a struct count only if they have usual names."""
        outer = len(self.names) - len(self.groups) - self._table.inner
        free = sorted(self._free - self.groups.keys())
        return [self._survey[i] for i in free if i < outer or words(self.names[i])[-1] in TEXT | LABEL]

    def _usual(self, columns: list[Profile], names: frozenset[str]) -> list[Profile]:
        """Those that have one of the names, or else whose name ends in one, as `review_text` does."""
        whole = [column for column in columns if plain(self.names[column.position]) in names]
        return whole or [column for column in columns if words(self.names[column.position])[-1] in names]

    def _find_text(self) -> list[int]:
        if len(self._free) == 1 and not self.groups:
            return self._take(list(self._free))
        if not (columns := self._candidates()):
            raise TextnnError(f"{self._table.name} has no column left for the text. Add one, or set data.text.")
        columns = _preferring(columns, lambda column: not (column.nearly_empty or column.holds_objects))
        named_as_labels = {column.position for column in self._usual(columns, LABEL)}
        columns = _preferring(columns, lambda column: column.position not in named_as_labels)
        columns = _preferring(columns, lambda column: not column.numeric)
        longest = max(column.length for column in columns)
        columns = [column for column in columns if not column.like_labels or column.length == longest]
        columns = _preferring(self._usual(columns, TEXT) or columns, lambda column: column.wordy)
        columns = _preferring(columns, lambda column: not column.lists_labels)
        longest = max(column.length for column in columns)
        columns = [column for column in columns if _CLEARLY_LONGER * column.length >= longest]
        return self._settle("text", columns, "or to a list of them to join")

    def _in_place_of(self, expected: Sequence[str], text: list[int]) -> list[int]:
        """Check a text column that was not asked for. In a new file, ids and dates are no stand-in for the old one."""
        name = self.shown(text[0])
        if self._doubts or (
            len(self.names) == 1 and not self._table.objects and not self.names[0] and len(expected) < 2
        ):
            return text
        column = None if plain(name) == "text" else self._survey[text[0]]
        ids = column and (column.like_ids or words(name)[-1] in IDS)
        problem = f"{self._table.name} has no column of words"
        if expected:
            joins, lacks = ("joins the columns", "some") if len(expected) > 1 else ("is the column", "it")
            problem = f"the text in training {joins} {listing(expected)}, and {self._table.name} lacks {lacks}"
        if (ids and expected and any(self.names)) or (column and column.holds_objects):
            raise TextnnError(f"{problem}. No other column looks like text. Set data.text to one of: {self._listed}.")
        if ids or (expected and (any(self.names) or len(expected) > 1)):
            self._table.warnings.append(f"{problem}, so only {name} is read. If that is wrong, set data.text.")
        return text

    def _goes_by_values(self, named: list[int]) -> bool:
        """Whether the labels must be ones that the model knows. A held-out file's may be new, under the old name."""
        request = self._request
        if not request.known or request.adapting or request.config.label_type == "number":
            return False
        return request.purpose == "score" or (request.config.tidy and not named)

    def _known_labels(self, named: list[int]) -> list[int]:
        """For each head, the column that holds its labels: the one of its name, or else the only one."""
        self._free.update(named)
        heads = zip(self._inherited.label, self._request.known, strict=False)
        if len(self._inherited.label) == 1:
            return self._holding(self._request.known[0], named)
        return [position for name, known in heads for position in self._holding(known, self._matches(name))]

    def _holding(self, known: Sequence[str], named: list[int]) -> list[int]:
        def share(column: Profile) -> float:
            return known_share(column.cells, self._request.config, self._inherited.label_separator, known)

        if named and (not self._survey[named[0]].values or share(self._survey[named[0]])):
            return self._take(named)
        columns = [column for column in self._candidates() if share(column) > _MOSTLY]
        if not columns and not self._doubts:
            raise NoLabels(
                f"{self._table.name}: no column holds the model's labels ({listing(known, 4)}). "
                f"Set data.label to one of: {self._listed}."
            )
        usual = [column for column in columns if plain(self.names[column.position]) in LABEL]
        return self._settle("label", usual or columns, "or to a list of them for a head each")

    def _find_labels(self) -> list[int]:
        free = [column for column in self._candidates() if plain(self.names[column.position]) != "split"]
        lone = len(free) == 1 and plain(self.names[free[0].position]) in LABEL
        columns = self._usual([column for column in free if lone or not column.nearly_empty], LABEL)
        if not columns and (nested := self._usual([column for column in free if column.holds_objects], ANNOTATIONS)):
            raise self._error(
                f"{self.shown(nested[0].position)} holds objects, which are not labels. Export a column of plain "
                "labels, set data.label to another column, or pass --task lm."
            )
        return self._settle("label", columns or self._unnamed_labels(free), "or to a list of them for a head each")

    def _unnamed_labels(self, free: list[Profile]) -> list[Profile]:
        """Short values that repeat; else lists of such; else real values; else, in a few rows, the one other column."""
        short = [column for column in free if column.short]
        repeating = _preferring([column for column in short if column.like_labels], lambda c: len(c.values) > 1)
        no_ids = [column for column in short if words(self.names[column.position])[-1] != "id"]
        named = [column for column in short if plain(self.names[column.position]) in MEASURES]
        if self._request.config.label_type == "number":
            numbers = [column for column in named or no_ids if column.numeric or column.fractional]
            return _preferring(numbers, lambda column: column.fractional or column.like_labels)
        candidates = repeating or [column for column in free if column.lists_labels]
        candidates = candidates or [column for column in (no_ids if len(free) == 1 else named) if column.fractional]
        if candidates or len(short) != 1 or short[0].rows >= _ROWS_FOR_LABELS_TO_REPEAT:
            return candidates
        digits = any(character.isdigit() for value in short[0].values for character in value)
        return no_ids if self._request.purpose == "classify" or not digits else []

    def _settle(self, role: str, columns: list[Profile], several: str) -> list[int]:
        if len(columns) > 1:
            candidates = listing((self.own_name(column.position) or column.position for column in columns), 20)
            self._doubts.append(
                f"{'The' if self._doubts else 'the'} {role} could be any of the columns {candidates}. "
                f"Set data.{role} to one, {several}."
            )
        return self._take([column.position for column in columns])


def _preferring(columns: list[Profile], test: Callable[[Profile], bool]) -> list[Profile]:
    return list(filter(test, columns)) or columns
