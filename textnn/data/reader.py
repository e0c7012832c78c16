"""Sources in, Arrow batches of rows out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data.arrays import numbers, strings
from textnn.data.files import skipping_unreadable
from textnn.data.labels import LabelReader, Labels, find_label_separator, row_weight
from textnn.data.names import plain
from textnn.data.records import Pass, Row, unguarded_text
from textnn.data.rows import Columns, Purpose, Request, Rows, Source, SplitName
from textnn.data.sniff import Plan, find_header, sniff
from textnn.data.sources import source_tables
from textnn.data.table import Table, as_text, size_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing
from textnn.runtime.ragged import offsets_of

BATCH_ROWS, BATCH_CHARACTERS = 1 << 16, 4 << 20
_MOST_NOTES = 4


class Reader:
    """Sniffs its sources when it is made, and streams their rows each time it is iterated.

    The purpose decides what a row is:

    - "classify": a text and its labels. Either may be empty.
    - "score": as "classify", but the label columns are those that hold the `known` labels.
    - "language": a line of text that is not blank.
    - "predict": a text, exactly one for each row of the input.
    - "detect": as "classify" if the first source has labels, and else as "language".

    `inherited` names the columns to look for first, and `known` the labels of each, whose spelling is followed.
    A training file that lacks those columns is read as any new file.
    `split` picks among the splits of a source that has them. `keep` names columns to carry through, and `extra` further
    roles to read, each with its option and its column.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        config: DataConfig,
        purpose: Purpose,
        inherited: Columns | None = None,
        split: SplitName = "train",
        keep: Sequence[str] | Literal["all"] = (),
        known: Sequence[Sequence[str]] = (),
        extra: Mapping[str, tuple[str, str | int]] = {},
    ) -> None:
        if not sources:
            raise TextnnError(f"There is no data to read. Name a file, or set data.{split}.")
        adapting = split == "train" and purpose not in ("score", "predict")
        self._request = request = Request(config, purpose, inherited, split, keep, known, adapting, extra)
        self.name = listing(source if isinstance(source, str) else source.name for source in sources)
        self._skipped_files: list[str] = []
        self.plans = self._sniffed(source_tables(sources, request))
        filled = [plan for plan in self.plans if plan.text]
        columns = (filled or self.plans)[0].columns
        cells = [[c for plan in filled for c in plan.label_cells[i]] for i in range(len(columns.label))]
        separator, label_map = _label_separator(cells, columns, request), dict(request.label_map)
        self.columns = replace(columns, label_separator=separator, label_map=label_map)
        self._labels = [
            LabelReader(name, cells[i], config, separator, known[i] if i < len(known) else (), label_map)
            for i, name in enumerate(columns.label)
        ]
        if adapting and config.label_map and not inherited and all(map(any, cells)):
            self._check_label_map()
        self.notes = self._describe(filled, request)
        """What was read and what was chosen, in lines for the user."""
        self.plan = repr([self._request.purpose, self.columns, *(plan.description for plan in filled)])
        """All that was chosen. Under one config, readers with the same plan give the same rows."""
        self.skipped = 0
        """The number of malformed rows that the latest pass left out."""
        self.warnings: list[str] = []
        """All that it has warned of."""
        self._warn()
        if not filled and purpose != "predict":
            next(iter(self))  # raises: the first malformed row, or that there are none

    def __iter__(self) -> Iterator[Rows]:
        roles = {role for plan in self.plans for role in plan.roles} - {"answer"}
        roles = {role for role in roles if self.columns.is_pair or not role.startswith("text.")}
        return (self._batch(plan, rows, roles) for plan, rows in self.groups() if rows)

    def groups(self) -> Iterator[tuple[Plan, list[Row]]]:
        """The rows, a bounded number at a time. A table that has none gives one empty group."""
        reading, count = Pass(self._request, self._labels), 0
        for plan in self.plans:
            for rows in self._groups(plan, reading):
                count += len(rows)
                yield plan, rows
        self.skipped = reading.omitted["malformed"]
        self._warn(*reading.warnings())
        if not count and self._request.purpose != "predict":
            raise TextnnError(f"{self.name} has no rows. Give data with at least one row below any header.")

    def _groups(self, plan: Plan, reading: Pass) -> Iterator[list[Row]]:
        held = bool(self._request.keep or plan.roles)
        rows: list[Row] = []
        size, given = 0, False
        with self._skipping(len(self.plans) > 1):
            for row in reading.rows(plan):
                if row is not None:
                    rows.append(row if held else (*row[:4], None))
                    size += size_of(row[4]) if held else len(row[2] or "")
                if rows and (row is None or size >= BATCH_CHARACTERS or len(rows) >= BATCH_ROWS):
                    yield rows
                    rows, size, given = [], 0, True
        if rows or not given:
            yield rows

    def _batch(self, plan: Plan, rows: list[Row], roles: set[str]) -> Rows:
        lines, row_numbers, texts, labels, _ = zip(*rows, strict=True)
        others = {role: role_cells(plan, rows, role) for role in sorted(roles)}
        weights = others.pop("weight", None)
        by_column = list(zip(*labels, strict=True))
        return Rows(
            plan.table.name,
            np.array(lines, np.int64),
            strings([text or "" for text in texts]),
            [_lists(each, strings([n for names in each for n in names or ()]).cast(pa.string())) for each in by_column],
            probabilities={i: _probabilities(each) for i, each in enumerate(by_column) if self._labels[i].soft},
            weight=None if weights is None else np.array([row_weight(cell) for cell in weights], np.float32),
            number=np.array(row_numbers, np.int64),
            roles={role: strings(cells) for role, cells in others.items()},
        )

    def _check_label_map(self) -> None:
        if self._labels and (unknown := set.intersection(*(labels.unmapped for labels in self._labels))):
            progress.warn(
                f"data.label_map names {listing(sorted(unknown))}, which no row of {self.name} has. "
                "Check the spelling, and put a label that has a comma in quotes"
            )

    def _sniffed(self, tables: list[Table]) -> list[Plan]:
        """The first table that has rows settles the purpose, and names the columns for the rest."""
        plans: list[Plan] = []
        for table in tables:
            with self._skipping(bool(plans) or table is not tables[-1]):
                plans.append(sniff(table, self._request))
                if plans[-1].text:
                    self._request = _after(plans[-1], self._request)
        return plans

    def _skipping(self, among_others: bool) -> AbstractContextManager[None]:
        allowed = among_others and self._request.config.on_error == "skip"
        return skipping_unreadable(allowed, self._skipped_files.append)

    def _warn(self, *omissions: str) -> None:
        """Of many files, only the first few are named, unless they are skipped."""
        fresh = []
        for plan in self.plans:
            fresh += plan.table.warnings
            plan.table.warnings.clear()
        for warning in [*self._skipped_files, *_first_few(fresh, "more such warning"), *omissions]:
            progress.warn(warning)
            self.warnings = list(dict.fromkeys([*self.warnings, warning]))
        self._skipped_files.clear()

    def _describe(self, plans: list[Plan], request: Request) -> list[str]:
        inherited = request.inherited
        notes = _first_few([plan.description for plan in plans], "more file")
        separator = self.columns.label_separator
        if separator not in (None, request.config.label_separator, inherited and inherited.label_separator):
            notes.append(
                f"a label cell is split at {separator!r} into several labels, as the parts also occur alone "
                "(data.label_separator=\"''\" keeps it whole)"
            )
        if any(labels.vector_length for labels in self._labels):
            notes.append("a label cell holds a number for each label, so labels are named by position, from 0")
        if self._labels and request.weight is not None and any("weight" not in plan.roles for plan in plans):
            notes.append(f"no column {request.weight} was found, so these rows count alike (data.weight)")
        if inherited and inherited.tags and any("tags" not in plan.roles for plan in plans):
            notes.append(f"no column {inherited.tags} was found, so there are no tags (data.tags names one)")
        return notes


def column_names(sources: Sequence[Source], config: DataConfig) -> list[str | int]:
    """Of the first training table, as `data.text` and `data.label` take them: a position where a name won't do."""
    request = Request(config, "classify", None, "train")
    table = source_tables(sources, request)[0]
    header, _ = find_header(table, request)
    names = [*(header.names or ("",) * header.width), *table.partition]
    return [name if name and names.count(name) == 1 else position for position, name in enumerate(names)]


def role_cells(plan: Plan, rows: Sequence[Row], role: str) -> list[str]:
    """Each row's cell in one of the plan's roles."""
    if role not in plan.roles:
        return ["1" if role == "weight" else ""] * len(rows)  # its file lacks a column that another has
    text_of, position = unguarded_text if plan.guarded else as_text, plan.roles[role]
    cells = ["" if row[4] is None else plan.with_constants(row[4])[position] for row in rows]
    kind, _, place = role.partition(".")
    if kind == "field":
        field = plan.columns.fields[int(place)]
        return [field.value_of(text_of(cell) if type(cell) is str else cell) for cell in cells]
    return list(map(text_of, cells)) if kind == "text" else [text_of(cell).strip() for cell in cells]


def _after(plan: Plan, request: Request) -> Request:
    """For the tables that follow one with rows."""
    purpose = request.purpose
    if purpose in ("detect", "score"):
        purpose = "classify" if plan.labels else "language"
    if request.adapting or request.inherited is None:
        return replace(request, purpose=purpose, inherited=plan.columns, known=(), adapting=False)
    return replace(request, purpose=purpose, inherited=replace(request.inherited, label=plan.columns.label))


def _label_separator(columns: list[list[Any]], found: Columns, request: Request) -> str | None:
    """As the config says; else as in training; else what the cells show, where a row may have several labels."""
    config, cells = request.config, [cell for column in columns for cell in column]
    if not columns:
        return None
    if config.label_separator is not None:
        return config.label_separator or None
    inherited = request.inherited or Columns((), ())
    same_labels = not request.adapting or list(map(plain, found.label)) == list(map(plain, inherited.label))
    separator = inherited.label_separator if same_labels else None
    if separator and any(separator in as_text(cell) for cell in cells):
        return separator
    if request.inherited and not request.adapting:
        may_split = config.label_type == "multi" and config.tidy
    else:
        may_split = config.label_type in ("auto", "multi") and all(isinstance(cell, str) for cell in cells)
    known = [name for names in request.known for name in names] if config.tidy else []
    return (find_label_separator(cells, known) if may_split else None) or separator


def _first_few(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - _MOST_NOTES
    return lines if more <= 0 else [*lines[:_MOST_NOTES], f"and {counted(more, noun)}"]


def _lists(rows: Sequence[Labels], values: pa.Array) -> pa.Array:
    offsets = offsets_of(np.array([len(labels or ()) for labels in rows])).astype(np.int32)
    return pa.ListArray.from_arrays(numbers(offsets), values, mask=numbers(np.array([each is None for each in rows])))


def _probabilities(rows: Sequence[Labels]) -> pa.Array:
    return _lists(rows, numbers(np.array([p for labels in rows if labels for p in labels.values()], np.float32)))
