"""Input files paired with their output files, and read as batches of texts beside the rows that hold them."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data import write
from textnn.data.files import UNDECODED, File
from textnn.data.folders import is_data
from textnn.data.formats.choice import FORMATS
from textnn.data.formats.lines import standard_input
from textnn.data.formats.objects import cell_of
from textnn.data.reader import Reader
from textnn.data.rows import KeptColumn, Rows
from textnn.data.sources import copy_of_pipe, files_of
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


@dataclass(frozen=True)
class Shard:
    """An output file, and what is read for it."""

    inputs: Sequence[File | str]
    path: Path
    form: str


def inputs_of(source: str, config: DataConfig) -> Sequence[File | str]:
    """Its files, a pipe as a copy. Any other source, such as folders of documents, stays as it is."""
    if source == "-":
        return [copy_of_pipe(standard_input(), "standard input", config)]
    paths = _paths(source)
    if not paths and Path(source).is_fifo():
        with Path(source).open("rb") as pipe:
            return [copy_of_pipe(pipe, source, config)]
    files = [File(path, str(path), config) for path in paths]
    documents = len({path.parent for path in paths}) > 1 and not all(file.suffix in FORMATS for file in files)
    return [source] if not files or documents or any(file.suffix == ".arrow" for file in files) else files


def _paths(source: str) -> list[Path]:
    return [path for path in files_of(source) if is_data(path) or path == write.local_path(source)]


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep))


def shards_of(source: str, output: str, config: DataConfig) -> list[Shard]:
    """In a folder, each input file gets one of its own name, below the folders that tell it from the others."""
    folder, root, paths = write.local_path(output), write.local_path(source), _paths(source)
    if not paths:
        raise TextnnError(f"--output {output} gets a file for each input file, and {source} names none. Check --input.")
    if folder.is_file():
        raise TextnnError(f"--output {output} is a file. Name a folder, or leave out the slash.")
    if root.is_dir() and folder.resolve().is_relative_to(root.resolve()):
        raise TextnnError(f"--output {output} is the input, or part of it. Choose a folder outside {source}.")
    absolute = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    top = os.path.abspath(root) if root.is_dir() else os.path.commonpath([path.parent for path in absolute])  # noqa: PTH100
    shards = []
    for path, whole in zip(paths, absolute, strict=True):
        file = File(path, str(path), config)
        form = write.FORMATS.get(file.suffix) or FORMATS.get(file.suffix) or config.format or "text"
        if form == "xlsx":
            raise TextnnError(f"{path} is a workbook, which can't be written. Give --output a file's name.")
        form = {"json": "jsonl", "fasttext": "text"}.get(form, form)
        shards.append(Shard([file], folder / whole.relative_to(top), form))
    write.refuse_inputs([shard.path for shard in shards], [source])
    return shards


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
    limit, malformed, first = file.config.max_text_chars, 0, 0
    found: list[tuple[str, dict[str, Any] | None, str]] = []
    size = 0
    for number, line, row in values:
        if not isinstance(row, dict):
            if file.config.on_error == "stop":
                raise TextnnError(
                    f"{file.name}, line {number}: this is not a JSON object. Write one whole object a line. "
                    "To leave such rows out, set data.on_error=skip."
                )
            malformed, first = malformed + 1, first or number
            found.append(("{}", None, ""))
        elif len(text := _text_in(row, columns.text)) > limit:
            raise too_long(f"{file.name}, line {number}", limit)
        else:
            found.append((line, row, text))
        size += len(line)
        if size >= _BATCH_CHARACTERS or len(found) >= _BATCH_ROWS:
            yield _json_batch(found, columns.tags, form)
            found, size = [], 0
    if found:
        yield _json_batch(found, columns.tags, form)
    if malformed:
        progress.warn(f"skipped {progress.counted(malformed, 'malformed row')}, from {file.name}, line {first} on")


def _json_batch(found: list[tuple[str, dict[str, Any] | None, str]], tags: str | None, form: str) -> Batch:
    lines, values, texts = map(list, zip(*found, strict=True))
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
