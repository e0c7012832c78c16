"""CSV, TSV and their relatives."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from functools import partial

from textnn.data.files import File
from textnn.data.table import Malformed, Record, Table

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_BAD_QUOTE = Malformed(
    'a quote opens a cell and does not close it. End the cell with ", and write "" for a quote inside it.'
)
_ENDLESS_QUOTE = Malformed(
    'a quote opens a cell that runs past data.max_text_chars. End the cell with ", or raise that limit.'
)


def delimited_table(file: File, separator: str) -> Table:
    quoted = separator not in "\t|" or _is_quoted(file, separator)
    form = f"{file.encoding}, separated by {separator_name(separator)}{'' if quoted else ', unquoted'}"
    records = partial(_quoted_records if quoted else _unquoted_records, file, separator)
    return Table(file.name, form, records, separator=separator)


def separator_name(separator: str) -> str:
    return _SEPARATORS.get(separator, repr(separator))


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
        if isinstance(cells, Malformed):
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
        yield number, cells
        number += len(lines)


def _parse(file: File, separator: str) -> Iterator[tuple[list[str], list[str] | Malformed]]:
    """Each row's lines and cells. After a malformed row, reading goes on from its second line."""
    source = file.lines()
    padded = _is_padded(file.head(), separator)
    again: deque[str] = deque()

    def rest_of_row(lines: list[str]) -> Iterator[str]:
        yield lines[0]
        room = file.longest_row
        while room > 0 and (line := again.popleft() if again else next(source, "")):
            room -= len(line) + 4  # a short line takes more memory than its characters
            lines.append(line)
            yield line

    while line := again.popleft() if again else next(source, ""):
        lines = [line]
        if '"' not in line and not padded:
            yield lines, line.rstrip("\r\n").split(separator)
        elif (cells := _strict_row(rest_of_row(lines), separator, padded)) is not None:
            yield lines, cells
        else:
            again.extendleft(reversed(lines[1:]))
            overlong = sum(map(len, lines)) + 4 * len(lines) >= file.longest_row
            yield [line], _ENDLESS_QUOTE if overlong else _BAD_QUOTE


def _is_padded(head: str, separator: str) -> bool:
    """Whether the file was typed with a space after every separator, or at least before unquoted cells."""
    lines = re.sub(r'"[^"]*("|$)', " _", head).splitlines()
    tight = re.compile(rf"{re.escape(separator)}[^ ]")
    whole = [line for line in lines[:-1] or lines if line.strip()]
    return separator in ",;" and all(f"{separator} " in line and not tight.search(line) for line in whole)


def _strict_row(lines: Iterator[str], separator: str, padded: bool) -> list[str] | None:
    callers_limit = csv.field_size_limit(2**31 - 1)
    try:
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True))
    except csv.Error:
        return None
    finally:
        csv.field_size_limit(callers_limit)
