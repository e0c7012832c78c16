"""Rows and their results into a file, which appears whole or not at all."""

import csv
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import msgspec
from zlib_ng import gzip_ng

from textnn.data.atomic import writing
from textnn.data.carried import Carried
from textnn.data.files import COMPRESSIONS
from textnn.data.values import guarded_cell, json_lines
from textnn.data.write_parquet import Parquet
from textnn.runtime.results import Results

Write = Callable[[Carried, Results], None]

FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
SEPARATORS = {"csv": ",", "tsv": "\t", "psv": "|"}
_GZIP_LEVEL = 2  # for speed: gzip's own default is 6


@contextmanager
def writer(path: Path, form: str, example: Results, check: Callable[[], None] = lambda: None) -> Iterator[Write]:
    """`example` has a row of the fields that are added to the input's. `check` may refuse the finished file."""
    with writing(path) as raw, _compressed(raw, path) as file:
        if form in ("jsonl", "text"):
            with _behind(lambda rows, fields: _write_lines(file, form, rows, fields)) as write:
                yield write
        else:  # a header or a schema is known only after the last row, so the rows wait on disk
            beside = Path(raw.name).parent if Path(raw.name).is_file() else None
            with tempfile.TemporaryFile(dir=beside) as spool:
                table = Parquet(spool, example) if form == "parquet" else _Delimited(spool, example, SEPARATORS[form])
                with _behind(table.add) as write:
                    yield write
                table.write(file)
        check()


@contextmanager
def _behind(write: Write) -> Iterator[Write]:
    """Writes a batch in a thread of its own, while the caller makes the next."""
    pending: list[Future[None]] = []

    def finish() -> None:
        while pending:
            pending.pop().result()

    def start(rows: Carried, fields: Results) -> None:
        finish()
        pending.append(worker.submit(write, rows, fields))

    with ThreadPoolExecutor(1) as worker:
        yield start
        finish()


def _compressed(file: IO[bytes], path: Path) -> Any:
    module: Any = COMPRESSIONS.get(path.suffix.lower())
    if module is gzip_ng:
        return gzip_ng.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)
    return nullcontext(file) if module is None else module.open(file, "wb")


def _write_lines(file: IO[bytes], form: str, rows: Carried, fields: Results) -> None:
    lines = json_lines(rows, fields) if form == "jsonl" else rows.lines
    text = "".join(line if line.endswith(("\n", "\r")) else line + "\n" for line in lines)
    file.write(text.encode(errors="replace"))


class _Delimited:
    def __init__(self, spool: IO[bytes], example: Results, separator: str) -> None:
        self._spool, self._ours, self._separator = spool, list(example), separator
        self._titles: dict[str, str] = {}

    def add(self, rows: Carried, fields: Results) -> None:
        self._titles |= rows.titles
        columns = {key: _guarded_column(cells) for key, cells in (rows.columns() | fields).items()}
        count = max(map(len, [rows.rows, *columns.values()]))
        self._spool.write(msgspec.json.encode([count, columns]) + b"\n")

    def write(self, file: IO[bytes]) -> None:
        keys = [*self._titles, *self._ours]
        text = io.TextIOWrapper(file, "utf-8", newline="")
        table = csv.writer(text, delimiter=self._separator)
        table.writerow(map(guarded_cell, [*self._titles.values(), *self._ours]))
        self._spool.seek(0)
        for count, columns in map(msgspec.json.decode, self._spool):
            table.writerows(zip(*(columns.get(key, [""] * count) for key in keys), strict=True))
        text.detach()


def _guarded_column(column: Sequence[Any]) -> list[str]:
    """Probabilities need no guard, and labels need it once each."""
    kinds = set(map(type, column))
    if kinds == {float}:
        return [repr(number).removesuffix(".0") if number == number else "" for number in column]
    if kinds == {str}:
        return list(map({cell: guarded_cell(cell) for cell in set(column)}.__getitem__, column))
    return list(map(guarded_cell, column))
