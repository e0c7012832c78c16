"""From sources to examples: in memory while they are small, and else in the cache."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.corpus.cache import Cache
from textnn.corpus.examples import Examples, as_table
from textnn.corpus.places import Place
from textnn.data.reader import Reader
from textnn.data.rows import Columns, Purpose, Source, SplitName
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run

SMALL_BYTES = 64 << 20


def read_examples(
    sources: Sequence[Source],
    config: DataConfig,
    purpose: Purpose,
    inherited: Columns | None = None,
    split: SplitName = "train",
    known: Sequence[Sequence[str]] = (),
    extra: Mapping[str, tuple[str, str | int]] = {},
) -> tuple[Columns, Examples]:
    """The columns that were read, and every row, labelled or not. The arguments are those of `Reader`."""
    place = None if config.cache is False else Place(sources)
    keys = config.model_dump(exclude={"train", "valid", "test", "unlabelled", "cache", "max_labels", "split"})
    roles = config.split.group, config.split.column, config.split.time, extra
    settings = keys, roles, inherited, split, list(map(list, known))
    if place is not None and (recalled := _recall(place.earlier().at(*settings), purpose)):
        return recalled
    reader = Reader(sources, config, purpose, inherited, split, known=known, extra=extra)
    if split == "train" or isinstance(sources[0], str):  # rows that Python hands over to be scored need no word
        for note in reader.notes:
            progress.note(note)
    tables = tables_of(reader)
    first, small = _first_tables(tables, SMALL_BYTES if config.cache == "auto" else 0)
    if not first:  # a reader lets this pass where it reads to predict
        raise TextnnError(f"{reader.name} has no rows. Give data with at least one text.")
    cache = Cache() if small or place is None else _claimed(place).at(*settings)
    return _store(cache, purpose, reader, chain(first, tables))


def with_label_type_of(run: Run, config: DataConfig) -> DataConfig:
    """For reading labels as a run's heads take them: as numbers, or as several to a cell."""
    kinds = {head.kind for head in run.heads}
    if "number" in kinds:
        return config.model_copy(update={"label_type": "number"})
    if "multi" in kinds and config.label_type == "auto":
        return config.model_copy(update={"label_type": "multi"})
    return config


def _store(cache: Cache, purpose: Purpose, reader: Reader, begun: Iterator[pa.Table]) -> tuple[Columns, Examples]:
    """Finishes a pass over the rows, and keeps them with an account of how they were read."""
    unread = [begun]
    rows = cache.at(reader.plan)
    table = rows.table(lambda: unread.pop() if unread else tables_of(reader))  # again, if the cache was deleted
    if unread:  # another process has made them, but only its account or a pass shows what was left out
        if recalled := _recall(cache, purpose):
            return recalled
        deque(begun, 0)
    account = {"columns": asdict(reader.columns), "plan": reader.plan, "notes": reader.notes}
    detected_labels = purpose == "detect" and reader.columns.label
    for asked in [purpose, "classify"] if detected_labels else [purpose]:
        cache.at(asked).value(lambda: account | {"warnings": reader.warnings})
    return reader.columns, Examples(table, rows)


def _recall(cache: Cache, purpose: Purpose) -> tuple[Columns, Examples] | None:
    """The rows as an earlier run read them, with its account of how, and of what it left out."""
    account = cache.at(purpose).find_value()
    if account is None or (table := cache.at(account["plan"]).find()) is None:
        return None
    for note in [*account["notes"], f"Using the cache in {cache.folder}"]:
        progress.note(note)
    for warning in account["warnings"]:
        progress.warn(warning)
    return Columns.of(account["columns"]), Examples(table, cache.at(account["plan"]))


def _first_tables(tables: Iterator[pa.Table], most_bytes: int) -> tuple[list[pa.Table], bool]:
    """As many as hold so many bytes, and whether those were all."""
    first, size = [], 0
    for table in tables:
        first.append(table)
        size += table.nbytes
        if size > most_bytes:
            return first, False
    return first, True


def tables_of(reader: Reader) -> Iterator[pa.Table]:
    with progress.bar("Reading", "rows") as bar:
        for rows in reader:
            yield as_table(rows)
            bar.update(len(rows))


def _claimed(place: Place) -> Cache:
    try:
        cache = place.claim()
    except OSError as error:
        progress.warn(f"can't write to {place.home} ({error.strerror}), so the data stays in memory: set TEXTNN_CACHE")
        return Cache()
    progress.note(f"Encoding into the cache in {cache.folder}")
    return cache
