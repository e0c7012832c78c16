"""Plain text, one text a line, and fastText's lines, whose labels are words that start with `__label__`."""

import re
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from textnn.data.files import BYTE_ORDER_MARK, File
from textnn.data.table import Malformed, Record, Table, too_long
from textnn.runtime.errors import TextnnError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_LABEL_IN_NO_CELL = re.compile(r"^__label__[^\s,;|]+\s|[^\s,;|] __label__\S+$")
_NOT_UTF8 = Malformed("this is not UTF-8 text. Convert it, or give it as a file.")


def text_table(file: File, label: str | None = None) -> Table:
    """With a label, every line that is not blank has that label."""

    def records() -> Iterator[Record]:
        for number, line in enumerate(file.lines(), 1):
            text = line.rstrip("\r\n")
            if label is None:
                yield number, (text, line)
            elif text.strip():
                yield number, (text, (label,), line)

    form = f"plain text, {file.encoding}" + (f", labelled {label} by its name" if label else "")
    names = ("text", "label") if label else ("text",)
    return Table(file.name, form, records, names, fixed=True, format="text", warnings=file.warnings)


def fasttext_table(file: File) -> Table:
    def records() -> Iterator[Record]:
        for number, line in enumerate(file.lines(), 1):
            pieces = _LABEL.split(line)
            yield number, ("".join(pieces[::2]).strip(), pieces[1::2] or None, line)

    form = f"fastText lines, {file.encoding}"
    return Table(file.name, form, records, ("text", "label"), fixed=True, format="fasttext")


def looks_like_fasttext(head: str, named_as_table: bool = False) -> bool:
    """A table's cells may hold such labels too, but then it has a header, or a separator beside them."""
    marker = _LABEL_IN_NO_CELL if named_as_table else _LABEL
    marked = [bool(marker.search(line)) for line in re.split(r"[\r\n\ufeff]", head) if line.strip()]
    return 2 * sum(marked) >= len(marked) > 0 and (marked[0] or not named_as_table)


def standard_input() -> Any:
    if sys.stdin is None:
        raise TextnnError("Standard input is closed. Name a file instead.")
    return sys.stdin.buffer


def stdin_table(most_characters: int) -> Table:
    """One text a line. Lines are passed on as soon as no more are waiting."""

    def records() -> Iterator[Record]:
        stream, number = standard_input(), 0
        unfinished = bytearray()
        while piece := stream.read1(1 << 20):
            # A CR at the very end may be the first half of a CRLF.
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
            if end:
                for line in (unfinished + piece[:end]).splitlines():
                    number += 1
                    yield number, _decoded(line)
                unfinished.clear()
            unfinished += piece[end:]
            if len(unfinished) > 4 * most_characters + 4:
                raise too_long(f"standard input, line {number + 1}", most_characters)
            if not _has_more(stream):
                yield number, None
        yield from enumerate(map(_decoded, unfinished.splitlines()), number + 1)

    return Table("standard input", "plain text, utf-8", records, ("text",), fixed=True, format="text")


def _decoded(line: bytearray) -> tuple[str] | Malformed:
    try:
        return (line.decode().lstrip(BYTE_ORDER_MARK),)
    except UnicodeDecodeError:
        return _NOT_UTF8


def _has_more(stream: IO[bytes]) -> bool:
    with suppress(OSError, ValueError):  # not every stream can be asked
        return bool(select.select([stream], [], [], 0.002)[0])
    return False
