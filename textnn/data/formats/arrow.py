"""Parquet files, and whatever else comes as Arrow batches."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from textnn.data.files import File
from textnn.data.table import Record, Table
from textnn.runtime.errors import TextnnError

BATCH_ROWS = 512


def parquet_table(file: File) -> Table:
    from pyarrow import parquet

    def damaged(error: Exception) -> TextnnError:
        return TextnnError(f"{file.name} can't be read as Parquet: {str(error).strip('. ')}. Save it again.")

    def batches() -> Iterator[pa.RecordBatch]:
        with file.open() as stream:
            try:
                yield from parquet.ParquetFile(stream).iter_batches(BATCH_ROWS)
            except pa.ArrowException as error:
                raise damaged(error) from error

    with file.open() as stream:
        try:
            schema = parquet.read_schema(stream)
        except pa.ArrowException as error:
            raise damaged(error) from error
    return arrow_table(file.name, "Parquet", schema, batches)


def arrow_table(name: str, form: str, schema: pa.Schema, batches: Callable[[], Iterable[Any]]) -> Table:
    """The numbers of a `ClassLabel` column, which `datasets` describes in the schema, become its names."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    classes = [_class_names(features.get(column)) for column in schema.names]

    def records() -> Iterator[Record]:
        done = 0
        for batch in batches():
            columns = [_cells(column, names) for column, names in zip(batch.columns, classes, strict=True)]
            yield from enumerate(zip(*columns, strict=True), done + 1)
            done += batch.num_rows

    types = [None if names else kind for kind, names in zip(schema.types, classes, strict=True)]
    return Table(name, form, records, tuple(schema.names), unit="row", types=types)


def _class_names(feature: Any) -> list[str] | None:
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature.get("names") if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _cells(column: pa.Array, names: list[str] | None) -> list[Any]:
    if pa.types.is_struct(column.type):  # not unpacked unless it is kept
        return list(column)
    return [_named(cell, names) for cell in column.to_pylist()] if names else column.to_pylist()


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if isinstance(cell, int) and cell < len(names):
        return names[cell] if cell >= 0 else None
    return cell
