"""Which columns hold the text and the labels: as the config says, as in training, or by name and content."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from textnn.data.candidates import label_candidates, likely_pair, subject_and_body, text_candidates, usual
from textnn.data.formulas import unguarded
from textnn.data.labels import LabelSource, known_share
from textnn.data.measures import holds_measurements, is_measure, unlike_classes
from textnn.data.names import ANNOTATIONS, IDS, LABEL, SUBJECTS, TEXT, VERDICTS, plain, words
from textnn.data.rows import Columns, DoubtfulColumns, DoubtfulLabels, NoLabels, Request
from textnn.data.survey import Profile, Survey
from textnn.data.table import Table
from textnn.runtime.amounts import decimal_mark
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import Field, field_role, text_role
from textnn.runtime.progress import counted, listing

_MOSTLY = 0.5


class Chooser:
    """Hands out a table's columns by position, each for one role. Where two would do, it asks."""

    def __init__(self, table: Table, names: Sequence[str], survey: Survey, request: Request) -> None:
        self._table, self._survey, self._request = table, survey, request
        self._inherited = request.inherited or Columns((), ())
        self._doubts: list[str] = []
        self.remarks: list[str] = []
        self.is_pair = bool(request.config.pair) or self._inherited.is_pair
        self.lacks_texts = False
        self._inner = range(len(names) - table.inner, len(names))
        keys = [key for key in table.partition if key not in names]
        self.constants = {position: table.partition[key] for position, key in enumerate(keys, len(names))}
        """The columns that folders named `key=value` give, by their positions after the table's own."""
        self.names = [*map(unguarded, names), *keys]
        self._free = set(range(len(self.names)))
        self._listed = listing((name or i for i, name in enumerate(self.names)), 20)
        self._listed += "" if any(names) else " (data.header=true if the first row names them)"
        self._profiles: dict[int, Profile] = {}
        self._spread: dict[int, LabelSource] = {}
        """The label columns whose cell is spread over several of the table's."""

    def choose(self) -> tuple[list[int], list[int], dict[str, int]]:
        """The text, the labels, and the other roles that are read."""
        request, config, inherited = self._request, self._request.config, self._inherited
        if request.wants_labels:
            for wanted in config.label or [*inherited.label, "label", "labels"]:
                self._fold(str(wanted))
                self._group(str(wanted))
        if self.is_pair and request.text and len(request.text) != 2:
            raise self._error("the model compares a pair of texts. Name their two columns with data.pair.")
        text = self.given("data.pair" if config.pair else "data.text", request.text)
        labels = self.given("data.label", config.label if request.wants_labels else ())
        roles = self._fields()
        named_twice = [at for at, count in Counter([*text, *labels, *roles.values()]).items() if count > 1]
        if named_twice:
            keys = {"data.text": text, "data.label": labels, "data.fields": list(roles.values())}
            both = " and ".join(key for key, positions in keys.items() if named_twice[0] in positions)
            raise self._error(f"{both} both name {self.shown(named_twice[0])}. Change one.")
        for role, (key, column) in request.roles.items():
            roles[role] = self._position(key, column) if role in request.extra else self.given(key, [column])[0]
        text = text or self._inherited_text(roles)
        for role, name in (("tags", inherited.tags), ("weight", request.weight)):
            if role not in roles and name is not None and (found := self._called([name])):
                roles[role] = found[0]
        named = labels or self._called(inherited.label) or self._called(["label"]) or self._called_labels()
        is_found = not text
        expected = () if request.adapting else inherited.text
        text = (
            text or self._subject_and_body() or self._in_place_of(expected, self._called(["text"]) or self._find_text())
        )
        failure = DoubtfulColumns if self._doubts else DoubtfulLabels
        if request.wants_labels and not labels:
            labels = self._find_labels(named)
        if is_found and labels and request.adapting and config.tidy:
            self._ask_about_a_pair(text)
        if self._doubts:
            raise failure(f"{self._table.name}: {' '.join(self._doubts)}")
        if request.wants_labels:
            self._check_labels(labels)
        if labels and (answer := self._verdicts()) in self._free:
            roles["answer"] = answer
        if is_found and len(text) > 1:
            text = self._joined(text, bool(labels))
        if len(text) > 1 and (self.is_pair or request.purpose == "predict"):
            roles |= {text_role(place): position for place, position in enumerate(text)}
        return text, labels, roles

    def fields(self, roles: Mapping[str, int]) -> tuple[Field, ...]:
        """As they were in training, or else by their values."""
        config, inherited = self._request.config, self._inherited
        positions = [position for role, position in roles.items() if role.startswith("field.")]
        categories = {self._position("data.categories", column) for column in config.categories}
        found = []
        for place, position in enumerate(positions):
            name = self.own_name(position) or f"field_{place + 1}"
            if len(positions) == len(inherited.fields):
                mark = inherited.fields[place].decimal_mark
                found.append(Field(name, mark and (config.decimal_mark or mark)))
            elif position in categories or not holds_measurements(self.profile(position)):
                found.append(Field(name))
            elif mark := config.decimal_mark or decimal_mark(self.profile(position).values):
                found.append(Field(name, mark))
            else:
                raise self._error(
                    f"the numbers of {name} have a mark that may be a decimal one or stand between thousands. "
                    "Set data.decimal_mark to '.' or ','."
                )
        return tuple(found)

    def unread(self) -> list[Profile]:
        return [column for column in self._candidates() if column.values]

    def _fields(self) -> dict[str, int]:
        request, inherited = self._request, self._inherited
        names = [field.name for field in inherited.fields]
        positions = self.given("data.fields", request.config.fields)
        if positions and not request.adapting and len(positions) != len(names):
            raise self._error(
                f"the model reads {counted(len(names), 'field')}, and data.fields names {len(positions)}."
            )
        return {field_role(place): at for place, at in enumerate(positions or self._needed(names, "data.fields"))}

    def _needed(self, names: Sequence[str], key: str) -> list[int]:
        for name in names:
            if not self._matches(name):
                raise TextnnError(
                    f"{self._table.name} has no column {name}, which the model reads. It has {self._listed}. "
                    f"If the column has another name here, set {key}."
                )
        return self.given(key, names)

    def _inherited_text(self, roles: dict[str, int]) -> list[int]:
        """A later file may lack some of the columns that are joined."""
        names = self._inherited.text
        if self._inherited.is_pair:
            return self._needed(names, "data.pair")
        found = {place: at for place, name in enumerate(names) for at in self._called([name])}
        if found and len(found) < len(names):
            lacking = listing(name for place, name in enumerate(names) if place not in found)
            self._table.warnings.append(
                f"the text in training joins the columns {listing(names)}, and {self._table.name} lacks {lacking}, "
                "which is read as empty. If it has another name here, set data.text."
            )
            self.lacks_texts = True
            roles |= {text_role(place): at for place, at in found.items() if len(found) == 1}
        return list(found.values())

    def _subject_and_body(self) -> list[int]:
        request = self._request
        if not (request.adapting and request.wants_labels and request.config.tidy):
            return []
        if not any(words(self.names[position])[-1] in SUBJECTS for position in self._free):
            return []
        return self._take([column.position for column in subject_and_body(self._candidates())])

    def _joined(self, text: list[int], has_labels: bool) -> list[int]:
        if not has_labels:
            return text[1:]
        subject, body = map(self.shown, text)
        self.remarks.append(f"{subject} and {body} are joined (data.text={shlex.quote(body)} reads that alone)")
        return text

    def _ask_about_a_pair(self, text: list[int]) -> None:
        if pair := likely_pair([*map(self.profile, text), *self._candidates()], text):
            both = shlex.quote(f"[{','.join(self.own_name(c.position) or str(c.position) for c in pair)}]")
            raise DoubtfulColumns(
                f"{self._table.name}: the columns {listing(column.name for column in pair)} look like a pair. Set "
                f"data.pair={both} to compare them, data.text={both} to join them, or data.text to one of them."
            )

    def given(self, key: str, columns: Sequence[str | int]) -> list[int]:
        positions = [self._position(key, column) for column in columns]
        if len(set(positions)) < len(positions):
            raise self._error(f"{key} names a column twice. Name each once.")
        return self._take(positions)

    def profile(self, position: int) -> Profile:
        if position not in self._profiles:
            constant = position in self.constants
            found = Profile.constant(position, self.constants[position]) if constant else self._survey[position]
            self._profiles[position] = replace(found, name=self.names[position])
        return self._profiles[position]

    def source(self, position: int) -> LabelSource:
        return self._spread.get(position, position)

    def own_name(self, position: int) -> str:
        return self.names[position] if self.names.count(self.names[position]) == 1 else ""

    def shown(self, position: int) -> str:
        name, source = self.names[position] or f"column {position}", self.source(position)
        if isinstance(source, int):
            return name
        return f"{name}.*" if isinstance(source, dict) else f"{name} ({len(source)} columns)"

    def _error(self, message: str) -> TextnnError:
        return TextnnError(f"{self._table.name}: {message}")

    def _take(self, positions: list[int]) -> list[int]:
        self._free.difference_update(positions)
        return positions

    def _matches(self, column: str | int) -> list[int]:
        exact = [i for i, name in enumerate(self.names) if column in (name, i)]
        similar = exact or [i for i, name in enumerate(self.names) if plain(name) == plain(str(column))]
        return similar or [i for i in range(len(self.names)) if column == str(i)]

    def _position(self, key: str, column: str | int) -> int:
        if len(matches := self._matches(column)) > 1:
            raise self._error(
                f"{len(matches)} columns are called {column}. Set {key} to a position: {listing(matches)}."
            )
        if matches:
            return matches[0]
        several = key in ("data.text", "data.label", "data.pair", "data.fields") and all(
            map(self._matches, str(column).split(","))
        )
        close = [f"the list [{column}]"] if several else get_close_matches(str(column), self.names, 1)
        advice = f"Did you mean {close[0]}?" if close else f"Set it to one of: {self._listed}."
        raise TextnnError(f"{self._table.name} has no column {column}, which {key} names. {advice}")

    def _called(self, names: Sequence[str | int]) -> list[int]:
        """Nothing, unless each name is that of one free column."""
        matches = [[i for i in self._matches(name) if i in self._free] for name in names]
        return self._take([each[0] for each in matches]) if all(len(each) == 1 for each in matches) else []

    def _called_labels(self) -> list[int]:
        """A tracker exports a column of that name whether or not anyone fills it."""
        doubting = self._request.wants_labels and self._request.config.tidy
        if doubting and any(self.profile(i).mostly_empty for i in self._matches("labels")):
            return []
        return self._called(["labels"])

    def _fold(self, name: str) -> None:
        """Jira repeats a column for each further label, and Label Studio puts several under `NAME.choices`."""
        first, *repeats = [i for i in self._matches(name) if i in self._free] or [-1]
        if first < 0 or not self.names[first] or not self._request.config.tidy:
            return
        filled = {i: self.profile(i).values.total() for i in (first, *repeats)} if repeats else {}
        further = [i for i in repeats if self.names[i] == self.names[first] and filled[i] < filled[first]]
        further += self._matches(f"{name}.choices")
        if further:
            self._profiles[first] = self.profile(first).joined(map(self.profile, further))
            self._spread[first] = (first, *self._take(further))
            self.names = ["" if i in further else other for i, other in enumerate(self.names)]

    def _group(self, name: str) -> None:
        """The columns `NAME.LABEL` hold one soft label between them, which gets a position past the last column.

        A column `NAME` comes first, unless it is empty or is a probability too. Unasked, only numbers do.
        """
        prefix, whole = f"{name.lower()}.", self._matches(name)
        members = {other[len(prefix) :]: i for i, other in enumerate(self.names) if other.lower().startswith(prefix)}
        profiles = [self.profile(i) for i in members.values()]
        numbers = all(p.shares for p in profiles) and (len(profiles) > 1 or any(p.fractional for p in profiles))
        filled = [self.profile(i) for i in whole if members and self.profile(i).values]
        plain_labels = [column.position for column in filled if not column.like_probabilities]
        if numbers and self._table.keyed and plain_labels:  # in JSON, some rows hold a name and the others an object
            members[""] = plain_labels.pop()
        if (numbers or (members and self._request.config.label)) and not plain_labels:
            self.names = ["" if i in whole else other for i, other in enumerate(self.names)] + [name]
            self._spread[len(self.names) - 1] = members
            self._free = self._free - {*whole, *members.values()} | {len(self.names) - 1}

    def _candidates(self) -> list[Profile]:
        """The fields of a struct, and a key that all the folders share, count only if they have usual names."""
        aside = {*self._inner, *(i for i in self.constants if self.names[i] in self._table.shared_keys)}
        free = [i for i in sorted(self._free) if not isinstance(self.source(i), dict)]
        return [self.profile(i) for i in free if i not in aside or words(self.names[i])[-1] in TEXT | LABEL]

    def _find_text(self) -> list[int]:
        if len(self._free) == 1 and not self._spread:
            return self._take(list(self._free))
        if not (columns := self._candidates()):
            raise TextnnError(f"{self._table.name} has no column left for the text. Add one, or set data.text.")
        return self._settle("text", text_candidates(columns, self._request))

    def _in_place_of(self, expected: Sequence[str], text: list[int]) -> list[int]:
        """Check a text column that was not asked for. In a new file, ids and dates are no stand-in for the old one."""
        name = self.shown(text[0])
        if self._doubts or (len(self.names) == 1 and not self._table.keyed and not self.names[0] and len(expected) < 2):
            return text
        column = None if plain(name) == "text" else self.profile(text[0])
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

    def _find_labels(self, named: list[int]) -> list[int]:
        """`named` has the inherited name, or else `label`. A model's labels are found by their values."""
        request = self._request
        for name, count in Counter(name.removesuffix(".choices") for name in self.names).items():
            if count > 1:
                self._fold(name)
        by_values = request.purpose == "score" or (request.config.tidy and not named and not request.adapting)
        if by_values and request.known and request.config.label_type != "number":
            self._free.update(named)
            if len(request.known) == 1:
                return self._holding(request.known[0], named)
            heads = zip(self._inherited.label, request.known, strict=False)
            return [position for name, known in heads for position in self._holding(known, self._matches(name))]
        if named := named or (self._called(["accept"]) if self._verdicts() in self._free else []):
            return named
        free = [column for column in self._candidates() if plain(column.name) != "split"]
        nested = usual([column for column in free if column.holds_objects], ANNOTATIONS)
        if nested and not usual(free, LABEL):
            raise self._error(
                f"{self.shown(nested[0].position)} holds objects, which are not labels. Export a column of plain "
                "labels (JSON-MIN or CSV, in Label Studio), set data.label to another column, or pass --task lm."
            )
        may_be_known = request.adapting and len(request.known) == 1 and request.config.tidy
        holders = [column for column in free if may_be_known and self._share(column, request.known[0]) > _MOSTLY]
        return self._settle("label", holders or label_candidates(free, request))

    def _share(self, column: Profile, known: Sequence[str]) -> float:
        labels = [*known, *self._request.label_map]
        return known_share(column.cells, self._request.config, self._inherited.label_separator, labels)

    def _holding(self, known: Sequence[str], named: list[int]) -> list[int]:
        """The column that holds a head's labels: the one of its name, or else the only one."""
        if named and (not self.profile(named[0]).values or self._share(self.profile(named[0]), known)):
            return self._take(named)
        columns = [column for column in self._candidates() if self._share(column, known) > _MOSTLY]
        if not columns and not self._doubts:
            raise NoLabels(
                f"{self._table.name}: no column holds the model's labels ({listing(known, 4)}). "
                f"Set data.label to one of: {self._listed}."
            )
        return self._settle("label", [column for column in columns if plain(column.name) in LABEL] or columns)

    def _verdicts(self) -> int:
        """Prodigy's column `answer`, which says whether a person accepted the row's label. Without one, -1."""
        found = self._matches("answer") if self._request.config.tidy else []
        return next((i for i in found if self.profile(i).values and self.profile(i).values.keys() <= VERDICTS), -1)

    def _check_labels(self, labels: list[int]) -> None:
        request, name = self._request, self._table.name
        if not labels and request.purpose != "detect":
            raise NoLabels(f"{name}: no column looks like a label. Set data.label to one of: {self._listed}.")
        if not request.adapting or request.known or not request.config.tidy:
            return
        if not labels and (measures := [self.shown(c.position) for c in self._candidates() if is_measure(c)]):
            raise NoLabels(
                f"{name}: no column looks like a label, but there are numbers in {listing(measures)}. To predict "
                "them, set data.label to one, with data.label_type=number. For a language model, pass --task lm."
            )
        if request.config.label_type == "auto":
            for position in labels:
                if problem := unlike_classes(self.profile(position), request.config):
                    raise self._error(f"{self.shown(position)} holds {problem}.")

    def _settle(self, role: str, columns: list[Profile]) -> list[int]:
        if len(columns) > 1:
            candidates = listing((self.own_name(column.position) or column.position for column in columns), 20)
            several = "to join, or data.pair to two to compare" if role == "text" else "for a head each"
            self._doubts.append(
                f"{'The' if self._doubts else 'the'} {role} could be any of the columns {candidates}. "
                f"Set data.{role} to one, or to a list of them {several}."
            )
        return self._take([column.position for column in columns])
