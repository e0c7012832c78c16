"""Parquet files, and whatever else comes as Arrow batches."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from textnn.data.files import File, Unreadable
from textnn.data.table import Record, Table

BATCH_ROWS, _BATCH_BYTES = 512, 2 << 20


def parquet_table(file: File) -> Table:
    from pyarrow import parquet

    @contextmanager
    def opened() -> Iterator[Any]:
        with file.open() as stream:
            try:
                yield parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)  # or it holds all that it read
            except (pa.ArrowException, UnicodeError) as error:
                cause = str(error).strip(". \n")
                raise Unreadable(f"{file.name} can't be read as Parquet: {cause}. Save it again.") from error

    def batches() -> Iterator[pa.RecordBatch]:
        with opened() as source:
            for number in range(source.num_row_groups):
                group = source.metadata.row_group(number)
                fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                yield from source.iter_batches(min(max(fitting, 1), BATCH_ROWS), [number], use_threads=False)

    with opened() as source:
        table = arrow_table(file.name, "Parquet", source.schema_arrow, batches)
    table.format = "parquet"
    return table


def arrow_table(name: str, form: str, schema: pa.Schema, batches: Callable[[], Iterable[Any]]) -> Table:
    """The numbers of a `ClassLabel` column, which `datasets` describes in the schema, become its names.

    The fields of structs follow as columns of their own.
    """
    classes: dict[int, list[str] | None] = {}
    with suppress(TypeError, LookupError, ValueError, AttributeError, RecursionError):  # no description, or none of use
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        classes = {position: _class_names(features.get(column)) for position, column in enumerate(schema.names)}
    inner = [field.name for outer in schema for field in _leaves(outer) if field is not outer]

    def records() -> Iterator[Record]:
        done = 0
        for batch in batches():
            piece = Piece(pa.table(batch), classes)
            yield from ((done + 1 + index, ArrowRow(piece, index)) for index in range(batch.num_rows))
            done += batch.num_rows

    return Table(name, form, records, (*schema.names, *inner), unit="row", schema=schema, inner=len(inner))


class Piece(dict[int, list[Any]]):
    """Some rows. A column becomes Python's values only when it is read, as most are only carried."""

    def __init__(self, table: pa.Table, classes: dict[int, list[str] | None]) -> None:
        self.table, self._classes = table, classes
        self.row_bytes = table.get_total_buffer_size() // max(len(table), 1)
        outer = table.columns
        self.arrays = [*outer, *(leaf for column in outer for leaf in _leaves(column) if leaf is not column)]

    def __missing__(self, position: int) -> list[Any]:
        column, names = self.arrays[position], self._classes.get(position)
        cells = list(column) if pa.types.is_struct(column.type) else cells_of(column)
        self[position] = [_named(cell, names) for cell in cells] if names else cells
        return self[position]

    def array(self, position: int) -> Any:
        """With the names of its classes in place of their numbers."""
        return pa.array(self[position]) if self._classes.get(position) else self.arrays[position]


@dataclass(slots=True)
class ArrowRow(Sequence[Any]):
    piece: Piece
    place: int

    @property
    def size(self) -> int:
        return self.piece.row_bytes

    def __len__(self) -> int:
        return len(self.piece.arrays)

    def __getitem__(self, position: Any) -> Any:
        return self.piece[position][self.place]


def rows_at(table: pa.Table, places: Sequence[int]) -> pa.Table:
    """`places` are in order."""
    if len(places) == len(table):
        return table
    try:
        return table.take(pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(array("q", places))]))
    except pa.ArrowNotImplementedError:  # as for string_view
        return pa.concat_tables([table.slice(0, 0), *(table.slice(place, 1) for place in places)]).combine_chunks()


def cells_of(column: Any) -> list[Any]:
    """A value that Python can't hold, such as a year past 9999, stays Arrow's."""
    try:
        return column.to_pylist(maps_as_pydicts="strict" if pa.types.is_map(column.type) else None)
    except (OverflowError, ValueError, KeyError):
        cells = list(column)
        for row, scalar in enumerate(cells):
            with suppress(OverflowError, ValueError):
                cells[row] = scalar.as_py()
        return cells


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


def _named(cell: Any, names: list[str]) -> Any:
    if isinstance(cell, list):
        return [_named(item, names) for item in cell]
    if isinstance(cell, int) and cell < len(names):
        return names[cell] if cell >= 0 else None
    return cell
