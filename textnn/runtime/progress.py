"""Bars, notes and warnings on standard error, for the command line and the Python API alike."""

import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm

# Control codes, line separators and the marks that reverse the direction of what follows.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_quiet = ContextVar("quiet", default=False)
_verbose = ContextVar("verbose", default=False)
_said = ContextVar[set[str] | None]("said", default=None)


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would obey written as an escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_json(value: object) -> str:
    """One line of JSON. Other scripts stay readable, unless the line holds something a terminal would obey."""
    line = json.dumps(value, ensure_ascii=False)
    return line if printable(line) == line else json.dumps(value)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: the first few, and how many more there are."""
    shown = [name if len(name) <= 60 else f"{name[:27]}...{name[-30:]}" for name in map(str, names)]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def note(message: str) -> None:
    if not _quiet.get():
        bars = sys.modules.get("tqdm")  # which is slow to import, and has no bar to make room in until it is
        _write(bars.tqdm.write if bars else print, printable(message))


def _write(write: Callable[..., None], line: str) -> None:
    """The work goes on when whoever read about it has gone, as `head` does."""
    try:
        write(line, file=sys.stderr)
    except BrokenPipeError:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def detail(message: str) -> None:
    """A note for `--verbose`."""
    if _verbose.get():
        note(message)


def warn(message: str) -> None:
    said = None if _quiet.get() else _said.get()
    if said is None or message not in said:
        note(f"warning: {message}")
    if said is not None:
        said.add(message)


def repeat(line: str) -> None:
    """A note or a warning that another process gave."""
    if line.startswith("warning: "):
        warn(line.removeprefix("warning: "))
    else:
        note(line)


class _Log(io.StringIO):
    """Turns each drawing of a bar into a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            _write(print, text.strip())
        return len(text)


def bar(description: str, unit: str, total: int | None = None, initial: int = 0) -> "tqdm[NoReturn]":
    """A bar in a terminal; anywhere else, a line every ten seconds."""
    from tqdm import tqdm

    live = sys.stderr.isatty()
    return tqdm(
        desc=description,
        unit=f" {unit}",
        total=total,
        initial=initial,
        file=sys.stderr if live else _Log(),
        leave=False,
        dynamic_ncols=live,
        bar_format=None if live or total is None else "  {desc}: {percentage:.0f}% {r_bar}",
        mininterval=0.2 if live else 10,
        maxinterval=60,
        delay=0 if live else 10,
        disable=_quiet.get(),
    )


@contextmanager
def quiet(on: bool = True) -> Iterator[None]:
    token = _quiet.set(on or _quiet.get())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def one_job(verbose: bool = False) -> Iterator[None]:
    """Within it, each warning is given once."""
    tokens = _said.set(set()), _verbose.set(verbose)
    try:
        yield
    finally:
        _said.reset(tokens[0])
        _verbose.reset(tokens[1])
