"""Rows as one Arrow table, which is in memory or mapped from the cache."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from textnn.corpus.cache import Cache
from textnn.corpus.fingerprints import fingerprints, row_keys
from textnn.corpus.spool import changes
from textnn.data.arrays import as_numpy, numbers, strings
from textnn.data.names import SPLITS, plain
from textnn.data.rows import Rows
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import EXACT, FINGERPRINT_VERSION
from textnn.runtime.inputs import BadInput, Inputs, is_input
from textnn.runtime.ragged import Array, Ragged, offsets_of

PIECE_BYTES = 8 << 20
TRAIN, VALID, TEST = 0, 1, 2
SPLIT_CODES = {"train": TRAIN, "valid": VALID, "test": TEST}


@dataclass(frozen=True)
class LabelColumn:
    names: list[str]
    labels: Ragged
    """Each row's, as ids among the names. Soft labels have weights. A column of numbers has no names, and its
    weights are the numbers."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Examples:
    table: pa.Table
    cache: Cache = field(default_factory=Cache)
    """Where to keep what is made from these very rows."""
    kept: Array | None = None
    """A mask over a cached table, whose rows are chosen without being copied."""

    @staticmethod
    def join(pieces: Sequence["Examples"]) -> "Examples":
        pieces = list(filter(None, pieces)) or pieces[:1]
        if len(pieces) == 1:
            return pieces[0]
        table = pa.concat_tables([piece.table for piece in pieces], promote_options="default")
        cached = [piece.cache for piece in pieces if piece.is_cached]
        if not cached:
            return Examples(table)
        kept = np.concatenate([piece._mask for piece in pieces])
        return Examples(table, cached[0].at("joined", *(piece.identity for piece in pieces)), kept)

    def __len__(self) -> int:
        return self.table.num_rows if self.kept is None else int(np.count_nonzero(self.kept))

    @property
    def is_cached(self) -> bool:
        return self.cache.folder is not None

    @property
    def has_tags(self) -> bool:
        return "tags" in self.table.column_names

    @property
    def identity(self) -> object:
        """Stands for these rows in the description of a cached result."""
        return (str(self.cache.folder), self.cache.key) if self.is_cached else self.digest

    def where(self, mask: Array) -> "Examples":
        if mask.all():
            return self
        if not self.is_cached:
            return Examples(self.table.filter(numbers(mask)))
        kept = self._mask.copy()
        kept[self._mask] = mask
        return Examples(self.table, self.cache.at(kept), kept)

    def pieces(self, task: str) -> Iterator["Examples"]:
        """Consecutive rows in memory: all at once if that is where they are, and else a few MB at a time."""
        if not self.is_cached:
            yield self
            return
        with progress.bar(task, "rows", len(self)) as bar:
            for table in _regrouped(self._batches(self.table)):
                yield Examples(table)
                bar.update(len(table))

    def numbers(self, column: str) -> Array:
        batches = self._batches(self.table.select([column]))
        return np.concatenate([as_numpy(batch[column]) for batch in batches])

    def keys(self, version: int = FINGERPRINT_VERSION) -> Array:
        """A fingerprint of each text, which its near-copies share unless the version is `EXACT`."""
        return self.numbers("exact_key" if version == EXACT else "key")

    def lowest_keys(self, most: int) -> Array:
        """The distinct ones, in order."""

        def make() -> Array:
            keys = self.keys()
            keys.sort()
            return keys[changes(keys)][:most].copy()

        return self.cache.at("lowest keys", most).array(make)

    def texts_at(self, rows: Sequence[int] | Array) -> list[str]:
        return self.cells_at("text", rows)

    def inputs_at(self, rows: Sequence[int] | Array) -> Inputs:
        return {role: self.cells_at(role, rows) for role in self._input_roles}

    def cells_at(self, role: str, rows: Sequence[int] | Array) -> list[str]:
        cells = self.table[role]
        return [cells[int(row)].as_py() for row in (rows if self.kept is None else np.flatnonzero(self.kept)[rows])]

    def distinct_cells(self, role: str) -> tuple[list[str], Array]:
        """The values of a column, and each row's place among them."""
        encoded = pa.chunked_array([batch[0] for batch in self._batches(self.table.select([role]))]).dictionary_encode()
        encoded = encoded.combine_chunks()
        return encoded.dictionary.to_pylist(), as_numpy(encoded.indices)

    def place_of(self, row: int) -> str:
        """Where a row came from, for a message."""
        return f"{self.cells_at('source', [row])[0]}, line {self.cells_at('line', [row])[0]}"

    def labels(self) -> list[LabelColumn]:
        return [self._labels(column) for column in label_columns(self.table)]

    def is_labelled(self) -> list[Array]:
        """For each label column, a mask that is false where the label is missing, and true where none applies."""
        masks = [as_numpy(self.table[column].is_valid()) for column in label_columns(self.table)]
        return masks if self.kept is None else [mask[self.kept] for mask in masks]

    def labelled(self) -> "Examples":
        """Without the rows whose label is missing in every column."""
        masks = self.is_labelled()
        return self.where(np.any(masks, axis=0)) if masks else self

    def without_labels(self) -> "Examples":
        labels = [name for name in self.table.column_names if name.startswith(("label", "soft_label"))]
        return Examples(self.table.drop_columns(labels), self.cache.at("texts"), self.kept)

    def with_labels(self, *columns: Sequence[list[str] | None]) -> "Examples":
        """Of rows in memory that have none."""
        table = self.table
        for place, column in enumerate(columns):
            table = table.append_column(f"label{place}", pa.array(column, pa.list_(pa.string())))
        return Examples(table)

    def marked(self, column: str) -> Array:
        """A mask from a column that only some sources have: `taught`, by a teacher, or `made_up`."""
        if column not in self.table.column_names:
            return np.zeros(len(self), bool)
        mask = as_numpy(self.table[column].is_valid())
        return mask if self.kept is None else mask[self.kept]

    def row_weights(self) -> Array | None:
        """From `data.weight`. Rows of a source that was read without it have 1."""
        return np.nan_to_num(self.numbers("weight"), nan=1.0) if "weight" in self.table.column_names else None

    @contextmanager
    def inputs(self) -> Iterator[Inputs]:
        """Of one piece. A row that turns out to be faulty is named by its line."""
        assert self.kept is None
        try:
            yield {role: self.table[role].to_pylist() for role in self._input_roles}
        except BadInput as error:
            raise TextnnError(f"{self.place_of(error.row)}: {error.problem}") from None

    @cached_property
    def digest(self) -> bytes:
        """Of all that training reads."""

        def make() -> str:
            digest = xxhash.xxh3_128(self.keys(EXACT).data)
            columns = self.labels()
            for column in columns:
                for piece in (repr(column.names).encode(), column.labels.ids.data, column.labels.offsets.data):
                    digest.update(piece)
            optional = [self.row_weights(), *(column.labels.weights for column in columns)]
            for column, mask in zip(columns, self.is_labelled(), strict=True):
                optional.append(np.flatnonzero(mask & (column.labels.lengths == 0)))
            for array in optional:
                digest.update(b"" if array is None else array.data)
            for role in self._input_roles[1:]:
                for batch in self._batches(self.table.select([role])):
                    digest.update(fingerprints(batch[role]).data)
            return digest.hexdigest()

        return bytes.fromhex(self.cache.at("digest").value(make))

    @property
    def _input_roles(self) -> list[str]:
        return list(filter(is_input, self.table.column_names))

    @property
    def _mask(self) -> Array:
        return np.ones(self.table.num_rows, bool) if self.kept is None else self.kept

    def _batches(self, table: pa.Table) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]:
            yield batch if self.kept is None else batch.filter(numbers(self.kept[start : start + len(batch)]))
            start += len(batch)

    def _labels(self, column: str) -> LabelColumn:
        soft = [name for name in self.table.column_names if name == f"soft_{column}"]
        batches = partial(self._batches, self.table.select([column, *soft]))

        if pa.types.is_floating(self.table[column].type.value_type):
            return LabelColumn([], Ragged.join([_numbers_of(batch[0]) for batch in batches()]))

        def distinct() -> list[str]:
            return list(dict.fromkeys(name for batch in batches() for name in batch[0].flatten().unique().to_pylist()))

        def numbered() -> Iterator[Ragged]:
            known = strings(names).cast(pa.string())
            for batch in batches():
                lengths = np.diff(as_numpy(batch[0].offsets))
                labels = Ragged(as_numpy(pc.index_in(batch[0].flatten(), known)), offsets_of(lengths))
                yield _with_probabilities(labels, batch[1]) if soft else labels

        names = self.cache.at(column, "names").value(distinct)
        return LabelColumn(names, self.cache.at(column).ragged(numbered))


def as_table(rows: Rows) -> pa.Table:
    source = numbers(np.zeros(len(rows), np.int32)), strings([rows.source]).cast(pa.string())
    columns = {
        "source": pa.DictionaryArray.from_arrays(*source),
        "line": rows.line,
        "row": rows.number,
        "text": rows.text,
        **row_keys(rows.text, rows.roles),
        **rows.roles,
        "group": fingerprints(rows.roles["group"]) if "group" in rows.roles else None,
        "split": _split_codes(rows) if "split" in rows.roles else None,
        "weight": rows.weight,
        **{f"soft_label{head}": lists for head, lists in rows.probabilities.items()},
        **{f"label{head}": labels for head, labels in enumerate(rows.labels)},
    }
    return pa.table(
        {name: numbers(c) if isinstance(c, np.ndarray) else c for name, c in columns.items() if c is not None}
    )


def made_up(inputs: Inputs) -> Examples:
    """Rows with no labels yet, which are nobody's words."""
    numbered, roles = np.arange(1, len(inputs["text"]) + 1), {role: strings(own) for role, own in inputs.items()}
    table = as_table(Rows("a made-up text", numbered, roles.pop("text"), [], roles, number=numbered))
    return Examples(table.append_column("made_up", numbers(np.ones(len(numbered), bool))))


def label_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name.startswith("label")]


def _split_codes(rows: Rows) -> Array:
    """The split that each row's cell in `data.split.column` names."""
    encoded = rows.roles["split"].dictionary_encode()
    names = encoded.dictionary.to_pylist()
    codes = np.array([SPLIT_CODES.get(SPLITS.get(plain(name), ""), -1) for name in names], np.int8)
    splits = codes[as_numpy(encoded.indices)]
    if len(unknown := np.flatnonzero(splits < 0)):
        line = rows.line[unknown[0]]
        cell = rows.roles["split"][int(unknown[0])].as_py()[:60]
        raise TextnnError(
            f"{rows.source}, line {line}: data.split.column holds {cell!r}. Write train, valid or test there."
        )
    return splits


def _numbers_of(lists: pa.Array) -> Ragged:
    values = as_numpy(lists.flatten())
    return Ragged(np.zeros(len(values), np.int32), offsets_of(np.diff(as_numpy(lists.offsets))), values)


def _with_probabilities(labels: Ragged, lists: pa.Array) -> Ragged:
    """Rows from a source of hard labels have no list."""
    weights = np.ones(len(labels.ids), np.float32)
    weights[as_numpy(lists.is_valid())[labels.owners]] = as_numpy(lists.flatten())
    return labels.weighted(weights)


def _regrouped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        size += batch.nbytes
        if size >= PIECE_BYTES:
            yield pa.Table.from_batches(group).combine_chunks()
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group).combine_chunks()
