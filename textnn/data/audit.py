"""What is in the data, and what is wrong with it. It keeps a few numbers for each row, and no text."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnn.data.rows import Rows
from textnn.data.splits import CODES, TEST, TRAIN, VALID, Array, fingerprints
from textnn.progress import counted, listing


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


@dataclass(frozen=True)
class _Batch:
    source: str
    side: int
    line: Array
    key: Array
    labels: Array
    """(rows, label columns): a hash of each set of names, or 0 for none."""


class Audit:
    """`label_columns` gives the names to use in messages, where there are several."""

    def __init__(self, label_columns: Sequence[str] = ()) -> None:
        self.rows: Counter[str] = Counter()
        self.empty: Counter[str] = Counter()
        self.unlabelled: Counter[str] = Counter()
        """Rows with no label in any column."""
        self.labels: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        """For each split and label column, the rows of each label."""
        self.multi_label: set[int] = set()
        """The label columns in which some row has several labels."""
        self._columns = label_columns
        self._batches: list[_Batch] = []

    def add(self, rows: Rows, split: str) -> None:
        filled = pc.utf8_length(pc.utf8_trim_whitespace(rows.text)).to_numpy() > 0
        hashes = np.zeros((len(rows), len(rows.labels)), np.uint64)
        for column, lists in enumerate(rows.labels):
            hashes[:, column] = self._count_labels(column, lists, split)
        self.rows[split] += len(rows)
        self.empty[split] += int((~filled).sum())
        if rows.labels:
            self.unlabelled[split] += int((~hashes.any(axis=1)).sum())
        keys = fingerprints(rows.text)[filled]
        self._batches.append(_Batch(rows.source, CODES[split], rows.line[filled], keys, hashes[filled]))

    def repeats(self) -> Repeats:
        keys = {side: self._keys(side) for side in (TRAIN, VALID, TEST)}
        trained = np.unique(keys[TRAIN])
        overlap = {name: int(np.isin(keys[CODES[name]], trained).sum()) for name in ("valid", "test")}
        conflicts = self._conflicts(keys[TRAIN])
        example = self._places(conflicts[0]) if len(conflicts) else None
        return Repeats(len(keys[TRAIN]) - len(trained), len(conflicts), example, overlap)

    def warnings(self) -> list[str]:
        """What a user should know before training on these rows."""
        found = []
        if empty := self.empty.total():
            found.append(f"{_rows_have(empty)} an empty text")
        if unlabelled := self.unlabelled.total():
            found.append(f"{_rows_have(unlabelled)} no label, and will be left out")
        for (split, column), counts in self.labels.items():
            if split == "train":
                found += self._label_warnings(column, counts)
        if self.labels:
            repeats = self.repeats()
            if repeats.conflicts:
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
        lengths = pc.list_value_length(lists).to_numpy()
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

    def _keys(self, side: int) -> Array:
        return np.concatenate([np.zeros(0, np.uint64), *(b.key for b in self._batches if b.side == side)])

    def _conflicts(self, keys: Array) -> Array:
        """The training texts that have two different sets of labels in one column."""
        found = [np.zeros(0, np.uint64)]
        if len(keys) and self.labels:
            order = np.argsort(keys)
            hashes = np.concatenate([batch.labels for batch in self._batches if batch.side == TRAIN])
            for column in hashes[order].T:
                texts, labels = keys[order][column != 0], column[column != 0]
                found.append(texts[1:][(texts[1:] == texts[:-1]) & (labels[1:] != labels[:-1])])
        return np.unique(np.concatenate(found))

    def _places(self, key: np.uint64) -> str:
        """Where a training text first has each of two labellings."""
        places: dict[bytes, tuple[str, int]] = {}
        for batch in self._batches:
            for row in np.flatnonzero((batch.key == key) & batch.labels.any(axis=1) & (batch.side == TRAIN)):
                places.setdefault(batch.labels[row].tobytes(), (batch.source, batch.line[row]))
        (source, line), (other_source, other_line) = list(places.values())[:2]
        if source == other_source:
            return f"{source}, lines {line} and {other_line}"
        return f"{source}, line {line} and {other_source}, line {other_line}"


def _rows_have(count: int) -> str:
    return f"{counted(count, 'row')} {'has' if count == 1 else 'have'}"
