"""One pass over a table: each record is checked, and becomes a row or is named as left out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from textnn.data.files import UNDECODED
from textnn.data.formats.delimited import separator_name
from textnn.data.formulas import unguarded
from textnn.data.labels import BadRow, LabelReader, Labels, label_cell, row_weight
from textnn.data.rows import Request
from textnn.data.sniff import Plan
from textnn.data.table import Cells, Keyed, Malformed, Record, as_text, is_empty, too_long
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import field_role, joined
from textnn.runtime.progress import counted, listing

_MOST_PLACES = 8
_LINE_BREAK = re.compile(r"[\r\n]+")
_OMISSIONS = {  # what is counted, and the warning
    "malformed": ("malformed row", "skipped {count}: {places}"),
    "header": ("repeat", "skipped {count} of the header: {places}"),
    "beyond": ("row", "cells beyond the last column are not read, in {count}: {places}"),
    "no text": ("object", "the text's key is missing from {count}, so the text is empty: {places}"),
    "odd": ("row", "left out {count}, which data.tidy=false would read: {places}"),
    "dropped": ("row", "left out {count} whose label data.label_map drops"),
    "rejected": ("row", "left out {count} whose answer is not accept (data.label=answer learns that): {places}"),
}

Row = tuple[int, int, str | None, list[Labels], Any]
"""Its line, its number, its text, its labels and its cells. A malformed row has neither text nor cells."""


class Pass:
    def __init__(self, request: Request, labels: Sequence[LabelReader]) -> None:
        self._config, self._purpose, self._labels = request.config, request.purpose, labels
        self._carrying, self._is_training = bool(request.keep), request.inherited is None
        self._number = 0
        self._places: dict[str, list[str]] = defaultdict(list)
        self.omitted: Counter[str] = Counter()

    def warnings(self) -> Iterator[str]:
        for kind, places in self._places.items():
            count, (noun, warning) = self.omitted[kind], _OMISSIONS[kind]
            more = f" and {count - len(places):,} more" if count > len(places) else ""
            yield warning.format(count=counted(count, noun), places="; ".join(places) + more)

    def rows(self, plan: Plan) -> Iterator[Row | None]:
        """None says that a pipe has no more for now."""
        texts, limit, language = plan.text, self._config.max_text_chars, self._purpose == "language"
        text_of = unguarded_text if plan.guarded else as_text
        checked = bool(plan.labels or plan.roles)
        labels: list[Labels] = []
        for line, record in self._records(plan):
            if record is None:
                yield None
                continue
            self._number += 1
            try:
                if isinstance(record, Malformed):
                    raise BadRow(record.reason)
                cells = plan.with_constants(record) if plan.constants else record
                if checked:
                    if "answer" in plan.roles and as_text(cells[plan.roles["answer"]]).strip() not in ("accept", ""):
                        self._omit("rejected", plan.place(line))
                        continue
                    labels = self._labels_of(plan, cells)
                    if labels and self._is_dropped(plan, cells, labels):
                        self._omit("dropped", plan.place(line))
                        continue
            except BadRow as fault:
                if self._config.on_error == "stop":
                    advice = "To leave such rows out, set data.on_error=skip."
                    raise TextnnError(f"{plan.place(line)}: {fault} {advice}") from None
                self._omit("malformed", plan.place(line))
                if self._purpose == "predict":
                    yield line, self._number, None, [], None
                continue
            text = text_of(cells[texts[0]]) if len(texts) == 1 else joined(text_of(cells[i]) for i in texts)
            if len(text) > limit:
                raise too_long(plan.place(line), limit)
            if not text and isinstance(record, Keyed) and record.cells and record.cells.keys().isdisjoint(texts):
                self._omit("no text", plan.place(line))
            if language:
                parts = _LINE_BREAK.split(text) if "\n" in text or "\r" in text else [text]
                yield from ((line, self._number, part, labels, record) for part in parts if part.strip())
            else:
                yield line, self._number, text, labels, record

    def _omit(self, kind: str, place: str) -> None:
        self.omitted[kind] += 1
        if self.omitted[kind] <= _MOST_PLACES:
            self._places[kind].append(place)

    def _labels_of(self, plan: Plan, cells: Cells) -> list[Labels]:
        """A weight and the fields are checked here too, where their row can still be left out."""
        labels = [read(label_cell(cells, source)) for read, source in zip(self._labels, plan.labels, strict=False)]
        if "weight" in plan.roles:
            row_weight(cells[plan.roles["weight"]])
        for place, field in enumerate(plan.columns.fields):
            try:
                if field.decimal_mark:
                    field.value_of(cells[plan.roles[field_role(place)]])
            except ValueError as error:
                way_out = f" If it holds categories, set data.categories={field.name}." * self._is_training
                raise BadRow(f"{error}{way_out}") from None
        return labels

    def _is_dropped(self, plan: Plan, cells: Cells, labels: list[Labels]) -> bool:
        """Whether `data.label_map` has left it no label in any column."""
        if any(own is not None for own in labels):
            return False
        return any(
            read.drops(label_cell(cells, source)) for read, source in zip(self._labels, plan.labels, strict=False)
        )

    def _records(self, plan: Plan) -> Iterator[Record]:
        """`predict` has a row for each of the input's, so that its results can be pasted beside them."""
        table, predicting = plan.table, self._purpose == "predict"
        if table.names is None:
            records = self._grid_records(plan)
        else:
            records = table.records() if predicting else _filled(table.records(), plan.header.fields.start)
        return map(_decoded, records) if self._config.on_error == "skip" and table.schema is None else records

    def _grid_records(self, plan: Plan) -> Iterator[Record]:
        """Those below the header. One that lacks the table's shape is malformed."""
        header, predicting = plan.header, self._purpose == "predict"
        last_name = header.names[-1] if header.names and header.line and not predicting else None
        gaps: list[int] = []
        for line, cells in plan.table.records():
            if line <= header.line:
                continue
            if cells is not None and not isinstance(cells, Malformed | Keyed):
                if is_empty(cells) and (header.width != 1 or not predicting):
                    gaps += [line] * (predicting and len(cells) > 1)  # a blank line has no cells, and is no row
                    continue
                if last_name and last_name in cells and _repeats(header.names or (), cells):
                    self._omit("header", plan.place(line))
                    continue
                if plan.odd_rows and (kind := next((kind for row, kind in plan.odd_rows if row == cells), None)):
                    shown = listing(filter(None, map(as_text, cells)), 4)
                    self._omit("odd", f"{plan.place(line)} looks like {kind}: {shown}")
                    continue
                if len(cells) != header.width:
                    cells = self._fitted(plan, line, cells)
            if gaps:
                yield from ((gap, [None] * header.width) for gap in gaps)
                gaps = []
            yield line, cells

    def _fitted(self, plan: Plan, line: int, cells: Sequence[Any]) -> Cells | Malformed:
        """A row with fewer or more cells than there are columns, where it can mean only one thing."""
        header, separator = plan.header, plan.table.separator
        read = [*plan.text, *plan.roles.values(), *(at for at in plan.labels if isinstance(at, int))]
        least = max([header.fields.start, *(i + 1 for i in read if i < header.width)])
        beyond = not is_empty(cells[header.width :])
        if least <= len(cells) < header.fields.stop:
            if beyond and not self._carrying:
                self._omit("beyond", plan.place(line))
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


def unguarded_text(cell: Any) -> str:
    return unguarded(as_text(cell))


def _filled(records: Iterator[Record], early_keys: int) -> Iterator[Record]:
    """Without empty rows. One that has keys must share some with the first rows."""
    for line, cells in records:
        if cells is None or isinstance(cells, Malformed):
            yield line, cells
        elif not is_empty(cells):
            unlike = isinstance(cells, Keyed) and min(cells.cells) >= early_keys
            yield line, Malformed("this row has none of the first rows' keys. Make them alike.") if unlike else cells


def _decoded(record: Record) -> Record:
    line, cells = record
    if cells is None or isinstance(cells, Malformed):
        return record
    written = cells.written if isinstance(cells, Keyed) else None
    undecoded = UNDECODED in (written or joined(map(as_text, cells)))
    return (line, Malformed("this row can't be decoded.")) if undecoded else record


def _repeats(names: tuple[str, ...], cells: Sequence[Any]) -> bool:
    return len(names) > 1 and names == tuple(as_text(cell).strip() for cell in cells[: len(names)])
