"""From sources to examples: in memory while they are small, and else in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain

import pyarrow as pa

from textnn import progress
from textnn.config.data import DataConfig
from textnn.corpus.cache import Cache
from textnn.corpus.examples import Examples
from textnn.corpus.places import Place
from textnn.data.columnar import as_table
from textnn.data.reader import Reader
from textnn.data.rows import Columns, Purpose, Source, SplitName

SMALL_BYTES = 64 << 20


def read_examples(
    sources: Sequence[Source],
    config: DataConfig,
    purpose: Purpose,
    inherited: Columns | None = None,
    split: SplitName = "train",
) -> tuple[Columns, Examples]:
    """The columns that were read, and every row, labelled or not."""
    place = None if config.cache is False else Place.of(sources)
    keys = config.model_dump(exclude={"train", "valid", "test", "cache", "max_labels", "split"})
    reading = (keys, config.split.group, config.split.column, inherited, split)
    if place is not None and (found := _recall(place.cache.at(*reading), purpose)):
        return found
    with progress.recorded() as notes:
        reader = Reader(sources, config, purpose, inherited, split)
        for note in reader.notes if split == "train" or isinstance(sources[0], str) else ():
            progress.note(note)
        tables = _tables(reader)
        first, small = _first_tables(tables) if config.cache == "auto" else ([], False)
        cache = Cache() if small or place is None else _claimed(place).at(*reading)
        settled = "classify" if reader.columns.label else "language"
        rows = cache.at(settled, "rows")
        passes: list[Iterator[pa.Table]] = [chain(first, tables)]  # another is needed if the cache is deleted
        table = rows.table(lambda: passes.pop() if passes else _tables(reader))
    for asked in {purpose, settled}:
        cache.at(asked).value(lambda: {"columns": asdict(reader.columns), "notes": notes})
    if cache.folder is not None:
        progress.note(f"Encoding into the cache in {cache.folder}")
    return reader.columns, Examples(table, rows)


def _recall(cache: Cache, purpose: Purpose) -> tuple[Columns, Examples] | None:
    """The rows as an earlier run read them. What it said of them is said again."""
    facts = cache.at(purpose).find_value()
    if facts is None:
        return None
    columns = Columns.of(facts["columns"])
    rows = cache.at("classify" if columns.label else "language", "rows")
    if (table := rows.find()) is None:
        return None
    for note in [*facts["notes"], f"Using the cache in {cache.folder}"]:
        progress.note(note)
    return columns, Examples(table, rows)


def _first_tables(tables: Iterator[pa.Table]) -> tuple[list[pa.Table], bool]:
    """As many as make a small corpus, and whether those were all."""
    first, size = [], 0
    for table in tables:
        first.append(table)
        size += table.nbytes
        if size > SMALL_BYTES:
            return first, False
    return first, True


def _tables(reader: Reader) -> Iterator[pa.Table]:
    with progress.bar("Reading", "rows") as bar:
        for rows in reader:
            yield as_table(rows)
            bar.update(len(rows))


def _claimed(place: Place) -> Cache:
    try:
        return place.claim()
    except OSError as error:
        progress.warn(f"can't write to {place.home} ({error.strerror}), so the data stays in memory: set TEXTNN_CACHE")
        return Cache()
