"""The one way in for `filter`, `predict` and `score`: batches of texts, beside the rows that hold them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, Literal

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data.carried import Carried, keyed_titles
from textnn.data.files import skipping_unreadable
from textnn.data.formats.arrow import rows_at
from textnn.data.reader import Reader, role_cells
from textnn.data.records import Row
from textnn.data.rows import Source
from textnn.data.sniff import Plan
from textnn.data.table import MOST_COLUMNS, as_text, without_surrogates
from textnn.data.values import with_keys
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import Columns, Inputs, is_input


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    broken: Sequence[int]
    """The places of malformed rows, whose texts are empty."""
    rows: Carried

    @property
    def texts(self) -> list[str]:
        return self.inputs["text"]


@dataclass(frozen=True)
class Wanted:
    """What an output takes of each input row."""

    keep: Sequence[str] | Literal["all"]
    form: str
    as_stored: bool = False
    """Whole rows, with their nesting. Otherwise the columns are the reader's, such as `doc.text`."""
    implied: Collection[str] = ()
    """The `key=value` folders that the output lies in, which need no column."""


@dataclass
class Batches:
    """Reads sources for a run that was trained on `columns`. What was chosen is noted for the first source only."""

    config: DataConfig
    columns: Columns
    noted: bool = False

    def read(self, sources: Sequence[Source], wanted: Wanted) -> Iterator[Batch]:
        some_read = False
        for source in sources:
            allowed = self.config.on_error == "skip" and (some_read or source is not sources[-1])
            with skipping_unreadable(allowed, progress.warn):
                reader = Reader([source], self.config, "predict", self.columns, "test", wanted.keep)
                for note in [] if self.noted else reader.notes:
                    progress.note(note)
                self.noted = True
                yield from (_batch(plan, rows, wanted, self.columns) for plan, rows in reader.groups())
                some_read = True


def ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Reads the next batch in a thread of its own, while the caller works on this one."""
    context = copy_context()  # which says whether to be quiet

    def read() -> Batch | None:
        return context.run(lambda: next(batches, None))

    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(read)
        while (batch := coming.result()) is not None:
            coming = worker.submit(read)
            yield batch


def _batch(plan: Plan, rows: list[Row], wanted: Wanted, columns: Columns) -> Batch:
    roles = set(filter(is_input, plan.roles))
    if len(plan.columns.text) != len(columns.text):  # then they are not the run's own texts
        roles = {role for role in roles if not role.startswith("text.")}
    inputs = {"text": [row[2] or "" for row in rows]} | {role: role_cells(plan, rows, role) for role in sorted(roles)}
    for role, cells in inputs.items():
        if not all(map(str.isascii, cells)):
            inputs[role] = list(map(without_surrogates, cells))
    broken = [place for place, row in enumerate(rows) if row[2] is None]
    return Batch(inputs, broken, carry(plan, [row[4] for row in rows], wanted))


def carry(plan: Plan, rows: list[Any], wanted: Wanted) -> Carried:
    """From the cells of some rows of one table, which are None where a row is malformed."""
    table = plan.table
    if wanted.keep != "all" and not plan.kept:
        return Carried()
    constants = {key: value for key, value in plan.constant_columns.items() if key not in wanted.implied}
    if table.schema is not None:
        return _arrow_rows(plan, rows, wanted, constants)
    if wanted.keep != "all":
        cells = [None if row is None else plan.with_constants(row) for row in rows]
        kept = [{key: None if row is None else row[i] for key, i in plan.kept.items()} for row in cells]
        return Carried(kept, keyed_titles(plan.kept))
    if table.keyed:
        return _keyed_rows(plan, rows, wanted, constants)
    rows = [row or () for row in rows]
    if wanted.form == "text" and table.format in ("text", "fasttext"):
        return Carried([{}] * len(rows), {}, [row[-1] if row else "" for row in rows])
    width = plan.header.width
    if table.names is None:  # cells beyond the last column are carried too
        width = max([width, *(i + 1 for row in rows for i in range(width, len(row)) if as_text(row[i]))])
    names = plan.header.names or [f"column_{position}" for position in range(width)]
    titles = keyed_titles([*names, *[""] * (width - len(names))])
    whole = [dict(zip(titles, row, strict=False), **constants) for row in rows]
    return Carried(whole, titles | keyed_titles(constants))


def _keyed_rows(plan: Plan, rows: list[Any], wanted: Wanted, constants: Mapping[str, Any]) -> Carried:
    lines: list[str] = []
    if wanted.as_stored:
        objects: list[dict[str, Any]] = [{} if row is None else row.value for row in rows]
        if wanted.form == "jsonl" and plan.table.format == "jsonl":
            lines = ["{}" if row is None else row.written for row in rows]
    else:
        objects = [{} if row is None else {row.names[i]: cell for i, cell in row.cells.items()} for row in rows]
        if len(plan.table.names or ()) > MOST_COLUMNS:
            raise TextnnError(f"{plan.table.name} has over {MOST_COLUMNS:,} keys. Name the ones to keep with --keep.")
    if constants:
        added = [{key: value for key, value in constants.items() if key not in row} for row in objects]
        objects, lines = list(map(dict.__or__, objects, added)), list(map(with_keys, lines, added))
    return Carried(objects, {key: key for key in dict.fromkeys(chain.from_iterable(objects))}, lines)


def _arrow_rows(plan: Plan, rows: list[Any], wanted: Wanted, constants: Mapping[str, Any]) -> Carried:
    """Their values are never converted, so that Parquet can take them as they are."""
    schema, tables = plan.table.schema, []
    assert schema is not None
    kept = dict(plan.kept) if wanted.keep != "all" else {key: i for i, key in enumerate(keyed_titles(schema.names))}
    if wanted.keep != "all":
        constants = {key: plan.constants[i] for key, i in kept.items() if i in plan.constants}
    for _, group in groupby(rows, lambda row: id(row.piece)):
        some = list(group)
        piece = some[0].piece
        if wanted.as_stored and plan.table.format == "parquet":
            table = piece.table
        else:
            table = pa.table({key: piece.array(i) for key, i in kept.items() if key not in constants})
        table = rows_at(table, [row.place for row in some]) if table.num_columns else table
        tables.append(_with_constants(table, constants, len(some)))
    if not tables:
        tables.append(_with_constants(schema.empty_table(), constants, 0))
    table = pa.concat_tables(tables, promote_options="none" if wanted.as_stored and plan.table.format else "default")
    return Carried(table, keyed_titles(table.column_names))


def _with_constants(table: pa.Table, constants: Mapping[str, Any], count: int) -> pa.Table:
    if not constants:
        return table
    columns = [pa.array([value] * count, pa.string()) for value in constants.values()]
    schema = pa.schema([*table.schema, *((key, pa.string()) for key in constants)], table.schema.metadata)
    return pa.table([*table.columns, *columns], schema=schema)
