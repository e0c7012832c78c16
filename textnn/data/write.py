"""Rows of results into a file, which appears whole or not at all."""

import csv
import datetime
import decimal
import math
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from textnn.data.atomic import replacing
from textnn.data.rows import KeptColumn
from textnn.data.sources import files_of
from textnn.data.table import Number, as_text
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import as_json

Record = dict[str, Any]
Write = Callable[[Sequence[KeptColumn], Sequence[Record]], None]
"""Takes a batch's kept columns, and our own fields for each of its rows."""

FORMATS = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?\s*")


def refuse_inputs(outputs: Sequence[Path], sources: Sequence[str]) -> None:
    """Files are told apart by their inodes, so no spelling, link or redirection hides one."""
    read = [file.stat() for source in sources for file in files_of(source)]
    if "-" in sources:
        with suppress(OSError, ValueError, AttributeError):  # not every stream is a file
            read.append(os.fstat(sys.stdin.fileno()))
    inodes = {(status.st_dev, status.st_ino) for status in read}
    for output in filter(Path.exists, outputs):
        if (output.stat().st_dev, output.stat().st_ino) in inodes:
            raise TextnnError(f"--output {output} is the input, or part of it. Choose another name.")


@contextmanager
def writer(path: Path, example: Record) -> Iterator[Write]:
    """`example` has all our fields, with values of their types. Only JSON Lines takes nested ones."""
    kind = FORMATS[path.suffix.lower()]
    with replacing(path) as partial, ExitStack() as stack:
        if kind == "parquet":
            write = _parquet_writer(partial, example, stack)
        else:
            file = stack.enter_context(partial.open("w", encoding="utf-8", errors="replace", newline=""))
            if kind == "jsonl":
                yield lambda kept, records: file.writelines(line + "\n" for line in json_lines(kept, records))
                return
            write = _delimited_writer(csv.writer(file, delimiter="," if kind == "csv" else "\t"), example)
        names: set[tuple[str, ...]] = set()

        def checked(kept: Sequence[KeptColumn], records: Sequence[Record]) -> None:
            names.add(tuple(column.name for column in kept))
            if len(names) > 1:
                raise TextnnError("the input files have different columns. Name the ones to keep with --keep.")
            write(kept, records)

        yield checked
        if not names:
            write([], [])


def json_lines(kept: Sequence[KeptColumn], records: Sequence[Record]) -> Iterator[str]:
    for row, record in enumerate(records):
        yield as_json({column.name: _json_value(column.cells[row]) for column in kept} | record if kept else record)


def _value(cell: Any) -> Any:
    if isinstance(cell, Number):
        return int(cell) if cell.lstrip("-").isdecimal() and len(cell) < 4000 else float(cell)
    if isinstance(cell, list):
        return [_value(item) for item in cell]
    if isinstance(cell, dict):
        return {key: _value(item) for key, item in cell.items()}
    return cell.as_py() if isinstance(cell, pa.Scalar) else cell


def _json_value(cell: Any) -> Any:
    match cell := _value(cell):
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


def _cell(value: Any) -> str:
    """A spreadsheet runs a cell that starts like a formula. An apostrophe before it keeps it text."""
    if isinstance(value, list | dict | pa.Scalar):
        return as_json(_json_value(value))
    text = as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _delimited_writer(rows: Any, example: Record) -> Write:
    started = False

    def write(kept: Sequence[KeptColumn], records: Sequence[Record]) -> None:
        nonlocal started
        if not started:
            rows.writerow(map(_cell, [*(column.name for column in kept), *example]))
            started = True
        columns = [*(column.cells for column in kept), *([r.get(key) for r in records] for key in example)]
        rows.writerows(zip(*(map(_cell, column) for column in columns), strict=True))

    return write


def _parquet_writer(path: Path, example: Record, stack: ExitStack) -> Write:
    from pyarrow import parquet

    ours = pa.Table.from_pylist([example]).schema
    file = None

    def write(kept: Sequence[KeptColumn], records: Sequence[Record]) -> None:
        nonlocal file
        if file is None:
            fields = [pa.field(column.name, column.type or _inferred_type(column)) for column in kept]
            file = stack.enter_context(parquet.ParquetWriter(path, pa.schema([*fields, *ours])))
        carried = [_array(column, file.schema.field(column.name).type) for column in kept]
        file.write_table(pa.table([*carried, *pa.Table.from_pylist(records, ours).columns], schema=file.schema))

    return write


def _inferred_type(column: KeptColumn) -> pa.DataType:
    """From the first batch. A column that is empty there, or of mixed types, is text."""
    try:
        found = pa.array([_value(cell) for cell in column.cells]).type
    except (pa.ArrowException, OverflowError):
        return pa.string()
    return pa.string() if pa.types.is_null(found) else found


def _array(column: KeptColumn, kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        return pa.array([None if cell is None else as_text(cell) for cell in column.cells], kind)
    values = [_value(cell) for cell in column.cells]
    try:
        return pa.array(values, kind) if column.type else pa.array(values).cast(kind)
    except (pa.ArrowException, OverflowError):
        raise TextnnError(
            f"the column {column.name} starts as {kind} and goes on as something else, which Parquet can't hold. "
            "Write JSON Lines or CSV."
        ) from None
