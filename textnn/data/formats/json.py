"""JSON and JSON Lines. Numbers stay as they are written."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO, Any

from textnn.data.files import File
from textnn.data.formats.objects import objects_table, rows_within
from textnn.data.table import Malformed, Number, Table
from textnn.runtime.errors import TextnnError

_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None, strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")
_PIECE = 1 << 20
_LARGEST_OBJECT = 100_000_000


def json_table(file: File) -> Table:
    """A value a line, an array of rows, or one object that holds the rows, whatever the file's suffix."""
    file = replace(file, config=file.config.model_copy(update={"encoding": file.config.encoding or "utf-8"}))
    head = file.head(_PIECE).lstrip()
    first, *others = [line.strip() for line in re.split(r"[\r\n]+", head, maxsplit=2)]
    named_lines = file.config.format == "jsonl" or file.suffix in (".jsonl", ".ndjson")
    spread = first in ("[", "{") or bool(re.match(r"\[\s*[{\[]", first))
    several = any(others) and not isinstance(_decode(first), Malformed)
    if several or not head or (named_lines and not spread):
        return objects_table(file.name, "JSON Lines", partial(_line_values, file), "line")
    if head.startswith("["):
        return objects_table(file.name, "a JSON array", partial(_values, file, in_array=True), "line")
    roomy = replace(file, slack=_LARGEST_OBJECT)  # one object may hold every row
    values = [value for _, value in islice(_values(roomy, in_array=False), 2)]
    rows = rows_within(values[0]) if len(values) == 1 and isinstance(values[0], dict) else None
    if rows is None:
        return objects_table(file.name, "JSON", partial(_values, file, in_array=False), "line")
    return objects_table(file.name, "JSON", lambda: enumerate(rows, 1), "row")


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', head))


def _decode(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return Malformed(f"{_complaint(error)}. Write one whole JSON value a line.")
    except RecursionError:
        return Malformed("the JSON is nested too deeply. Write a flat object.")


def _complaint(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"


def _line_values(file: File) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if text := line.lstrip("\ufeff").strip():
            yield number, _decode(text)


def _values(file: File, in_array: bool) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else values that follow one another, each with the line where it starts."""
    with file.open_text() as stream:
        cursor = _Cursor(file, stream)
        if in_array:
            cursor.take("[")
        while cursor.peek() not in ("", "]"):
            yield cursor.line, cursor.value()
            cursor.take(",")
        if cursor.take("]") != in_array or cursor.peek():
            raise TextnnError(
                f"{file.name}, line {cursor.line}: the JSON is cut short, or goes on past its end. Save the file again."
            )


class _Cursor:
    """A place in a stream of JSON, which holds little more than the value that is being read."""

    def __init__(self, file: File, stream: IO[str]) -> None:
        self._file, self._stream = file, stream
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                where = f"{self._file.name}, line {self.line}"
                raise TextnnError(f"{where}: the JSON is nested too deeply. Write flat objects.") from None
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut_short and self._read_more():
                    continue
                self._move(error.pos)
                where = f"{self._file.name}, line {self.line}"
                raise TextnnError(f"{where}: {_complaint(error)}. Mend it there.") from None
            if end < len(self._text) or not self._read_more():
                self._move(end)
                return value

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = self._text[self._at :]
        self._file.check_length(held, self.line)
        if piece := self._stream.read(max(_PIECE, len(held))):
            self._text, self._at = held + piece, 0
        return bool(piece)
