"""What is in the data, and what is wrong with it. It keeps a few numbers for each row, and no text."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnn.corpus.columnar import label_columns
from textnn.corpus.splits import CODES, TRAIN, fingerprints
from textnn.corpus.spool import Array, Sorter, changes
from textnn.corpus.targets import are_measurements
from textnn.runtime.progress import counted, listing


@dataclass(frozen=True)
class Repeats:
    """Texts that occur more than once. Empty texts don't count."""

    duplicates: int
    """Training rows whose text is in an earlier training row."""
    conflicts: int
    """Distinct training texts that are labelled in more than one way."""
    conflict_example: str | None
    overlap: dict[str, int]
    """For "valid" and "test": its rows whose text is also in training."""


class Audit:
    """`names` are the label columns, where there are several. `scratch` takes what outgrows memory.

    `numbers` says that the labels are values, which need neither recur nor agree.
    """

    def __init__(self, names: Sequence[str] = (), scratch: Path | None = None, numbers: bool = False) -> None:
        self.rows: Counter[str] = Counter()
        self.empty: Counter[str] = Counter()
        self.unlabelled: Counter[str] = Counter()
        """Rows with no label in any column."""
        self.labels: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        """For each split and label column, the rows of each label."""
        self.multi_label: set[int] = set()
        """The label columns in which some row has several labels."""
        self._columns, self._numbers = names, numbers
        self._sources: dict[str, int] = {}
        self._texts = Sorter(scratch)

    def add(self, rows: pa.Table, split: str) -> None:
        filled = pc.utf8_length(pc.utf8_trim_whitespace(rows["text"])).to_numpy() > 0
        columns = label_columns(rows)
        labels = np.zeros((len(rows), len(columns)), np.uint64)  # a hash of each set of names, or 0 for none
        for column, name in enumerate(columns):
            labels[:, column] = self._count_labels(column, rows[name].combine_chunks(), split)
        self.rows[split] += len(rows)
        self.empty[split] += int((~filled).sum())
        if columns:
            self.unlabelled[split] += int((~labels.any(axis=1)).sum())
        names = rows["source"].combine_chunks()
        numbers = [self._sources.setdefault(name, len(self._sources)) for name in names.dictionary.to_pylist()]
        sources = np.array(numbers, np.int32)[names.indices.to_numpy()]
        sides = np.full(len(rows), CODES[split], np.int8)
        self._texts.add(*(c[filled] for c in (rows["key"].to_numpy(), sides, labels, sources, rows["line"].to_numpy())))

    def repeats(self) -> Repeats:
        duplicates = conflicts = 0
        example, overlap = None, {"valid": 0, "test": 0}
        for keys, sides, labels, sources, lines in self._texts:
            training = sides == TRAIN
            trained = keys[training]
            duplicates += int((~changes(trained)).sum())
            for name in overlap:
                held_out = keys[sides == CODES[name]]
                overlap[name] += int((trained.searchsorted(held_out) < trained.searchsorted(held_out, "right")).sum())
            found = _conflicts(trained, labels[training])
            conflicts += len(found)
            if len(found) and example is None:
                rows = np.flatnonzero((keys == found[0]) & training & labels.any(axis=1))
                example = self._places(labels[rows], sources[rows], lines[rows])
        return Repeats(duplicates, conflicts, example, overlap)

    def warnings(self) -> list[str]:
        """What a user should know before training on these rows."""
        found = []
        if empty := self.empty.total():
            found.append(f"{_rows_have(empty)} an empty text")
        if unlabelled := self.unlabelled.total():
            found.append(f"{_rows_have(unlabelled)} no label, and will be left out")
        classes = {
            column: counts
            for (split, column), counts in self.labels.items()
            if split == "train" and not (self._numbers or are_measurements(counts, counts.total()))
        }
        for column, counts in classes.items():
            found += self._label_warnings(column, counts)
        if self.labels:
            repeats = self.repeats()
            if repeats.conflicts and classes:
                texts = counted(repeats.conflicts, "text")
                found.append(f"conflicting labels for {texts}, such as at {repeats.conflict_example}")
            for split, word in (("valid", "validation"), ("test", "test")):
                if count := repeats.overlap[split]:
                    found.append(
                        f"the training data holds the text of {count:,} of the "
                        f"{counted(self.rows[split], f'{word} row')}, which flatters the {word} scores"
                    )
        return found

    def _count_labels(self, column: int, lists: pa.Array, split: str) -> Array:
        encoded = lists.flatten().dictionary_encode()
        ids = encoded.indices.to_numpy()
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        counts = zip(encoded.dictionary.to_pylist(), np.bincount(ids).tolist(), strict=True)
        self.labels[split, column].update(dict(counts))
        if (lengths > 1).any():
            self.multi_label.add(column)
        hashes = np.zeros(len(lists), np.uint64)
        np.add.at(hashes, np.repeat(np.arange(len(lists)), lengths), fingerprints(encoded.dictionary)[ids])
        return hashes

    def _label_warnings(self, column: int, counts: Counter[str]) -> list[str]:
        where = f" in {self._columns[column]}" if len(self._columns) > 1 else ""
        spellings = defaultdict(list)
        for name in sorted(counts):
            spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
        found = []
        if variants := [" / ".join(names) for names in spellings.values() if len(names) > 1]:
            found.append(f"labels{where} that differ only in case or form are kept apart: {listing(variants)}")
        if single := sorted(name for name, count in counts.items() if count == 1):
            labels = counted(len(single), "label")
            found.append(f"{labels}{where} with only one example, which stays in training: {listing(single)}")
        return found

    def _places(self, labels: Array, sources: Array, lines: Array) -> str:
        """Where one text first has each of two labellings."""
        other = (labels != labels[0]).any(axis=1).argmax()
        source, other_source = (list(self._sources)[sources[row]] for row in (0, other))
        line, other_line = lines[0], lines[other]
        if source == other_source:
            return f"{source}, lines {line} and {other_line}"
        return f"{source}, line {line} and {other_source}, line {other_line}"


def _conflicts(keys: Array, labels: Array) -> Array:
    """Which of these sorted texts have two different sets of labels in one column."""
    found = [keys[:0]]
    for column in labels.T:
        texts, given = keys[column != 0], column[column != 0]
        found.append(texts[1:][(texts[1:] == texts[:-1]) & (given[1:] != given[:-1])])
    return np.unique(np.concatenate(found))


def _rows_have(count: int) -> str:
    return f"{counted(count, 'row')} {'has' if count == 1 else 'have'}"
