"""Standard input and named pipes, which can be read only once."""

import select
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from textnn.config.data import DataConfig
from textnn.data.files import File
from textnn.data.table import Malformed, Record, Table, too_long
from textnn.runtime.errors import TextnnError

_NAME = "standard input"
_NOT_UTF8 = Malformed("this is not UTF-8 text. Convert it, or give it as a file.")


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
                    yield _record(number, line)
                unfinished.clear()
            unfinished += piece[end:]
            if len(unfinished) > 4 * most_characters + 4:
                raise too_long(f"{_NAME}, line {number + 1}", most_characters)
            if not _has_more(stream):
                yield number, None
        yield from (_record(n, line) for n, line in enumerate(unfinished.splitlines(), number + 1))

    return Table(_NAME, "plain text, utf-8", records, ("text",), fixed=True)


def copy_of_pipe(pipe: IO[bytes], name: str, config: DataConfig) -> File:
    """Finding a table's form takes more than one pass, so it is read from a temporary file."""
    folder = tempfile.TemporaryDirectory(prefix="textnn-")
    path = Path(folder.name, Path(name).name)
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return File(path, name, config, owner=folder)


def _record(number: int, line: bytearray) -> Record:
    try:
        return number, (line.decode("utf-8-sig" if number == 1 else "utf-8"),)
    except UnicodeDecodeError:
        return number, _NOT_UTF8


def _has_more(stream: IO[bytes]) -> bool:
    with suppress(OSError, ValueError):  # not every stream can be asked
        return bool(select.select([stream], [], [], 0.002)[0])
    return False
