"""What a source names: a file, a folder, a glob, a data set, the demo data or rows in memory."""

import glob
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.data.demo import demo_table
from textnn.data.files import File
from textnn.data.folders import data_file, file_tables, files_in, folder_tables, is_data, listed_tables
from textnn.data.formats.arrow import BATCH_ROWS, arrow_table
from textnn.data.formats.choice import file_table
from textnn.data.formats.lines import standard_input, stdin_table
from textnn.data.formats.objects import numbered, objects_table, rows_within
from textnn.data.hub import dataset_table, hub_table, is_saved_dataset, saved_table
from textnn.data.names import split_key, split_named
from textnn.data.rows import InMemory, Request, Source
from textnn.data.table import Table
from textnn.runtime.errors import TextnnError


def source_tables(sources: Sequence[Source], request: Request) -> list[Table]:
    if len(sources) > 1 and all(isinstance(source, str) and _is(Path.is_file, source) for source in sources):
        return file_tables([data_file(Path(str(s)).expanduser(), str(s), request.config) for s in sources], request)
    return [table for source in sources for table in _tables(source, request)]


def files_of(source: Source) -> list[Path]:
    """Every local file that a source may read. A pipe, the demo data and rows in memory have none."""
    if isinstance(source, File):
        return [] if source.owner else [source.path]
    if isinstance(source, InMemory) or source == "-" or source.startswith("demo:") or not source.strip():
        return []
    try:
        path = Path(source).expanduser()
        matches = files_in(path) if path.is_dir() else [path] if path.exists() else filter(is_data, _matches(path))
        return sorted(match for match in matches if match.is_file())
    except (OSError, RuntimeError, ValueError):  # reading it will say what is wrong
        return []


def _matches(pattern: Path) -> list[Path]:
    return [Path(match) for match in sorted(glob.glob(str(pattern), recursive=True))]  # noqa: PTH207


def _is(kind: Callable[[Path], bool], source: str) -> bool:
    try:
        return kind(Path(source).expanduser())
    except (OSError, RuntimeError, ValueError):
        return False


def _tables(source: Source, request: Request) -> list[Table]:
    config = request.config
    if isinstance(source, InMemory):
        return [_memory_table(source, request)]
    if isinstance(source, File):
        return [file_table(source, request)]
    if source.startswith("demo:"):
        return [demo_table(source)]
    if source.startswith("hf:"):
        return [hub_table(source, request.split)]
    if source == "-" and request.purpose == "predict" and config.format in (None, "text"):
        return [stdin_table(config.max_text_chars)]
    if isinstance(copy := rereadable(source, config), File):
        return [file_table(copy, request)]
    if "://" in source:
        raise TextnnError(f"{source} is a URL, and only local files are read. Download it first.")
    try:
        return _path_tables(source, request)
    except (OSError, RuntimeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TextnnError(
            f"{source} can't be read: {str(cause).rstrip('.')}. Check the path and its permissions."
        ) from error


def _path_tables(source: str, request: Request) -> list[Table]:
    path = Path(source).expanduser()
    if not source.strip():
        raise TextnnError("The name of the data is empty. Name a file, a folder or a glob.")
    if path.is_dir():
        return [saved_table(path, request.split)] if is_saved_dataset(path) else folder_tables(path, request)
    if path.exists():
        return [file_table(File(path, source, request.config), request)]
    found = _matches(path)
    if files := [match for match in found if match.is_file() and is_data(match)]:
        return listed_tables(source, files, request)
    if found:
        raise TextnnError(f"{source} matches no data files. For a folder per label, name the folder above them.")
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    close = get_close_matches(path.name, siblings, 1, 0.75)
    advice = f"Did you mean {path.with_name(close[0])}?" if close else "Check the path."
    raise TextnnError(f"{source}: no such file or folder. {advice}")


def rereadable(source: str, config: DataConfig) -> Source:
    """Sniffing takes a pass of its own, so a pipe is read from a temporary file. Any other source stays as it is."""
    if source == "-":
        return _copy(standard_input(), "standard input", config).as_utf8()
    if _is(Path.is_fifo, source):
        with Path(source).expanduser().open("rb") as pipe:
            return _copy(pipe, source, config)
    return source


def _copy(pipe: IO[bytes], name: str, config: DataConfig) -> File:
    folder = tempfile.TemporaryDirectory(prefix="textnn-")
    path = Path(folder.name, Path(name).name)
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return File(path, name, config, owner=folder)


def _memory_table(source: InMemory, request: Request) -> Table:
    rows: Any = source.rows
    form = "a list"
    if isinstance(rows, Mapping) and len(rows) and all(split_named(str(key)) for key in rows):
        rows = rows if hasattr(rows, "with_format") else rows[split_key(source.name, rows, request.split)]
    if hasattr(rows, "with_format"):
        return dataset_table(source.name, rows, request.split)
    if hasattr(rows, "notna"):  # pandas, whose columns may mix types that Arrow won't
        rows = rows.astype(object).where(rows.notna(), None)
        if rows.ndim == 2:
            names, cells = tuple(map(str, rows.columns)), rows.to_numpy().tolist()
            return Table(source.name, "a DataFrame", lambda: enumerate(cells, 1), names, unit="row")
    elif hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns"):
        table = pa.table(rows)
        return arrow_table(source.name, "a table", table.schema, lambda: table.to_batches(BATCH_ROWS))
    if isinstance(rows, Mapping):
        rows, form = rows_within(source.name, "a dict", rows, request.split)
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise TextnnError(
            f"{source.name} is a {type(source.rows).__name__} that holds no rows. Pass a list of texts, of "
            "(text, label) pairs or of dicts, a DataFrame or a Dataset."
        )
    listed = next((getattr(rows, name)() for name in ("to_pylist", "tolist") if hasattr(rows, name)), rows)
    values = [tuple(row) if isinstance(row, list) else row for row in listed]
    return objects_table(source.name, form, numbered(values), "row")
