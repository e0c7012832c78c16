"""Sources in, Arrow batches of rows out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data.files import UNDECODED
from textnn.data.formats.delimited import separator_name
from textnn.data.labels import BadRow, LabelReader, Labels, find_label_separator, row_weight
from textnn.data.names import plain
from textnn.data.rows import Columns, KeptColumn, Purpose, Request, Rows, Source, SplitName
from textnn.data.sniff import Plan, find_header, sniff
from textnn.data.sources import source_tables
from textnn.data.table import Cells, Malformed, Record, Sparse, Table, as_text, is_empty, too_long, without_surrogates
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing
from textnn.runtime.ragged import offsets_of

BATCH_ROWS, BATCH_CHARACTERS = 1 << 16, 4 << 20
_MOST_NOTES, _MOST_PLACES = 4, 8
_LINE_BREAK = re.compile(r"[\r\n]+")
_ABSENT = {"weight": 1, "tags": ""}
"""What a row has, if its file lacks a column that another file has."""
_OMISSIONS = {
    "malformed row": "skipped {count}: {places}",
    "repeat": "skipped {count} of the header: {places}",
    "row": "cells beyond the last column are not read, in {count}: {places}",
    "object": "the text's key is missing from {count}, so the text is empty: {places}",
}

_Row = tuple[int, int, str | None, list[Labels], list[Any]]
"""Its line and its number, its text (None if the row is malformed), its labels, and the other cells that are read."""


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
    `split` picks among the splits of a source that has them. `keep` names columns to carry through.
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
    ) -> None:
        if not sources:
            raise TextnnError(f"There is no data to read. Name a file, or set data.{split}.")
        adapting = split == "train" and purpose not in ("score", "predict")
        self._request = request = Request(config, purpose, inherited, split, keep, known, adapting)
        self._name = listing(source if isinstance(source, str) else source.name for source in sources)
        self._plans = [self._sniff(table) for table in source_tables(sources, self._request)]
        filled = [plan for plan in self._plans if plan.text]
        columns = (filled or self._plans)[0].columns
        cells = [[c for plan in filled for c in plan.label_cells[i]] for i in range(len(columns.label))]
        self.columns = replace(columns, label_separator=_label_separator(cells, columns, request))
        self._labels = [
            LabelReader(name, cells[i], config, self.columns.label_separator, known[i] if i < len(known) else ())
            for i, name in enumerate(columns.label)
        ]
        self.tables = [plan.table for plan in self._plans]
        self.formats = {table.format for table in self.tables}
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
        reading, count = _Pass(self._request, self._labels, {role for plan in self._plans for role in plan.roles}), 0
        for plan in self._plans:
            for rows in reading.batches(plan):
                count += len(rows)
                yield rows
        self.skipped = reading.omissions.counts["malformed row"]
        self._warn(*reading.omissions.warnings())
        if not count and self._request.purpose != "predict":
            raise TextnnError(f"{self._name} has no rows. Give data with at least one row below any header.")

    def _sniff(self, table: Table) -> Plan:
        """The first table that has rows settles the purpose, and names the columns for the rest."""
        plan = sniff(table, self._request)
        if plan.text:
            self._request = _after(plan, self._request)
        return plan

    def _warn(self, *omissions: str) -> None:
        """Of many files, only the first few are named."""
        fresh = []
        for table in self.tables:
            fresh += table.warnings
            table.warnings.clear()
        for warning in [*_first_few(fresh, "more such warning"), *omissions]:
            progress.warn(warning)
            self.warnings = list(dict.fromkeys([*self.warnings, warning]))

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
    names = header.names or ("",) * header.width
    return [name if name and names.count(name) == 1 else position for position, name in enumerate(names)]


class Omissions:
    """What a pass did not read, by the thing that is counted, so that none goes in silence."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._places: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, place: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _MOST_PLACES:
            self._places[kind].append(place)

    def warnings(self) -> Iterator[str]:
        for kind, places in self._places.items():
            more = f" and {self.counts[kind] - len(places):,} more" if self.counts[kind] > len(places) else ""
            yield _OMISSIONS[kind].format(count=counted(self.counts[kind], kind), places="; ".join(places) + more)


class _Pass:
    """Checks records and gathers them into batches."""

    def __init__(self, request: Request, labels: Sequence[LabelReader], roles: set[str]) -> None:
        self._config, self._purpose, self._labels, self._roles = request.config, request.purpose, labels, roles
        self._number = 0
        self.omissions = Omissions()

    def batches(self, plan: Plan) -> Iterator[Rows]:
        rows: list[_Row] = []
        size = 0
        for row in self._rows(plan):
            if row is not None:
                rows.append(row)
                size += len(row[2] or "") + len(row[4])
            if rows and (row is None or size >= BATCH_CHARACTERS or len(rows) >= BATCH_ROWS):
                yield self._batch(plan, rows)
                rows, size = [], 0
        if rows:
            yield self._batch(plan, rows)

    def _rows(self, plan: Plan) -> Iterator[_Row | None]:
        """None asks for a batch of the rows so far."""
        texts, others, limit = plan.text, [*plan.roles.values(), *plan.carried], self._config.max_text_chars
        columns, weight = list(zip(self._labels, plan.labels, strict=False)), plan.roles.get("weight")
        for line, cells in self._records(plan):
            if cells is None:
                yield None
                continue
            self._number += 1
            try:
                if isinstance(cells, Malformed):
                    raise BadRow(cells.reason)
                labels = [read(cells[at] if isinstance(at, int) else _object(cells, at)) for read, at in columns]
                if weight is not None:
                    row_weight(cells[weight])
            except BadRow as fault:
                if self._config.on_error == "stop":
                    advice = "To leave such rows out, set data.on_error=skip."
                    raise TextnnError(f"{_place(plan, line)}: {fault} {advice}") from None
                self.omissions.add("malformed row", _place(plan, line))
                if self._purpose == "predict":
                    yield line, self._number, None, [], [None] * len(others)
                continue
            text = as_text(cells[texts[0]]) if len(texts) == 1 else _joined(cells[i] for i in texts)
            if len(text) > limit:
                raise too_long(_place(plan, line), limit)
            if not text and isinstance(cells, Sparse) and cells and cells.keys().isdisjoint(texts):
                self.omissions.add("object", _place(plan, line))
            kept = [cells[i] for i in others] if others else others
            if self._purpose != "language":
                yield line, self._number, text, labels, kept
            else:
                parts = _LINE_BREAK.split(text) if "\n" in text or "\r" in text else [text]
                yield from ((line, self._number, part, labels, kept) for part in parts if part.strip())

    def _records(self, plan: Plan) -> Iterator[Record]:
        """Those below the header, without empty rows. One that lacks the table's shape is malformed."""
        table, header, predicting = plan.table, plan.header, self._purpose == "predict"
        # To `predict`, an empty row counts unless it is a gap in a grid of several columns.
        keep_empty = predicting and (table.names is not None or header.width == 1)
        skipping, grid = self._config.on_error == "skip", table.names is None
        last_name = header.names[-1] if header.names and header.line and not predicting else None
        for line, cells in table.records():
            if cells is None or isinstance(cells, Malformed):
                if cells is None or line > header.line:
                    yield line, cells
            elif line <= header.line or (not keep_empty and is_empty(cells)):
                continue
            elif skipping and UNDECODED in _joined(cells.values() if isinstance(cells, Sparse) else cells):
                yield line, Malformed("this row can't be decoded.")
            elif isinstance(cells, Sparse):
                alike = not cells or min(cells) < header.fields.start
                yield line, cells if alike else Malformed("this row has none of the first rows' keys. Make them alike.")
            elif last_name and last_name in cells and _repeats(header.names or (), cells):
                self.omissions.add("repeat", _place(plan, line))
            else:
                yield line, self._fitted(plan, line, cells) if grid and len(cells) != header.width else cells

    def _fitted(self, plan: Plan, line: int, cells: Sequence[Any]) -> Cells | Malformed:
        """A row with fewer or more cells than there are columns, where it can mean only one thing."""
        header, separator = plan.header, plan.table.separator
        read = [*plan.text, *plan.roles.values(), *(at for at in plan.labels if isinstance(at, int))]
        least = max([header.fields.start, *(i + 1 for i in read)])
        beyond = not is_empty(cells[header.width :])
        if least <= len(cells) < header.fields.stop:
            if beyond:
                self.omissions.add("row", _place(plan, line))
            return [*cells, *[None] * (header.width - len(cells))]
        if header.width == 1 and separator:
            return [separator.join(cells)]
        # After a separator in prose comes a space, and then the last cell may be a piece of the text.
        if len(cells) > header.width and not beyond and not as_text(cells[header.width - 1]).startswith(" "):
            return cells
        found = f"{counted(len(cells), 'field')} where {'the header has' if header.names else 'rows have'}"
        if not separator:
            return Malformed(f"{found} {header.width}. Give every row the same cells.")
        if len(cells) < least:
            return Malformed(f"{found} {header.width}. Fill in the row, or quote texts that hold line breaks.")
        return Malformed(f"{found} {header.width}. Quote texts that contain {separator_name(separator)}.")

    def _batch(self, plan: Plan, rows: list[_Row]) -> Rows:
        lines, row_numbers, texts, labels, others = zip(*rows, strict=True)
        columns = iter(zip(*others, strict=True))
        roles = dict(zip(plan.roles, columns, strict=False))
        roles |= {role: (_ABSENT[role],) * len(rows) for role in self._roles - roles.keys()}
        weights = roles.pop("weight", None)
        by_column = list(zip(*labels, strict=True))
        skipping = self._purpose == "predict" and self._config.on_error == "skip"
        return Rows(
            plan.table.name,
            np.array(lines, np.int64),
            strings([text or "" for text in texts]),
            [_lists(each, strings([n for names in each for n in names or ()]).cast(pa.string())) for each in by_column],
            broken=np.array([text is None for text in texts]) if skipping else None,
            kept=[_kept(plan, position, cells) for position, cells in zip(plan.carried, columns, strict=True)],
            probabilities={i: _probabilities(each) for i, each in enumerate(by_column) if self._labels[i].soft},
            weight=None if weights is None else np.array([row_weight(cell) for cell in weights], np.float32),
            number=np.array(row_numbers, np.int64),
            **{role: strings([as_text(cell).strip() for cell in cells]) for role, cells in roles.items()},
        )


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


def _place(plan: Plan, line: int) -> str:
    return f"{plan.table.name}, {plan.table.unit} {line}"


def _first_few(lines: list[str], noun: str) -> list[str]:
    more = len(lines) - _MOST_NOTES
    return lines if more <= 0 else [*lines[:_MOST_NOTES], f"and {counted(more, noun)}"]


def _repeats(names: tuple[str, ...], cells: Sequence[Any]) -> bool:
    return len(names) > 1 and names == tuple(as_text(cell).strip() for cell in cells[: len(names)])


def _object(cells: Cells, columns: dict[str, int]) -> Any:
    entries = {key: cells[position] for key, position in columns.items()}
    return entries if (name := entries.pop("", None)) is None else name


def _joined(cells: Iterable[Any]) -> str:
    return " ".join(filter(None, map(as_text, cells)))


def _kept(plan: Plan, position: int, cells: Sequence[Any]) -> KeptColumn:
    names, types = plan.header.names, plan.table.types
    name = names[position] if names and (plan.table.objects or names.count(names[position]) == 1) else ""
    return KeptColumn(name or f"column_{position}", cells, types[position] if position < len(types) else None)


# These build arrays from buffers, because `pa.array` imports pandas, which takes longer than most reading.


def strings(texts: Sequence[str]) -> pa.Array:
    try:
        encoded = [text.encode() for text in texts]
    except UnicodeEncodeError:
        encoded = [without_surrogates(text).encode() for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def numbers(values: np.typing.NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.packbits(values, bitorder="little") if values.dtype == bool else values.copy())
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def _lists(rows: Sequence[Labels], values: pa.Array) -> pa.Array:
    offsets = offsets_of(np.array([len(labels or ()) for labels in rows])).astype(np.int32)
    return pa.ListArray.from_arrays(numbers(offsets), values, mask=numbers(np.array([each is None for each in rows])))


def _probabilities(rows: Sequence[Labels]) -> pa.Array:
    return _lists(rows, numbers(np.array([p for labels in rows if labels for p in labels.values()], np.float32)))
