"""CSV, TSV and their relatives."""

import csv
from collections import deque
from collections.abc import Iterator
from functools import partial

from textnn.data.files import File
from textnn.data.table import Malformed, Record, Table

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_BAD_QUOTE = Malformed(
    'a quote opens a cell and does not close it. End the cell with ", and write "" for a quote inside it.'
)


def delimited_table(file: File, separator: str) -> Table:
    quoted = separator not in "\t|" or _is_quoted(file, separator)
    between = _SEPARATORS.get(separator, repr(separator))
    form = f"{file.encoding}, separated by {between}{'' if quoted else ', unquoted'}"
    records = partial(_quoted_records if quoted else _unquoted_records, file, separator)
    return Table(file.name, form, records, separator=separator)


def find_separator(file: File) -> str:
    head = file.head()
    if file.config.separator:
        return file.config.separator
    if file.config.format == "tsv" or (file.suffix == ".tsv" and "\t" in head):
        return "\t"
    import clevercsv

    dialect = clevercsv.Detector().detect(head.replace("\0", ""), delimiters=list(_SEPARATORS))
    return (dialect and dialect.delimiter) or ("\t" if file.suffix == ".tsv" else ",")


def _is_quoted(file: File, separator: str) -> bool:
    """Whether all of the file parses strictly, with no quote that joins otherwise complete rows."""
    for lines, cells in _parse(file, separator):
        if cells is None:
            return False
        if len(lines) > 1 and all(line.count(separator) >= len(cells) - 1 for line in lines if line.strip()):
            return False
    return True


def _unquoted_records(file: File, separator: str) -> Iterator[Record]:
    for number, line in enumerate(file.lines(), 1):
        yield number, line.rstrip("\r\n").split(separator)


def _quoted_records(file: File, separator: str) -> Iterator[Record]:
    number = 1
    for lines, cells in _parse(file, separator):
        yield number, _BAD_QUOTE if cells is None else cells
        number += len(lines)


def _parse(file: File, separator: str) -> Iterator[tuple[list[str], list[str] | None]]:
    """Each row's lines and cells. A row that fails has no cells, and the next starts on the line after it."""
    source = file.lines()
    again: deque[str] = deque()

    def rest_of_row(lines: list[str]) -> Iterator[str]:
        yield lines[0]
        room = file.longest_row
        while room > 0 and (line := again.popleft() if again else next(source, "")):
            room -= len(line) + 50  # a short line takes more memory than its characters
            lines.append(line)
            yield line

    while line := again.popleft() if again else next(source, ""):
        lines = [line]
        if '"' not in line:
            yield lines, line.rstrip("\r\n").split(separator)
        elif (cells := _strict_row(rest_of_row(lines), separator)) is not None:
            yield lines, cells
        else:
            again.extendleft(reversed(lines[1:]))
            yield [line], None


def _strict_row(lines: Iterator[str], separator: str) -> list[str] | None:
    callers_limit = csv.field_size_limit(2**31 - 1)
    try:
        return next(csv.reader(lines, delimiter=separator, strict=True))
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(callers_limit)
