"""New rows to answer or filter: batches of texts, beside the rows that hold them."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from typing import Any, Literal

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data import write
from textnn.data.files import UNDECODED, File
from textnn.data.formats.objects import cell_of
from textnn.data.reader import Omissions, Reader
from textnn.data.rows import KeptColumn, Rows
from textnn.data.table import as_text, too_long, without_surrogates
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Columns

_BATCH_CHARACTERS, _BATCH_ROWS = 1 << 23, 1 << 14
_JSON_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')
_decode = json.JSONDecoder(strict=False).decode


@dataclass(frozen=True)
class Batch:
    texts: list[str]
    tags: list[str] | None
    broken: Sequence[int]
    """The places of malformed rows, whose texts are empty."""
    rows: write.Carried
    names: Iterable[str]
    """Of the rows' columns."""

    def rows_where(self, wanted: Any) -> write.Carried:
        if isinstance(self.rows, list):
            return list(compress(self.rows, wanted))
        if isinstance(self.rows, tuple):
            return tuple(replace(column, cells=list(compress(column.cells, wanted))) for column in self.rows)
        return self.rows.filter(wanted)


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


@dataclass
class Batches:
    """Reads sources for a run that was trained on `columns`. What was chosen is noted for the first source only."""

    config: DataConfig
    columns: Columns
    noted: bool = False

    def with_columns(self, source: File | str, keep: Sequence[str] | Literal["all"]) -> Iterator[Batch]:
        typed = source == "-" and self.config.format is None
        self.noted |= typed
        for rows in self._reader(source, keep):
            if typed and rows.line[0] == 1 and _JSON_LINE.fullmatch(rows.text[0].as_py()):
                progress.warn("this line looks like JSON, and is read as text. For JSON, pass --set data.format=jsonl")
            yield _batch(rows)

    def whole(self, source: File | str, form: str) -> Iterator[Batch]:
        """Every row with all that it holds, and untouched if the output's `form` is its own."""
        if isinstance(source, str):
            yield from self.with_columns(source, "all")
            return
        utf8 = source.as_utf8()
        if self._is_plain_json_lines(utf8):
            yield from _json_batches(utf8, _values(utf8), self.columns, form)
            return
        reader = self._reader(source, ())
        if reader.formats == {"jsonl"} and isinstance(_first_value(utf8), dict):
            yield from _json_batches(utf8, _values(utf8), reader.columns, form)
        elif reader.formats == {"json"} and (objects := reader.tables[0].objects):
            values = ((number, write.cell_text(row), row) for number, row in objects())
            yield from _json_batches(utf8, values, reader.columns, form)
        elif reader.formats == {"parquet"}:
            yield from _parquet_batches(source, reader, form)
        elif reader.formats <= {"text", "fasttext"} and form == "text":
            lines = source.lines()
            yield from (replace(_batch(rows), rows=list(islice(lines, len(rows)))) for rows in reader)
        else:
            yield from self.with_columns(source, "all")

    def _is_plain_json_lines(self, file: File) -> bool:
        """With the run's own keys there is nothing to guess, and guessing would read each shard's start again."""
        config = self.config
        if write.FORMATS.get(file.suffix) != "jsonl" or config.format or config.text or config.tags:
            return False
        first = _first_value(file)
        names = [*self.columns.text, *filter(None, [self.columns.tags])]
        return isinstance(first, dict) and all(isinstance(first.get(name), str) for name in names)

    def _reader(self, source: File | str, keep: Sequence[str] | Literal["all"]) -> Reader:
        name = source if isinstance(source, str) else str(source.path)
        reader = Reader([name], self.config, "predict", self.columns, "test", keep)
        for note in [] if self.noted else reader.notes:
            progress.note(note if isinstance(source, str) else note.replace(name, source.name))
        self.noted = True
        return reader


def _batch(rows: Rows) -> Batch:
    tags = None if rows.tags is None else rows.tags.to_pylist()
    broken = [] if rows.broken is None else rows.broken.nonzero()[0].tolist()
    return Batch(rows.text.to_pylist(), tags, broken, tuple(rows.kept), [column.name for column in rows.kept])


def _parquet_batches(file: File, reader: Reader, form: str) -> Iterator[Batch]:
    """The reader gives the texts, and the rows are read beside it. Even a file with no rows gives its schema."""
    from pyarrow import parquet

    with file.open() as stream:
        shard = parquet.ParquetFile(stream)
        pieces, waiting = shard.iter_batches(512), shard.schema_arrow.empty_table()
        for batch in chain(map(_batch, reader), [] if shard.metadata.num_rows else [Batch([], None, [], (), [])]):
            try:
                while len(waiting) < len(batch.texts):
                    waiting = pa.concat_tables([waiting, pa.table(next(pieces))])
                table, waiting = waiting.slice(0, len(batch.texts)), waiting.slice(len(batch.texts))
                named = zip(table.column_names, table.columns, strict=True)
                rows = table if form == "parquet" else tuple(KeptColumn(n, c.to_pylist(), c.type) for n, c in named)
            except (pa.ArrowException, OverflowError, ValueError) as error:
                raise TextnnError(
                    f"{file.name} can't be read whole: {str(error).strip('. ')}. Save it again."
                ) from None
            yield replace(batch, rows=rows, names=table.column_names)


def _values(file: File) -> Iterator[tuple[int, str, Any]]:
    """Each line that is not blank, with its number and its value, which is None if it is not JSON."""
    for number, line in enumerate(file.lines(), 1):
        if line and not line.isspace():
            try:
                yield number, line, None if UNDECODED in line else _decode(line)
            except (ValueError, RecursionError):
                yield number, line, None


def _first_value(file: File) -> Any:
    """Past malformed lines, if they are to be skipped."""
    values = (value for _, _, value in _values(file) if value is not None or file.config.on_error == "stop")
    return next(values, None)


def _json_batches(file: File, values: Iterator[tuple[int, str, Any]], columns: Columns, form: str) -> Iterator[Batch]:
    limit, omissions = file.config.max_text_chars, Omissions()
    rows: list[tuple[str, dict[str, Any] | None, str]] = []
    size = 0
    for number, line, row in values:
        if not isinstance(row, dict):
            if file.config.on_error == "stop":
                raise TextnnError(
                    f"{file.name}, line {number}: this is not a JSON object. Write one whole object a line. "
                    "To leave such rows out, set data.on_error=skip."
                )
            omissions.add("malformed row", f"{file.name}, line {number}")
            rows.append(("{}", None, ""))
        elif len(text := _text_in(row, columns.text)) > limit:
            raise too_long(f"{file.name}, line {number}", limit)
        else:
            rows.append((line, row, text))
            if not text and row and all(cell_of(row, name, ...) is ... for name in columns.text):
                omissions.add("object", f"{file.name}, line {number}")
        size += len(line)
        if size >= _BATCH_CHARACTERS or len(rows) >= _BATCH_ROWS:
            yield _json_batch(rows, columns.tags, form)
            rows, size = [], 0
    if rows:
        yield _json_batch(rows, columns.tags, form)
    for warning in omissions.warnings():
        progress.warn(warning)


def _json_batch(read: list[tuple[str, dict[str, Any] | None, str]], tags: str | None, form: str) -> Batch:
    lines, values, texts = map(list, zip(*read, strict=True))
    broken = [place for place, row in enumerate(values) if row is None]
    objects = [row or {} for row in values]
    names = dict.fromkeys(chain.from_iterable(objects))
    rows = lines if form == "jsonl" else tuple(KeptColumn(n, [row.get(n) for row in objects], None) for n in names)
    return Batch(texts, [_text_in(row, [tags]).strip() for row in objects] if tags else None, broken, rows, names)


def _text_in(row: dict[str, Any], names: Sequence[str]) -> str:
    text = row.get(names[0]) if len(names) == 1 else None
    if not isinstance(text, str):
        text = " ".join(filter(None, (as_text(cell_of(row, name)) for name in names)))
    try:
        text.encode()
    except UnicodeEncodeError:
        return without_surrogates(text)
    return text
