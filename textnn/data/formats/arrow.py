"""Parquet files, and whatever else comes as Arrow batches."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any

import pyarrow as pa

from textnn.data.files import File
from textnn.data.table import Record, Table
from textnn.runtime.errors import TextnnError

BATCH_ROWS = 512


def parquet_table(file: File, partition: Mapping[str, str | None]) -> Table:
    from pyarrow import parquet

    @contextmanager
    def opened() -> Iterator[Any]:
        with file.open() as stream:
            try:
                yield parquet.ParquetFile(stream)
            except (pa.ArrowException, UnicodeError) as error:
                cause = str(error).strip(". \n")
                raise TextnnError(f"{file.name} can't be read as Parquet: {cause}. Save it again.") from error

    def batches() -> Iterator[pa.RecordBatch]:
        with opened() as source:
            yield from source.iter_batches(BATCH_ROWS)

    with opened() as source:
        table = arrow_table(file.name, "Parquet", source.schema_arrow, batches, partition)
    table.format = "parquet"
    return table


def arrow_table(
    name: str, form: str, schema: pa.Schema, batches: Callable[[], Iterable[Any]], partition: Mapping[str, Any] = {}
) -> Table:
    """The numbers of a `ClassLabel` column, which `datasets` describes in the schema, become its names.

    The partition gives columns that hold one value. The fields of structs follow as columns of their own.
    """
    classes: list[list[str] | None] = [None] * len(schema)
    with suppress(TypeError, LookupError, ValueError, AttributeError, RecursionError):  # no description, or none of use
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = [_class_names(features.get(column)) for column in schema.names]
    constants = {key: value for key, value in partition.items() if key not in schema.names}
    inner = [field.name for outer in schema for field in _leaves(outer) if field is not outer]

    def records() -> Iterator[Record]:
        done = 0
        for batch in batches():
            columns: list[Iterable[Any]] = list(map(_cells, batch.columns, classes))
            columns += [repeat(value, batch.num_rows) for value in constants.values()]
            columns += [_cells(leaf) for outer in batch.columns for leaf in _leaves(outer) if leaf is not outer]
            yield from enumerate(zip(*columns, strict=True), done + 1)
            done += batch.num_rows

    names = (*schema.names, *constants, *inner)
    types = [None if named else kind for kind, named in zip(schema.types, classes, strict=True)]
    return Table(name, form, records, names, unit="row", types=types, inner=len(inner))


def _leaves(column: Any) -> list[Any]:
    """Of a field or an array. The bytes of images and sound are left in their struct."""
    if not pa.types.is_struct(column.type):
        return [column]
    return [leaf for part in column.flatten() for leaf in _leaves(part) if not pa.types.is_binary(leaf.type)]


def _class_names(feature: Any) -> list[str] | None:
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return list(feature["names"]) if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _cells(column: pa.Array, names: list[str] | None = None) -> list[Any]:
    if pa.types.is_struct(column.type):  # not unpacked unless it is kept
        return list(column)
    try:
        cells = column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_map(column.type) else None)
    except (OverflowError, ValueError):  # a year past 9999, for one
        cells = list(column)
        for row, scalar in enumerate(cells):
            with suppress(OverflowError, ValueError):
                cells[row] = scalar.as_py()
    return [_named(cell, names) for cell in cells] if names else cells


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if isinstance(cell, int) and cell < len(names):
        return names[cell] if cell >= 0 else None
    return cell
