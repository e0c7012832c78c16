"""JSON and JSON Lines. Numbers stay as they are written."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

from textnn.data.files import File, Unreadable
from textnn.data.formats.objects import TOO_DEEP, numbered, objects_table, rows_within
from textnn.data.rows import SplitName
from textnn.data.table import JsonNumber, Malformed, Table, too_long
from textnn.runtime.errors import TextnnError

_DECODER = json.JSONDecoder(parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=float, strict=False)
_SIGN = re.compile(r"[^\s\ufeff,]|\Z")
_SPREAD = re.compile(r"[\[{][ \t]*([\r\n]|\Z)|\[\s*[{\[]")
_PIECE, _LARGEST_OBJECT = 1 << 20, 100_000_000
_LONGEST_WORD = 12  # of those that the end of a piece may cut: -Infinity, or the two escapes of an emoji


def json_table(file: File, split: SplitName) -> Table:
    """A value a line, an array of rows, or one object that holds the rows, whatever the file's suffix."""
    file = file.as_utf8()
    if _has_a_value_a_line(file):
        return objects_table(file.name, "JSON Lines", partial(_line_values, file), "line", "jsonl")
    if file.head().lstrip().startswith("["):
        return objects_table(file.name, "a JSON array", partial(_values, file, in_array=True), "line", "json")
    values = [value for _, value, _ in islice(_values(file), 2)]
    alone = len(values) == 1 and isinstance(values[0], dict)
    rows, form = rows_within(file.name, "JSON", values[0], split) if alone else (None, "JSON")
    if rows is None:
        return objects_table(file.name, form, partial(_values, file), "line", "json")
    return objects_table(file.name, form, numbered(rows), "row", "json")


def _has_a_value_a_line(file: File) -> bool:
    named = file.config.format == "jsonl" or file.suffix in (".jsonl", ".ndjson")
    if named and not _SPREAD.match(file.head().lstrip()):
        return True
    first, *others = re.split(r"[\r\n]+", file.head(_PIECE).strip(), maxsplit=1)
    return not first or (bool(others) and not isinstance(_decode(first.strip()), Malformed))


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', head))


def _decode(line: str) -> Any:
    """`line` has no outer spaces."""
    try:
        value, end = _DECODER.raw_decode(line)
    except json.JSONDecodeError as error:
        return Malformed(f"{_complaint(error)}. Write one whole JSON value a line.")
    except RecursionError:
        return TOO_DEEP
    return value if end == len(line) else Malformed("the line goes on after its JSON. Write one JSON value a line.")


def _complaint(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"


def _line_values(file: File) -> Iterator[tuple[int, Any, str]]:
    for number, line in enumerate(file.lines(), 1):
        if text := line.strip():
            yield number, _decode(text), line


def _values(file: File, in_array: bool = False) -> Iterator[tuple[int, Any, None]]:
    """The items of an array, or else values that follow one another, each with the line where it starts."""
    longest = 6 * file.longest_row if in_array else file.config.max_text_chars + _LARGEST_OBJECT
    with file.open_text() as stream:
        cursor = _Cursor(file, stream, longest)
        if in_array:
            cursor.pass_over("[")
        while cursor.sign() not in ("]", ""):
            yield cursor.line, cursor.value(), None
        if (in_array and not cursor.pass_over("]")) or cursor.sign():
            problem = "the JSON is cut short, or goes on past its end"
            raise Unreadable(f"{file.name}, line {cursor.line}: {problem}. Save it again.")


class _Cursor:
    """A place in a stream of JSON, of which it holds the next value and a little more."""

    def __init__(self, file: File, stream: IO[str], longest: int) -> None:
        self._file, self._stream, self._longest = file, stream, longest
        self._text, self._at = "", 0
        self.line = 1

    def sign(self) -> str:
        """Goes to the next character that is no space or comma, and gives it. At the end there is none."""
        while True:
            found = _SIGN.search(self._text, self._at)
            assert found
            self._go(found.start())
            if found[0] or not self._read_on():
                return found[0]

    def pass_over(self, sign: str) -> bool:
        there = self.sign() == sign
        self._go(self._at + there)
        return there

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise TextnnError(f"{self._file.name}, line {self.line}: {TOO_DEEP.reason}") from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_WORD > len(self._text)
                line = self.line + self._text.count("\n", self._at, error.pos)
                if not cut or not self._read_on():
                    raise Unreadable(f"{self._file.name}, line {line}: {_complaint(error)}. Mend it there.") from None
            else:
                if end + _LONGEST_WORD <= len(self._text) or not self._read_on():  # a number may go on
                    self._go(end)
                    return value

    def _go(self, place: int) -> None:
        self.line += self._text.count("\n", self._at, place)
        self._at = place

    def _read_on(self) -> bool:
        """Doubles what is held, unless the stream has ended."""
        held = len(self._text) - self._at
        if held > self._longest:
            raise too_long(f"{self._file.name}, line {self.line}", self._file.config.max_text_chars)
        if more := self._stream.read(max(_PIECE, min(held, self._longest - held))):
            self._text, self._at = self._text[self._at :] + more, 0
            self._file.check_decoded(self._text, self.line)
        return bool(more)
