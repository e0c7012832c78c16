"""CSV, TSV and their relatives."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from typing import Self

from textnn.data.files import File
from textnn.data.table import Malformed, Record, Table
from textnn.runtime.errors import TextnnError

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SUFFIXES = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_ESCAPE = re.compile(r'\\(["\\])')
_BAD_QUOTE = Malformed(
    'a quote opens a cell and does not close it. End the cell with ", and write "" for a quote inside it.'
)
_ENDLESS_QUOTE = Malformed(
    'a quote opens a cell that runs past data.max_text_chars. End the cell with ", or raise that limit.'
)


def separator_name(separator: str) -> str:
    return _SEPARATORS.get(separator, repr(separator))


def find_separator(file: File) -> str:
    head, usual = file.head(), _SUFFIXES.get(file.suffix, ",")
    if head[:100].count("\0") > len(head[:100]) / 4:
        raise TextnnError(f"{file.name} is not {file.encoding} text. Set data.encoding, such as utf-16-le.")
    if file.config.separator or file.config.format == "tsv":
        return file.config.separator or "\t"
    if file.suffix in _SUFFIXES and usual in head:
        return usual
    import clevercsv

    # It would try ' ` and ~ as quotes, and it gives no answer where two of those fit equally well.
    text = re.sub("[\0'`~]", "", head).encode(errors="replace").decode()
    dialect = clevercsv.Detector().detect(text, delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or usual


class Delimited(Table):
    """A quote in a quoted cell is doubled, or else has a backslash before it, as Spark writes.

    Tabs and bars need no quoting, so there one row that parses neither way shows that quotes are only text.
    So does a quote that joins lines which could each be a row, unless as many rows need their quotes.
    """

    def __init__(self, file: File, separator: str) -> None:
        form = f"{file.encoding}, separated by {separator_name(separator)}"
        super().__init__(file.name, form, self._records, format="csv", separator=separator)
        self.settled = separator not in "\t|"
        self._file, self._separator = file, separator
        self._padded = _is_padded(file.head(), separator)
        self._quoted, self._escaped = True, False

    def _records(self) -> Iterator[Record]:
        rows, number = _Rows(self._file, self._separator, self._padded), 1
        while line := rows.next_line():
            cells: list[str] | Malformed | None = None
            if self._quoted and (self._padded or '"' in line):
                cells = self._quoted_cells(rows, line)
            if cells is _ENDLESS_QUOTE and self._file.config.on_error == "stop":  # the rest is not worth sniffing
                raise TextnnError(f"{self.name}, line {number}: {_ENDLESS_QUOTE.reason}")
            yield number, cells or line.rstrip("\r\n").split(self._separator)
            number += len(rows.lines) if isinstance(cells, list) else 1
        self.settled = True

    def _quoted_cells(self, rows: "_Rows", line: str) -> list[str] | Malformed | None:
        """None once the file has turned out not to be quoted."""
        cells = rows.parse(line, self._escaped)
        if cells is None and not self._escaped and '\\"' in "".join(rows.lines):
            cells = rows.parse(rows.rewind(), escaped=True)
            self._escaped = cells is not None
        if cells is not None and not self.settled and self._joins_whole_rows(rows.lines, cells):
            self.settled = self._is_quoted_on_balance()
            cells = cells if self.settled else None
        if cells is not None:
            return cells
        rows.rewind()
        if self.settled:
            return _ENDLESS_QUOTE if rows.room < 0 else _BAD_QUOTE
        self._quoted, self.settled, self.form = False, True, f"{self.form}, unquoted"
        return None

    def _joins_whole_rows(self, lines: list[str], cells: list[str]) -> bool:
        return len(lines) > 1 and all(line.count(self._separator) >= len(cells) - 1 for line in lines if line.strip())

    def _is_quoted_on_balance(self) -> bool:
        """From a pass of its own over the whole file."""
        rows, balance = _Rows(self._file, self._separator, self._padded), 0
        while line := rows.next_line():
            if (cells := rows.parse(line, self._escaped)) is None:
                return False
            if self._joins_whole_rows(rows.lines, cells):
                balance -= 1
            elif len(rows.lines) > 1 or any(self._separator in cell for cell in cells):
                balance += 1
        return balance >= 0


class _Rows:
    """Feeds one `csv.reader`, and keeps the lines of the latest row so that they can be read again."""

    def __init__(self, file: File, separator: str, padded: bool) -> None:
        self._source, self._longest = file.lines(), file.longest_row
        self._reader = csv.reader(self, delimiter=separator, skipinitialspace=padded, strict=True)
        self._again: deque[str] = deque()
        self._escaped = False
        self.lines: list[str] = []
        self.room = 0

    def next_line(self) -> str:
        return self._again.popleft() if self._again else next(self._source, "")

    def parse(self, first: str, escaped: bool) -> list[str] | None:
        self._again.appendleft(first)
        self.lines, self.room, self._escaped = [], self._longest, escaped
        callers_limit = csv.field_size_limit(2**31 - 1)
        try:
            return next(self._reader)
        except csv.Error:
            return None
        finally:
            csv.field_size_limit(callers_limit)

    def rewind(self) -> str:
        """The row's first line. Reading goes on from its second."""
        self._again.extendleft(reversed(self.lines[1:]))
        return self.lines[0]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if self.room < 0 or not (line := self.next_line()):
            raise StopIteration
        self.room -= len(line) + 4  # a short line takes more memory than its characters
        self.lines.append(line)
        return _ESCAPE.sub(lambda escape: escape[1].replace('"', '""'), line) if self._escaped else line


def _is_padded(head: str, separator: str) -> bool:
    """Whether the file was typed with a space after every separator, or at least before unquoted cells."""
    lines = re.sub(r'"[^"]*("|$)', " _", head).splitlines()
    tight = re.compile(rf"{re.escape(separator)}[^ ]")
    whole = [line for line in lines[:-1] or lines if line.strip()]
    return separator in ",;" and all(f"{separator} " in line and not tight.search(line) for line in whole)
