"""What a source holds, before anything is trained on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.config.schema import Reading
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus.audit import SAMPLED_LINES, Audit, by_split, corpus_warnings, unknown_words_warnings
from textnn.corpus.features import learn_bpe
from textnn.corpus.inputs import sources_of
from textnn.corpus.reading import tables_of
from textnn.data.labels import as_number
from textnn.data.reader import Reader
from textnn.data.rows import Columns, DoubtfulColumns, NoLabels, Rows, Source
from textnn.data.sources import rereadable
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import note, quiet, warn
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokenizer
from textnn.tools.other_columns import OtherColumn, other_columns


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
    value_range: tuple[float, float] | None
    """The least and the greatest, where the labels are real values."""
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
    other_columns: list[OtherColumn]
    """The fields, and the columns that could be fields or dates."""


def inspect_data(reading: Reading) -> Inspection:
    if reading.tokenizer.type == "pretrained":
        raise TextnnError("tokenizer.type: inspect has no model to take a tokenizer from. Use another type.")
    config, tally = reading.data, _Tally(reading.tokenizer)
    sources = {name: given for name, given in sources_of(config).items() if name != "train"}
    own_sources = [rereadable(source, config) for source in config.train]
    readers = [_reader(own_sources, config)]
    columns = readers[0].columns
    audit = Audit(columns.label, None, config)
    for table in tables_of(readers[0]):
        audit.add(table, "train")
        tally.add(dict(by_split(table, "train"))["train"]["text"].to_pylist())
    known = [list(audit.labels["train", column]) for column in range(len(columns.label))]
    for name, given in sources.items():
        readers.append(Reader(given, config, "classify" if columns.label else "language", columns, name, known=known))
        for table in tables_of(readers[-1]):
            audit.add(table, name)
    repeats = audit.repeats()
    labels = _label_counts(audit, columns, "train")
    valid, test = (
        HeldOut(audit.rows[s], repeats.overlap[s], sorted(_label_counts(audit, columns, s).keys() - labels))
        if audit.rows[s]
        else None
        for s in ("valid", "test")
    )
    values = [] if audit.classes() else [as_number(name) for names in known for name in names]
    warnings = audit.warnings() + ([] if columns.label else tally.warnings())
    others = other_columns(readers[0], own_sources, config, bool(audit.classes())) if columns.label else []
    warnings += [
        f"{own.name} alone gives the label of {own.accuracy:.0%} of the rows. Use it as a field only if it is known "
        "before the label is"
        for own in others
        if own.gives_label_away
    ]
    for warning in warnings:
        warn(warning)
    return Inspection(
        rows=audit.rows["train"],
        labels=labels,
        multi_label=bool(audit.multi_label),
        value_range=(min(values), max(values)) if values else None,
        columns=columns,
        notes=[line for reader in readers for line in reader.notes],
        skipped=readers[0].skipped,
        empty=audit.empty["train"],
        unlabelled=audit.unlabelled["train"],
        duplicates=repeats.duplicates,
        conflicts=repeats.conflicts,
        lengths=tally.lengths(),
        vocabulary=tally.words(),
        valid=valid,
        test=test,
        warnings=[*(line for reader in readers for line in reader.warnings), *warnings],
        other_columns=others,
    )


def dump_rows(config: DataConfig) -> Iterator[dict[str, Any]]:
    """Each row's text and label. A first pass finds the multi-label columns, and any malformed row."""
    reader = _reader([rereadable(source, config) for source in config.train], config)
    for line in reader.notes:
        note(line)
    names = reader.columns.label
    with quiet():
        several = {i for rows in reader for i, lists in enumerate(rows.labels) if _has_several(lists.to_pylist())}
    for rows in reader:
        columns = [_label_cells(rows, i, i in several) for i in range(len(names))]
        for text, *labels in zip(rows.text.to_pylist(), *columns, strict=True):
            label = dict(zip(names, labels, strict=True)) if len(names) > 1 else next(iter(labels), None)
            yield {"text": text, "label": label}


def _reader(sources: Sequence[Source], config: DataConfig) -> Reader:
    """Where training would ask whether numbers are the labels, the text is still shown, with that question."""
    try:
        return Reader(sources, config, "detect")
    except DoubtfulColumns:
        raise
    except NoLabels as question:
        warn(str(question))
        reader = Reader(sources, config, "language")
        reader.warnings.append(str(question))
        return reader


def _has_several(lists: list[list[str] | None]) -> bool:
    return any(names is not None and len(names) != 1 for names in lists)


def _label_cells(rows: Rows, column: int, several: bool) -> list[Any]:
    lists = rows.labels[column].to_pylist()
    if column not in rows.probabilities:
        return lists if several else [names and names[0] for names in lists]
    pairs = zip(lists, rows.probabilities[column].to_pylist(), strict=True)
    return [names and {name: round(p, 6) for name, p in zip(names, shares, strict=True)} for names, shares in pairs]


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
        self._sample: list[str] = []
        self._stride = 1

    def add(self, texts: list[str]) -> None:
        if not texts:
            return
        if self._config.type == "bpe" and not self._lengths:  # the first batch stands for all
            self._tokenizer = learn_bpe(self._config, texts)
        tokens = self._tokenizer(texts)
        self._counts.update(dict(zip(tokens.lexicon, tokens.counts().tolist(), strict=True)))
        self._lengths.append(tokens.texts.lengths.astype(np.int32))
        self._sample += texts[:: self._stride]
        while len(self._sample) > SAMPLED_LINES:
            self._sample, self._stride = self._sample[::3], 3 * self._stride

    def warnings(self) -> list[str]:
        """For a language model. A word that was seen once stands for one that new text brings (Good and Turing)."""
        counts = np.sort(np.fromiter(self._counts.values(), np.int64))[::-1]
        known = counts[: self._config.max_size]
        share = 1 - known[known >= max(self._config.min_count, 2)].sum() / max(counts.sum(), 1)
        return corpus_warnings(self._sample) + unknown_words_warnings(share)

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
