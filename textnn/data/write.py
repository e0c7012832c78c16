"""Rows and their results into a file, which appears whole or not at all."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import lzma
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from json.encoder import encode_basestring
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from textnn.data.atomic import replacing
from textnn.data.files import COMPRESSIONS, zstd
from textnn.data.rows import KeptColumn
from textnn.data.table import JsonNumber, as_text
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import as_json
from textnn.runtime.results import Results, records

Carried: TypeAlias = list[str] | pa.Table | tuple[KeptColumn, ...]
"""Input rows on their way out: as lines or a table that the output takes untouched, or else cell by cell."""
Write = Callable[[Carried, Results], None]

FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_GZIP_LEVEL = 2  # four times as fast as gzip's own 6, for a file of text that is an eighth larger
_ROW_GROUP_BYTES = 32 << 20
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?\s*")
_encode = json.JSONEncoder(ensure_ascii=False).encode


@contextmanager
def writer(path: Path, form: str, example: Results) -> Iterator[Write]:
    """`example` has a row of the fields that are added to the input's. Without any, cells are not guarded."""
    with replacing(path) as partial, partial.open("wb") as raw, _compressed(raw, path) as file:
        if form in ("jsonl", "text"):
            with _behind(lambda rows, fields: _write_lines(file, json_lines(rows, fields))) as write:
                yield write
            return
        # A header or a schema is known only after the last row, so the rows wait on disk.
        with tempfile.TemporaryFile(dir=partial.parent) as spool:
            table = _Parquet(example) if form == "parquet" else _Delimited(example, "," if form == "csv" else "\t")
            with _behind(lambda rows, fields: pickle.dump(table.prepare(rows, fields), spool)) as write:
                yield write
            table.write(file, _spooled(spool))


@contextmanager
def _behind(write: Write) -> Iterator[Write]:
    """Writes a batch in a thread of its own, while the caller makes the next."""
    pending: list[Future[None]] = []

    def finish() -> None:
        try:
            while pending:
                pending.pop().result()
        except RecursionError:
            raise TextnnError("a row is nested too deeply for a table. Write JSON Lines.") from None

    def start(rows: Carried, fields: Results) -> None:
        finish()
        pending.append(worker.submit(write, rows, fields))

    with ThreadPoolExecutor(1) as worker:
        yield start
        finish()


def _compressed(file: IO[bytes], path: Path) -> Any:
    match COMPRESSIONS.get(path.suffix.lower()):
        case "gzip":
            return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)
        case "bz2":
            return bz2.open(file, "wb")
        case "xz":
            return lzma.open(file, "wb")
        case "zstd":
            return zstd.open(file, "wb")
    return nullcontext(file)


def _write_lines(file: IO[bytes], lines: list[str]) -> None:
    text = "".join(line if line.endswith(("\n", "\r")) else line + "\n" for line in lines)
    file.write(text.encode(errors="replace"))


def _spooled(spool: IO[bytes]) -> Iterator[Any]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)


def json_lines(rows: Carried, fields: Results, safe: bool = False) -> list[str]:
    """An object for each row. A line that was JSON already is not written anew: the fields go before its last brace.

    What a terminal would obey is escaped, but in such a line only if it must be `safe`.
    """
    if not isinstance(rows, list):
        lines = _objects({column.name: list(map(_json_value, column.cells)) for column in rows} | fields)
    elif fields:
        pairs = zip((line.rstrip()[:-1].rstrip() for line in rows), json_lines((), fields), strict=True)
        lines = [f"{line}{'' if line.endswith('{') else ', '}{added[1:]}" for line, added in pairs]
    else:
        lines = rows
    if isinstance(rows, list) and not safe:
        return lines
    return [line if line.isprintable() else as_json(json.loads(line, strict=False)) for line in lines]


def _objects(fields: Results) -> list[str]:
    """Encoding a column at a time takes a third as long as a dictionary for each row."""
    template = "{" + ", ".join(_encode(name).replace("%", "%%") + ": %s" for name in fields) + "}"
    return [template % row for row in zip(*map(_encoded, fields.values()), strict=True)]


def _encoded(column: Results | Sequence[Any]) -> list[str]:
    if isinstance(column, dict):
        return _objects(column)
    kinds = set(map(type, column))
    numbers = kinds == {int} or (kinds == {float} and math.isfinite(sum(column)))
    return list(map(repr if numbers else encode_basestring if kinds == {str} else _encode, column))


def _value(cell: Any) -> Any:
    if isinstance(cell, JsonNumber):
        return int(cell) if cell.lstrip("-").isdecimal() and len(cell) < 4000 else float(cell)
    if isinstance(cell, list):
        return [_value(item) for item in cell]
    if isinstance(cell, dict):
        return {key: _value(item) for key, item in cell.items()}
    try:
        return cell.as_py() if isinstance(cell, pa.Scalar) else cell
    except (OverflowError, ValueError):  # a year past 9999, for one
        if pa.types.is_nested(cell.type):
            raise TextnnError(f"a value of {cell.type} is out of Python's range. Write Parquet.") from None
        return cell.cast(pa.string()).as_py()


def _json_value(cell: Any) -> Any:
    match cell := _value(cell):
        case decimal.Decimal() if cell.as_tuple().exponent == 0:  # an id, of which a float would lose digits
            return int(cell)
        case float() | decimal.Decimal():
            return float(cell) if math.isfinite(cell) else None
        case None | str() | int():
            return cell
        case list() | tuple():
            return [_json_value(item) for item in cell]
        case dict():
            return {key: _json_value(item) for key, item in cell.items()}
        case datetime.date() | datetime.time():
            return cell.isoformat()
    return as_text(cell)


def cell_text(cell: Any) -> str:
    return as_json(_json_value(cell)) if isinstance(cell, list | dict | pa.Scalar) else as_text(cell)


def _guarded(cell: Any) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe before it keeps it text."""
    text = cell_text(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class _Delimited:
    def __init__(self, example: Results, delimiter: str) -> None:
        self._ours, self._delimiter = list(example), delimiter
        self._theirs: dict[str, None] = {}
        self._cell = _guarded if example else cell_text

    def prepare(self, rows: Carried, fields: Results) -> dict[str, list[str]]:
        assert isinstance(rows, tuple)
        self._theirs |= dict.fromkeys(column.name for column in rows)
        columns = {column.name: column.cells for column in rows} | fields
        return {name: self._cells(cells) for name, cells in columns.items()}

    def _cells(self, column: Sequence[Any]) -> list[str]:
        """Probabilities need no guard, and labels need it once each."""
        kinds = set(map(type, column))
        if kinds == {float} and math.isfinite(sum(column)):
            return [repr(number).removesuffix(".0") for number in column]
        if kinds == {str}:
            return list(map({cell: self._cell(cell) for cell in set(column)}.__getitem__, column))
        return list(map(self._cell, column))

    def write(self, file: IO[bytes], batches: Iterator[dict[str, list[str]]]) -> None:
        names = [*self._theirs, *self._ours]
        text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        table = csv.writer(text, delimiter=self._delimiter)
        table.writerow(map(self._cell, names))
        for batch in batches:
            empty = [""] * max(map(len, batch.values()), default=0)
            table.writerows(zip(*(batch.get(name, empty) for name in names), strict=True))
        text.detach()


class _Parquet:
    """Each column gets the type that holds all its batches. One of mixed or unknown types is text."""

    def __init__(self, example: Results) -> None:
        self._ours = list(example)
        self._fields: dict[str, pa.Field] = {}
        self._stated: set[str] = set()
        self._metadata = None
        self.prepare((), example)

    def prepare(self, rows: Carried, fields: Results) -> pa.Table:
        assert not isinstance(rows, list)
        if isinstance(rows, tuple):
            self._stated |= {column.name for column in rows if column.type}
            table = pa.table({column.name: _array(column.cells, column.type) for column in rows})
        else:
            self._stated |= set(rows.column_names)
            table, self._metadata = rows, self._metadata or rows.schema.metadata
        added = pa.table({n: records(cells) if isinstance(cells, dict) else cells for n, cells in fields.items()})
        schema = pa.schema([*table.schema, *added.schema])
        for field in schema:
            self._fields[field.name] = _wider(self._fields.get(field.name, field), field)
        return pa.table([*table.columns, *added.columns], schema=schema)

    def write(self, file: IO[bytes], batches: Iterator[pa.Table]) -> None:
        from pyarrow import parquet

        fields = sorted(self._fields.values(), key=lambda field: field.name in self._ours)
        fields = [f.with_type(pa.string()) if f.type == pa.null() and f.name not in self._stated else f for f in fields]
        schema = pa.schema(fields, self._metadata)
        try:
            with parquet.ParquetWriter(file, schema) as output:
                group, size = [], 0
                for batch in batches:
                    group.append(pa.table([_column_as(field, batch) for field in fields], schema=schema))
                    if (size := size + batch.nbytes) >= _ROW_GROUP_BYTES:
                        output.write_table(pa.concat_tables(group))
                        group, size = [], 0
                if group:
                    output.write_table(pa.concat_tables(group))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise TextnnError(f"Parquet can't hold these rows: {str(error).strip('. ')}. Write JSON Lines.") from None


def _array(cells: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    try:
        return pa.array(cells if kind else list(map(_value, cells)), kind)
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = (None if cell is None else cell_text(cell).encode(errors="replace") for cell in cells)
        return pa.array(texts, pa.string())


def _wider(one: pa.Field, other: pa.Field) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([one]), pa.schema([other])], promote_options="permissive")[0]
    except pa.ArrowException:
        return pa.field(one.name, pa.string())


def _column_as(field: pa.Field, batch: pa.Table) -> Any:
    if field.name not in batch.column_names:
        return pa.nulls(len(batch), field.type)
    column = batch[field.name]
    if field.type == pa.string() and pa.types.is_nested(column.type):
        return pa.array([None if cell is None else cell_text(cell) for cell in column.to_pylist()], field.type)
    return column.cast(field.type)
