"""Lists of different lengths, held as flat arrays. Texts, bags of features and label sets all take this form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import native

if TYPE_CHECKING:
    from scipy import sparse

Array = NDArray[Any]
_COUNTED = 1 << 22  # ids at a time, since `bincount` copies them


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges `start, start + 1, ...` of the given lengths, end to end."""
    offsets = offsets_of(lengths)
    return (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`, with a weight for each id where there are weights."""

    ids: Array
    offsets: Array
    weights: Array | None = None

    @staticmethod
    def of(rows: Sequence[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Ragged(np.fromiter(chain.from_iterable(rows), np.int32), offsets_of(lengths))

    @staticmethod
    def empty(rows: int) -> "Ragged":
        return Ragged(np.zeros(0, np.int32), np.zeros(rows + 1, np.int64))

    @staticmethod
    def join(pieces: Sequence["Ragged"]) -> "Ragged":
        """The rows of one or more pieces, one after another."""
        if len(pieces) == 1:
            return pieces[0]
        weights = [piece.weights for piece in pieces if piece.weights is not None]
        return Ragged(
            np.concatenate([piece.ids for piece in pieces]),
            offsets_of(np.concatenate([piece.lengths for piece in pieces])),
            np.concatenate(weights) if weights else None,
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> Array:
        """The row of each id."""
        return np.arange(len(self)).repeat(self.lengths)

    @property
    def positions(self) -> Array:
        """The place of each id in its row."""
        return spans(np.zeros(len(self), np.int64), self.lengths)

    def take(self, rows: Array | slice) -> "Ragged":
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            return self._at(slice(offsets[0], offsets[-1]), offsets - offsets[0])
        if self._is_compiled:
            return Ragged(*native.kernels.take_rows(self.ids, self.offsets, self.weights, np.asarray(rows)))
        starts = self.offsets.take(rows)
        lengths = self.offsets[1:].take(rows) - starts  # not `self.lengths`, which may be too big for memory
        return self._at(spans(starts, lengths), offsets_of(lengths))

    def counts(self, size: int) -> Array:
        """How often each id below `size` occurs."""
        counts = np.zeros(size, np.int64)
        for start in range(0, len(self.ids), _COUNTED):
            counts += np.bincount(self.ids[start : start + _COUNTED], minlength=size)
        return counts

    def keep(self, mask: Array) -> "Ragged":
        """The same rows, holding only the ids that the mask marks."""
        if self._is_compiled:
            return Ragged(*native.kernels.keep(self.ids, self.offsets, self.weights, mask))
        (kept,) = mask.nonzero()
        return self._at(kept, kept.searchsorted(self.offsets))

    def renumber(self, new_ids: Array) -> "Ragged":
        return Ragged(new_ids.take(self.ids), self.offsets, self.weights)

    def expand(self, parts: "Ragged") -> "Ragged":
        """Replace each id with that row of `parts`."""
        expanded = parts.take(self.ids)
        return Ragged(expanded.ids, expanded.offsets[self.offsets])

    def tallied(self) -> "Ragged":
        """Each row's distinct ids in order, weighted by how often the row holds them."""
        bases = np.arange(len(self) + 1) << 32
        packed = np.concatenate([(-1,), bases[:-1].repeat(self.lengths) + self.ids, bases[-1:]])
        packed.sort()
        (changes,) = (packed[1:] != packed[:-1]).nonzero()
        distinct, counts = packed[changes[1:]], changes[1:] - changes[:-1]
        return Ragged(distinct.astype(np.int32), distinct.searchsorted(bases), counts.astype(np.float32))

    def weighted(self, weights: Array) -> "Ragged":
        return Ragged(self.ids, self.offsets, weights.astype(np.float32, copy=False))

    def sums(self, values: Array) -> Array:
        """The sum over each row of a value for each id."""
        if np.count_nonzero(self.lengths) == len(self):  # `reduceat` gets empty rows wrong
            return np.add.reduceat(values, self.offsets[:-1])
        filled = self.lengths > 0
        sums = np.zeros(len(self), values.dtype)
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums

    def greatest(self, values: Array) -> Array:
        """The same for the greatest, which is 0 in an empty row."""
        filled = self.lengths > 0
        greatest = np.zeros(len(self), values.dtype)
        greatest[filled] = np.maximum.reduceat(values, self.offsets[:-1][filled])
        return greatest

    def beside(self, *others: "Ragged") -> "Ragged":
        """Each row, followed by the same row of the others."""
        pieces = [self, *others]
        by_row = np.arange(len(pieces) * len(self)).reshape(len(pieces), len(self)).T.ravel()
        taken = Ragged.join(pieces).take(by_row)
        return Ragged(taken.ids, taken.offsets[:: len(pieces)].copy(), taken.weights)

    def blocks(self, most_ids: int, most_rows: int | None = None) -> Iterator[slice]:
        """Consecutive rows, in blocks of bounded size. A row that is too long has a block to itself."""
        start = 0
        while start < len(self):
            stop = int(self.offsets.searchsorted(self.offsets[start] + most_ids, side="right")) - 1
            stop = min(max(stop, start + 1), start + (most_rows or len(self)))
            yield slice(start, stop)
            start = stop

    def matrix(self, columns: int) -> "sparse.csr_array":
        """A sparse matrix over the same arrays. An id that repeats in a row is a repeated entry."""
        from scipy import sparse

        weights = np.ones(len(self.ids), np.float32) if self.weights is None else self.weights
        offsets = self.offsets.astype(np.int32, copy=False) if len(self.ids) < 2**31 else self.offsets
        return sparse.csr_array((weights, self.ids, offsets), shape=(len(self), columns))

    @property
    def _is_compiled(self) -> bool:
        """Whether the kernels take these arrays as they are."""
        plain = self.ids.dtype == np.int32 and self.offsets.dtype == np.int64 and self.ids.flags.c_contiguous
        return plain and native.kernels is not None and (self.weights is None or self.weights.dtype == np.float32)

    def _at(self, places: Array | slice, offsets: Array) -> "Ragged":
        return Ragged(self.ids[places], offsets, None if self.weights is None else self.weights[places])
