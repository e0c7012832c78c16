"""Batches into one Parquet file. A column whose values no one type holds exactly is written as text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import IO, Any

import pyarrow as pa

from textnn.data.carried import Carried
from textnn.data.formats.arrow import cells_of
from textnn.data.table import JsonNumber
from textnn.data.values import cell_text
from textnn.runtime.errors import TextnnError
from textnn.runtime.results import Results, records

_ROW_GROUP_BYTES = 32 << 20


class Parquet:
    """Each batch waits in the spool as two tables: its values, and the text of those whose type was inferred."""

    def __init__(self, spool: IO[bytes], example: Results) -> None:
        self._spool, self._ours = spool, list(example)
        self._fields = {field.name: [field] for field in _results(example).schema}
        """The distinct ones that each column has had."""
        self._stated: set[str] = set()
        self._metadata = None

    def add(self, rows: Carried, fields: Results) -> None:
        texts = {}
        if isinstance(rows.rows, pa.Table):
            table = rows.rows.rename_columns(list(rows.titles))
            self._metadata = self._metadata or rows.rows.schema.metadata
            self._stated |= rows.titles.keys()
        else:
            columns = rows.columns()
            table = pa.table({key: _inferred(cells) for key, cells in columns.items()})
            texts = {key: _texts(cells) for key, cells in columns.items() if table[key].type != pa.string()}
        added = _results(fields)
        table = pa.table([*table.columns, *added.columns], schema=pa.schema([*table.schema, *added.schema]))
        for field in table.schema:
            if field not in self._fields.setdefault(field.name, []):
                self._fields[field.name].append(field)
        for part in (table, pa.table(texts)):
            with pa.ipc.new_stream(self._spool, part.schema) as stream:
                stream.write_table(part)

    def write(self, file: IO[bytes]) -> None:
        from pyarrow import parquet

        end = self._spool.tell()
        names = sorted(self._fields, key=self._ours.__contains__)
        schema = pa.schema([self._field(name, end) for name in names], self._metadata)
        try:
            with parquet.ParquetWriter(file, schema) as output:
                group, size = [], 0
                for table, texts in self._spooled(end):
                    group.append(pa.table([_column_as(field, table, texts) for field in schema], schema=schema))
                    if (size := size + table.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                        output.write_table(pa.concat_tables(group))
                        group, size = [], 0
                if group:
                    output.write_table(pa.concat_tables(group))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise TextnnError(f"Parquet can't hold these rows: {str(error).strip('. ')}. Write JSON Lines.") from None

    def _spooled(self, end: int) -> Iterator[tuple[pa.Table, pa.Table]]:
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pa.ipc.open_stream(self._spool).read_all(), pa.ipc.open_stream(self._spool).read_all()

    def _field(self, name: str, end: int) -> pa.Field:
        """Arrow widens the types, and a cast of each batch shows that no value changes."""
        fields = self._fields[name]
        with suppress(pa.ArrowException):
            field = pa.unify_schemas([pa.schema([each]) for each in fields], promote_options="permissive")[0]
            if len({each.type for each in fields} - {pa.null()}) > 1:
                for table, texts in self._spooled(end):
                    _column_as(field, table, texts)
            if not _has_empty_struct(field.type) and (field.type != pa.null() or name in self._stated):
                return field.with_nullable(field.nullable or self._is_ever_missing(name, end))
        return pa.field(name, pa.string())

    def _is_ever_missing(self, name: str, end: int) -> bool:
        return any(name not in table.column_names for table, _ in self._spooled(end))


def _results(fields: Results) -> pa.Table:
    return pa.table({name: records(cells) if isinstance(cells, dict) else cells for name, cells in fields.items()})


def _inferred(cells: Sequence[Any]) -> pa.Array:
    kinds: dict[tuple[str, ...], type] = {}
    try:
        return pa.array([_exact(cell, (), kinds) for cell in cells])
    except (ValueError, OverflowError, pa.ArrowException):
        return _texts(cells)


def _exact(cell: Any, path: tuple[str, ...], kinds: dict[tuple[str, ...], type]) -> Any:
    """Raises where Arrow would round a number, or turn `true` or a time into the kind of value beside it."""
    if cell is None:
        return None
    kind = float if type(cell) in (JsonNumber, int) else type(cell)
    if kinds.setdefault(path, kind) is not kind:
        raise ValueError("the values are of several kinds")
    if isinstance(cell, JsonNumber):
        number = int(cell) if cell.lstrip("-").isdecimal() else float(cell)
        if Decimal(repr(number)) != Decimal(cell) and f"{number:.17g}" != cell:
            raise ValueError("a number has more digits than a float")
        return number
    if isinstance(cell, list):
        return [_exact(item, (*path, ""), kinds) for item in cell]
    if isinstance(cell, Mapping):
        return {key: _exact(item, (*path, key), kinds) for key, item in cell.items()}
    return cell


def _texts(cells: Sequence[Any]) -> pa.Array:
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())


def _has_empty_struct(kind: pa.DataType) -> bool:
    """Which Parquet can't hold."""
    inner = [kind.field(position).type for position in range(kind.num_fields)]
    return (pa.types.is_struct(kind) and not inner) or any(map(_has_empty_struct, inner))


def _column_as(field: pa.Field, table: pa.Table, texts: pa.Table) -> Any:
    if field.name not in table.column_names:
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    if field.type == pa.string() and column.type != field.type:
        return texts[field.name] if field.name in texts.column_names else _texts(cells_of(column))
    return column.cast(field.type)
