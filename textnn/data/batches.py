"""A table's records, checked and gathered into batches of rows."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from textnn.data.formats.delimited import separator_name
from textnn.data.labels import label_names
from textnn.data.layout import Layout
from textnn.data.omissions import Omissions
from textnn.data.rows import KeptColumn, Request, Rows
from textnn.data.table import Cells, Malformed, Record, as_text, is_empty, too_long
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted

_MOST_CHARACTERS, _MOST_ROWS = 4 << 20, 1 << 16
_LINE_BREAK = re.compile(r"[\r\n]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")

_Row = tuple[int, str | None, list[Any]]
"""A line, its text (None if the row is malformed) and the other cells that are read."""


class Batcher:
    """One pass over one table."""

    def __init__(self, layout: Layout, request: Request, separator: str | None, omissions: Omissions) -> None:
        self._table = layout.table
        self._header = layout.header
        self._choice = layout.choice
        self._purpose = request.purpose
        self._config = request.config
        self._separator = separator
        self._omissions = omissions
        choice = layout.choice
        others = [i for i in (choice.tags, choice.group, choice.split) if i is not None]
        self._kept = [*choice.label, *others]
        self._least = max([self._header.fields.start, *(i + 1 for i in (*choice.text, *self._kept))])
        self._kept += choice.carried

    def __iter__(self) -> Iterator[Rows]:
        rows: list[_Row] = []
        size = 0
        for row in self._rows():
            if row is not None:
                rows.append(row)
                size += len(row[1] or "")
            if rows and (row is None or size >= _MOST_CHARACTERS or len(rows) >= _MOST_ROWS):
                yield self._batch(rows)
                rows, size = [], 0
        if rows:
            yield self._batch(rows)

    def _rows(self) -> Iterator[_Row | None]:
        """None asks for a batch of the rows so far."""
        kept, texts, limit = self._kept, self._choice.text, self._config.max_text_chars
        for line, cells in self._checked_records():
            if cells is None:
                yield None
            elif isinstance(cells, Malformed):
                self._skip(line, cells)
                if self._purpose == "predict":
                    yield line, None, [None] * len(kept)
            else:
                text = as_text(cells[texts[0]]) if len(texts) == 1 else _joined([cells[i] for i in texts])
                if len(text) > limit:
                    raise too_long(self._place(line), limit)
                others = [cells[i] if i < len(cells) else None for i in kept]
                if self._purpose == "language":
                    yield from ((line, part, others) for part in _lines(text) if part.strip())
                else:
                    yield line, text, others

    def _checked_records(self) -> Iterator[Record]:
        """The records below the header, without empty rows. One that lacks the table's shape is malformed."""
        header, predicting = self._header, self._purpose == "predict"
        # To `predict`, an empty row counts unless it is a gap in a grid of several columns.
        keep_empty = predicting and (self._table.names is not None or header.width == 1)
        last_name = header.names[-1] if header.names and header.line and not predicting else None
        for line, cells in self._table.records():
            if cells is None or isinstance(cells, Malformed):
                if cells is None or line > header.line:
                    yield line, cells
            elif line <= header.line or (not keep_empty and is_empty(cells)):
                continue
            elif not self._least <= len(cells) < header.fields.stop:
                yield line, self._refit(cells)
            elif last_name and last_name in cells and self._repeats_header(cells):
                self._omissions.headers.add(self._place(line))
            else:
                if len(cells) > header.width and not is_empty(cells[header.width :]):
                    self._omissions.stray_cells.add(self._place(line))
                yield line, cells

    def _refit(self, cells: Cells) -> Cells | Malformed:
        """A row with too few or too many cells, where it can mean only one thing."""
        header, separator = self._header, self._table.separator
        if header.width == 1 and separator:
            return [separator.join(cells)]
        # After a separator in prose comes a space, and then the last cell may be a piece of the text.
        last = as_text(cells[header.width - 1]) if len(cells) > header.width else " "
        if is_empty(cells[header.width :]) and not last.startswith(" "):
            return cells
        found = f"{counted(len(cells), 'field')} where {'the header has' if header.names else 'rows have'}"
        if not separator:
            return Malformed(f"{found} {header.width}. Give every row the same cells.")
        if len(cells) < self._least:
            return Malformed(f"{found} {header.width}. Fill in the row, or quote texts that hold line breaks.")
        return Malformed(f"{found} {header.width}. Quote texts that contain {separator_name(separator)}.")

    def _repeats_header(self, cells: Cells) -> bool:
        names = self._header.names or ()
        return len(names) > 1 and names == tuple(as_text(c).strip("\ufeff ") for c in cells[: len(names)])

    def _skip(self, line: int, fault: Malformed) -> None:
        if self._config.on_error == "stop":
            raise TextnnError(f"{self._place(line)}: {fault.reason} To leave such rows out, set data.on_error=skip.")
        self._omissions.malformed.add(self._place(line))

    def _place(self, line: int) -> str:
        return f"{self._table.name}, {self._table.unit} {line}"

    def _batch(self, rows: list[_Row]) -> Rows:
        lines, texts, others = zip(*rows, strict=True)
        cells = dict(zip(self._kept, zip(*others, strict=True), strict=True))
        choice = self._choice
        tags, group, split = (
            None if i is None else _strings([as_text(cell).strip() for cell in cells[i]])
            for i in (choice.tags, choice.group, choice.split)
        )
        skipping = self._purpose == "predict" and self._config.on_error == "skip"
        return Rows(
            self._table.name,
            np.array(lines, np.int64),
            _strings([text or "" for text in texts]),
            [_label_lists(cells[i], self._separator) for i in choice.label],
            tags,
            group,
            split,
            np.array([text is None for text in texts]) if skipping else None,
            [self._carried(i, cells[i]) for i in choice.carried],
        )

    def _carried(self, position: int, cells: Cells) -> KeptColumn:
        names, types = self._header.names, self._table.types
        name = names[position] if names and names.count(names[position]) == 1 else ""
        return KeptColumn(name or f"column_{position}", cells, types[position] if types else None)


def _lines(text: str) -> list[str]:
    return _LINE_BREAK.split(text) if "\n" in text or "\r" in text else [text]


def _joined(cells: Cells) -> str:
    return " ".join(filter(None, map(as_text, cells)))


def _strings(texts: Sequence[str]) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:  # JSON can hold half of an emoji, where a text was cut short
        return pa.array([_SURROGATE.sub("\ufffd", text) for text in texts], pa.large_string())


def _label_lists(cells: Cells, separator: str | None) -> pa.Array:
    known = {cell: label_names(cell, separator) for cell in {c for c in cells if isinstance(c, str)}}
    lists = [known[cell] if isinstance(cell, str) else label_names(cell, separator) for cell in cells]
    offsets = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    names = _strings([name for names in lists for name in names])
    return pa.ListArray.from_arrays(offsets, names.cast(pa.string()), mask=pa.array(np.diff(offsets) == 0))
