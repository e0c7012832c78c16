"""JSON and JSON Lines. Numbers stay as they are written."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

from textnn.data.files import File
from textnn.data.formats.objects import TOO_DEEP, objects_table, rows_within
from textnn.data.rows import SplitName
from textnn.data.table import JsonNumber, Malformed, Table, too_long
from textnn.runtime.errors import TextnnError

_DECODER = json.JSONDecoder(parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None, strict=False)
_SIGN = re.compile(r"[^\s\ufeff,]|\Z")
_PIECE, _LARGEST_OBJECT = 1 << 20, 100_000_000
_ROWS_READ_WHOLE = 10
"""An array is streamed only if it is longer than this many of the longest rows, since ijson knows no NaN or lines."""


def json_table(file: File, split: SplitName) -> Table:
    """A value a line, an array of rows, or one object that holds the rows, whatever the file's suffix."""
    file = file.as_utf8()
    head = file.head(_PIECE).lstrip()
    first, *others = [line.strip() for line in re.split(r"[\r\n]+", head, maxsplit=2)]
    named_lines = file.config.format == "jsonl" or file.suffix in (".jsonl", ".ndjson")
    spread = first in ("[", "{") or bool(re.match(r"\[\s*[{\[]", first))
    several = any(others) and not isinstance(_decode(first), Malformed)
    if several or not head or (named_lines and not spread):
        return objects_table(file.name, "JSON Lines", partial(_line_values, file), "line", "jsonl")
    if head.startswith("["):
        return objects_table(file.name, "a JSON array", partial(_values, file, in_array=True), "line", "json")
    values = [value for _, value in islice(_values(file), 2)]
    alone = len(values) == 1 and isinstance(values[0], dict)
    rows, form = rows_within(file.name, "JSON", values[0], split) if alone else (None, "JSON")
    if rows is None:
        return objects_table(file.name, form, partial(_values, file), "line", "json")
    return objects_table(file.name, form, lambda: enumerate(rows, 1), "row", "json")


def looks_like_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', head))


def _decode(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return Malformed(f"{_complaint(error)}. Write one whole JSON value a line.")
    except RecursionError:
        return TOO_DEEP


def _complaint(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"


def _line_values(file: File) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if text := line.strip():
            yield number, _decode(text)


def _values(file: File, in_array: bool = False) -> Iterator[tuple[int, Any]]:
    """The items of an array, or else values that follow one another, each with the line where it starts."""
    limit = _ROWS_READ_WHOLE * file.longest_row if in_array else file.config.max_text_chars + _LARGEST_OBJECT
    text = file.head(limit)
    if len(text) + 1 >= limit:
        if not in_array:
            raise TextnnError(f"{file.name} is too big for one object. Write JSON Lines, or raise data.max_text_chars.")
        del text
        yield from enumerate(_streamed_items(file), 1)
        return
    file.check_decoded(text)
    line, start, end = 1, 0, text.index("[") + 1 if in_array else 0
    while (found := _SIGN.search(text, end)) and found[0] not in "]":
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise TextnnError(f"{file.name}, line {line}: {TOO_DEEP.reason}") from None
        except json.JSONDecodeError as error:
            raise TextnnError(f"{file.name}, line {error.lineno}: {_complaint(error)}. Mend it there.") from None
        yield line, value
    if "".join(_SIGN.findall(text, end)) != ("]" if in_array else ""):
        line += text.count("\n", start, end)
        raise TextnnError(f"{file.name}, line {line}: the JSON is cut short, or goes on past its end. Save it again.")


def _streamed_items(file: File) -> Iterator[Any]:
    import ijson

    count = pending = 0

    def read(size: int) -> bytes:
        nonlocal pending
        pending += size
        if pending > 6 * file.longest_row:
            raise too_long(f"{file.name}, item {count + 1}", file.config.max_text_chars)
        return stream.read(size).removeprefix("\ufeff").encode(errors="surrogatepass")

    with file.open_text() as stream:
        try:
            for item in ijson.items(SimpleNamespace(read=read), "item", buf_size=_PIECE):
                count, pending = count + 1, 0
                yield item
        except (ijson.JSONError, UnicodeError):
            raise TextnnError(f"{file.name}, item {count + 1}: this is not valid JSON. Mend it there.") from None
