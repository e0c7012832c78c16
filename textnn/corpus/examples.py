"""Rows as one Arrow table, and the splits of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash

from textnn import progress
from textnn.config.data import DataConfig
from textnn.corpus.heads import Head
from textnn.data import splits
from textnn.data.rows import Rows
from textnn.errors import TextnnError
from textnn.text.ragged import Array, Ragged
from textnn.text.texts import MisalignedTags, Texts
from textnn.text.tokenizer import Tokenizer, Tokens


@dataclass(frozen=True)
class Examples:
    table: pa.Table

    @staticmethod
    def of(rows: Rows) -> "Examples":
        columns = {
            "source": pa.DictionaryArray.from_arrays(np.zeros(len(rows), np.int32), [rows.source]),
            "line": rows.line,
            "text": rows.text,
            "key": splits.fingerprints(rows.text),
            "tags": rows.tags,
            "group": None if rows.group is None else splits.fingerprints(rows.group),
            "split": None if rows.split is None else splits.split_named(rows),
            **{f"label{head}": labels for head, labels in enumerate(rows.labels)},
        }
        return Examples(pa.table({name: column for name, column in columns.items() if column is not None}))

    @staticmethod
    def join(pieces: Iterable["Examples"]) -> "Examples":
        return Examples(pa.concat_tables([piece.table for piece in pieces], promote_options="default"))

    def __len__(self) -> int:
        return self.table.num_rows

    @property
    def text(self) -> pa.ChunkedArray:
        return self.table["text"]

    @property
    def keys(self) -> Array:
        """A fingerprint of each text."""
        return self.table["key"].to_numpy()

    def where(self, mask: Array) -> "Examples":
        return self if mask.all() else Examples(self.table.filter(mask))

    def labels(self) -> list[Tokens]:
        """For each label column, each row's labels as places in a list of names."""
        found = []
        for name in self.table.column_names:
            if name.startswith("label"):
                lists = self.table[name].combine_chunks()
                names = lists.flatten().dictionary_encode()
                offsets = lists.offsets.to_numpy().astype(np.int64)
                ids = Ragged(names.indices.to_numpy(), offsets - offsets[0])
                found.append(Tokens(names.dictionary.to_pylist(), ids))
        return found

    def targets(self, heads: Sequence[Head]) -> list[Tokens]:
        """Each label column, over its head's labels."""
        return [head.encode(column) for head, column in zip(heads, self.labels(), strict=True)]

    def labelled(self) -> "Examples":
        """Without the rows that have no label in any column."""
        columns = self.labels()
        return self.where(np.any([c.texts.lengths > 0 for c in columns], axis=0)) if columns else self

    def tokenize(self, tokenizers: Iterable[Tokenizer]) -> Texts:
        tags = self.table["tags"] if "tags" in self.table.column_names else None
        try:
            texts = Texts.tokenize(tokenizers, self.text, tags)
        except MisalignedTags as error:
            source, line = (self.table[name][error.row].as_py() for name in ("source", "line"))
            raise TextnnError(f"{source}, line {line}: {error.problem}") from None
        return texts

    def digest(self) -> bytes:
        """Of all that training reads."""
        digest = xxhash.xxh3_128(self.keys.tobytes())
        for labels in self.labels():
            for piece in (repr(labels.lexicon).encode(), labels.texts.ids.tobytes(), labels.texts.offsets.tobytes()):
                digest.update(piece)
        if "tags" in self.table.column_names:
            digest.update(splits.fingerprints(self.table["tags"].combine_chunks()).tobytes())
        return digest.digest()


@dataclass(frozen=True)
class Splits:
    train: Examples
    valid: Examples | None
    test: Examples | None

    def digest(self) -> str:
        """Of the rows that shape the model."""
        return xxhash.xxh3_128_hexdigest(self.train.digest() + (self.valid.digest() if self.valid else b""))


def split(rows: Examples, valid: Examples | None, test: Examples | None, config: DataConfig) -> Splits:
    """Hold out of `rows` whichever of `valid` and `test` is not given."""
    given = ({"valid": 0.0, "folds": None, "fold": 0} if valid else {}) | ({"test": 0.0} if test else {})
    shares = config.split.model_copy(update=given)
    labels = rows.labels()
    names = rows.table.column_names
    if "split" in names:
        sides = rows.table["split"].to_numpy()
    elif "group" in names:
        sides = splits.split_groups(rows.keys, rows.table["group"].to_numpy(), _strata(labels, len(rows)), shares)
    elif labels:
        sides = splits.split_rows(rows.keys, _strata(labels, len(rows)), shares)
    else:
        sides = splits.split_blocks(len(rows), shares)
    if not (sides == splits.TRAIN).any():
        raise TextnnError("no rows are left to train on. Check data.split.")
    if "split" in names and (valid or test):
        progress.note("The rows that data.split.column holds out join those of data.valid and data.test")

    def side(which: int, more: Examples | None) -> Examples | None:
        pieces = [piece for piece in (rows.where(sides == which), more) if piece]
        return Examples.join(pieces) if pieces else None

    return Splits(rows.where(sides == splits.TRAIN), side(splits.VALID, valid), side(splits.TEST, test))


def _strata(labels: Sequence[Tokens], count: int) -> Array:
    """Each row's first label in the first column, as its rank by name."""
    strata = np.full(count, -1)
    if labels:
        ids = labels[0].texts
        ranks = np.argsort(np.argsort(np.array(labels[0].lexicon, object)))
        strata[ids.lengths > 0] = ranks[ids.ids[ids.offsets[:-1][ids.lengths > 0]]]
    return strata
