"""What a source holds, before anything is trained on it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.config.schema import Reading
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.audit import Audit
from textnn.corpus.columnar import as_table
from textnn.corpus.splits import CODES, split_named
from textnn.data.reader import Reader
from textnn.data.rows import Columns, Purpose, Rows, SplitName
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import bar, note, quiet
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokenizer


@dataclass(frozen=True)
class Lengths:
    """Tokens in a text."""

    min: int
    median: int
    mean: float
    p95: int
    max: int


@dataclass(frozen=True)
class Words:
    tokens: int
    distinct: int
    seen_once: int
    kept: int
    """The distinct tokens that `tokenizer.min_count` and `max_size` leave."""
    commonest: dict[str, int]


@dataclass(frozen=True)
class HeldOut:
    rows: int
    overlap: int
    """Its rows whose text is also in training."""
    unseen_labels: list[str]


@dataclass(frozen=True)
class Inspection:
    """The figures are of the training rows, apart from `valid` and `test`."""

    rows: int
    labels: dict[str, int]
    """The commonest first. With several label columns, a name is `column=label`."""
    multi_label: bool
    columns: Columns
    notes: list[str]
    skipped: int
    empty: int
    unlabelled: int
    duplicates: int
    conflicts: int
    lengths: Lengths
    vocabulary: Words
    valid: HeldOut | None
    test: HeldOut | None
    warnings: list[str]


def inspect_data(reading: Reading) -> Inspection:
    if reading.tokenizer.type == "pretrained":
        raise TextnnError("tokenizer.type: inspect has no model to take a tokenizer from. Use another type.")
    readers = _readers(reading.data)
    columns = readers["train"].columns
    audit = Audit(columns.label)
    tally = _Tally(reading.tokenizer)
    with bar("reading", "rows") as progress:
        for split, rows in _batches(readers):
            audit.add(as_table(rows), split)
            if split == "train":
                tally.add(rows)
            progress.update(len(rows))
    repeats = audit.repeats()
    labels = _label_counts(audit, columns, "train")
    valid, test = (
        HeldOut(audit.rows[s], repeats.overlap[s], sorted(_label_counts(audit, columns, s).keys() - labels))
        if audit.rows[s]
        else None
        for s in ("valid", "test")
    )
    return Inspection(
        rows=audit.rows["train"],
        labels=labels,
        multi_label=bool(audit.multi_label),
        columns=columns,
        notes=[line for reader in readers.values() for line in reader.notes],
        skipped=readers["train"].skipped,
        empty=audit.empty["train"],
        unlabelled=audit.unlabelled["train"],
        duplicates=repeats.duplicates,
        conflicts=repeats.conflicts,
        lengths=tally.lengths(),
        vocabulary=tally.words(),
        valid=valid,
        test=test,
        warnings=audit.warnings(),
    )


def dump_rows(config: DataConfig) -> Iterator[dict[str, Any]]:
    """Each row's text and label. A first pass finds the multi-label columns, and any malformed row."""
    reader = Reader(config.train, config, "detect")
    for line in reader.notes:
        note(line)
    names = reader.columns.label
    with quiet():
        several = {i for rows in reader for i, lists in enumerate(rows.labels) if (np.diff(lists.offsets) > 1).any()}
    for rows in reader:
        columns = [
            lists.to_pylist() if i in several else [next(iter(each or ()), None) for each in lists.to_pylist()]
            for i, lists in enumerate(rows.labels)
        ]
        for text, *labels in zip(rows.text.to_pylist(), *columns, strict=True):
            label = dict(zip(names, labels, strict=True)) if len(names) > 1 else next(iter(labels), None)
            yield {"text": text, "label": label}


def _readers(config: DataConfig) -> dict[SplitName, Reader]:
    train = Reader(config.train, config, "detect")
    purpose: Purpose = "classify" if train.columns.label else "language"
    others: dict[SplitName, tuple[str, ...]] = {"valid": config.valid, "test": config.test}
    readers: dict[SplitName, Reader] = {"train": train}
    for split, sources in others.items():
        if sources:
            readers[split] = Reader(sources, config, purpose, train.columns, split)
    return readers


def _batches(readers: dict[SplitName, Reader]) -> Iterator[tuple[str, Rows]]:
    for split, reader in readers.items():
        for rows in reader:
            if rows.split is None:
                yield split, rows
            else:
                sides = split_named(rows)
                yield from ((name, rows.take(np.flatnonzero(sides == code))) for name, code in CODES.items())


def _label_counts(audit: Audit, columns: Columns, split: str) -> dict[str, int]:
    return {
        f"{column}={name}" if len(columns.label) > 1 else name: count
        for i, column in enumerate(columns.label)
        for name, count in audit.labels[split, i].most_common()
    }


class _Tally:
    """Token counts and text lengths, gathered a batch at a time."""

    def __init__(self, config: TokenizerConfig) -> None:
        self._config, self._tokenizer = config, Tokenizer(config)
        self._counts: Counter[str] = Counter()
        self._lengths: list[Array] = []

    def add(self, rows: Rows) -> None:
        if len(rows):
            tokens = self._tokenizer(rows.text)
            self._counts.update(dict(zip(tokens.lexicon, tokens.counts().tolist(), strict=True)))
            self._lengths.append(tokens.texts.lengths.astype(np.int32))

    def lengths(self) -> Lengths:
        lengths = np.concatenate(self._lengths or [np.zeros(1)])
        least, median, high, most = map(int, np.percentile(lengths, [0, 50, 95, 100], method="nearest"))
        return Lengths(least, median, float(lengths.mean()), high, most)

    def words(self) -> Words:
        counts = np.fromiter(self._counts.values(), np.int64)
        frequent = int((counts >= self._config.min_count).sum())
        kept = min(frequent, self._config.max_size or frequent)
        commonest = dict(self._counts.most_common(10))
        return Words(int(counts.sum()), len(counts), int((counts == 1).sum()), kept, commonest)
