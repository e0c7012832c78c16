"""From sources to examples: in memory while they are small, and else in the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.corpus.cache import Cache
from textnn.corpus.columnar import as_table
from textnn.corpus.examples import Examples
from textnn.corpus.places import Place
from textnn.data.reader import Reader
from textnn.data.rows import Columns, Purpose, Source, SplitName
from textnn.runtime import progress

SMALL_BYTES = 64 << 20


def read_examples(
    sources: Sequence[Source],
    config: DataConfig,
    purpose: Purpose,
    inherited: Columns | None = None,
    split: SplitName = "train",
) -> tuple[Columns, Examples]:
    """The columns that were read, and every row, labelled or not."""
    place = None if config.cache is False else Place(sources)
    keys = config.model_dump(exclude={"train", "valid", "test", "cache", "max_labels", "split"})
    reading = (keys, config.split.group, config.split.column, inherited, split)
    if place is not None and (found := _recall(place.earlier().at(*reading), purpose)):
        return found
    warnings: list[str] = []

    def warn(warning: str) -> None:
        warnings.append(warning)
        progress.warn(warning)

    with progress.recorded() as notes:
        reader = Reader(sources, config, purpose, inherited, split, warn=warn)
        warnings.clear()
        if split == "train" or isinstance(sources[0], str):  # rows that Python hands over to be scored need no word
            for note in reader.notes:
                progress.note(note)
    tables = _tables(reader)
    first, small = _first_tables(tables) if config.cache == "auto" else ([], False)
    cache = Cache() if small or place is None else _claimed(place).at(*reading)
    rows = _stored(reader, chain(first, tables), cache.at(reader.plan), warnings)
    for asked in {purpose, "classify"} if reader.columns.label else {purpose}:  # labels that are detected stay so
        cache.at(asked).value(lambda: {"columns": asdict(reader.columns), "plan": reader.plan, "notes": notes})
    return reader.columns, rows


def _stored(reader: Reader, begun: Iterator[pa.Table], cache: Cache, warnings: list[str]) -> Examples:
    passes = [begun]  # another is needed if the cache is deleted meanwhile

    def read() -> Iterator[pa.Table]:
        yield from passes.pop() if passes else _tables(reader)
        cache.at("warnings").value(lambda: warnings)

    table = cache.table(read)
    if passes:  # another process has read them
        _warn_again(cache)
    return Examples(table, cache)


def _recall(cache: Cache, purpose: Purpose) -> tuple[Columns, Examples] | None:
    """The rows as an earlier run read them. What it said of them is said again."""
    facts = cache.at(purpose).find_value()
    if facts is None or (table := cache.at(facts["plan"]).find()) is None:
        return None
    for note in [*facts["notes"], f"Using the cache in {cache.folder}"]:
        progress.note(note)
    _warn_again(cache.at(facts["plan"]))
    return Columns.of(facts["columns"]), Examples(table, cache.at(facts["plan"]))


def _warn_again(rows: Cache) -> None:
    for warning in rows.at("warnings").find_value() or ():
        progress.warn(warning)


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
        cache = place.claim()
    except OSError as error:
        progress.warn(f"can't write to {place.home} ({error.strerror}), so the data stays in memory: set TEXTNN_CACHE")
        return Cache()
    progress.note(f"Encoding into the cache in {cache.folder}")
    return cache
