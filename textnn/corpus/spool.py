"""Arrays that are built a piece at a time, and may outgrow memory."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np

from textnn.runtime.ragged import Array

MOST_BYTES = 32 << 20
"""What a spool holds in memory, and hands back at a time."""


class Spool:
    """Once it is big, it moves to a nameless file in `folder`. With no folder it stays in memory."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._pieces: list[Array] = []
        self.length = self.bytes = 0

    def add(self, piece: Array) -> None:
        self._pieces.append(piece)
        self.length += len(piece)
        self.bytes += piece.nbytes
        if self._folder is not None and self.bytes > MOST_BYTES:
            if self._file is None:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (closed by `whole`)
            self._file.writelines(np.ascontiguousarray(held).data for held in self._pieces if held.size)
            self._pieces = [piece[:0].copy()]

    def whole(self) -> Array:
        """All the pieces, end to end. There must be one at least, and no more may be added."""
        if self._file is not None:
            with self._file as file:
                file.flush()
                like = self._pieces[0]
                self._pieces = [np.asarray(np.memmap(file, like.dtype, "r", shape=(self.length, *like.shape[1:])))]
            self._file = None
        elif len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0]


class Sorter:
    """Sorts any number of rows by a 64-bit hash. Rows with the same hash keep their order."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._columns: list[Spool] = []
        self._edges = [0]

    def add(self, keys: Array, *values: Array) -> None:
        self._columns = self._columns or [Spool(self._folder) for _ in (keys, *values)]
        for spool, column in zip(self._columns, _sorted([keys, *values]), strict=True):
            spool.add(column)
        self._edges.append(self._edges[-1] + len(keys))

    def __iter__(self) -> Iterator[list[Array]]:
        """The keys and values of one range of keys after another. Hashes are even, so ranges are alike in size."""
        columns = [spool.whole() for spool in self._columns]
        if len(self._edges) == 2:
            yield columns
        elif columns:
            ranges = 1 + sum(spool.bytes for spool in self._columns) // MOST_BYTES
            bounds = np.arange(ranges, dtype=np.uint64) * np.uint64((2**64 - 1) // ranges)
            cuts = [
                np.append(first + columns[0][first:end].searchsorted(bounds), end)
                for first, end in pairwise(self._edges)
            ]
            for number in range(ranges):
                yield _sorted([np.concatenate([c[at[number] : at[number + 1]] for at in cuts]) for c in columns])


def changes(ordered: Array) -> Array:
    """Marks the first of each run of equal values."""
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return first


def _sorted(columns: list[Array]) -> list[Array]:
    if (columns[0][1:] >= columns[0][:-1]).all():
        return columns
    order = columns[0].argsort(kind="stable")
    return [column.take(order, axis=0) for column in columns]
