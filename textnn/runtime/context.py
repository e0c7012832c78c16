"""What a language model may see before a place in a row."""

from collections.abc import Iterator

import numpy as np

from .ragged import Array, Ragged, offsets_of
from .vocabulary import LINE_END


def with_line_ends(lines: Ragged, end: int = LINE_END) -> Ragged:
    """Each row with a line end after it."""
    return Ragged(np.insert(lines.ids, lines.offsets[1:], end), offsets_of(lines.lengths + 1))


def by_line(texts: Ragged) -> Ragged:
    """The same ids, with a row for each line."""
    return Ragged(texts.ids, np.union1d(texts.offsets, np.flatnonzero(texts.ids == LINE_END) + 1))


def previous(texts: Ragged) -> Array:
    """The id before each id. A row starts as a line does: after a line end."""
    before = np.roll(texts.ids, 1)
    before[texts.offsets[:-1][texts.lengths > 0]] = LINE_END
    return before


def contexts(texts: Ragged, places: Array, length: int, cut: Array | bool) -> tuple[Array, Array]:
    """(places, length): the ids before each place, the latest first, and which of them are really there.

    The others are line ends. Contexts marked in `cut` stop at the start of their line, and all at their row's.
    """
    ages = np.arange(1, length + 1)
    starts = texts.offsets[np.searchsorted(texts.offsets, places, side="right") - 1]
    ids = texts.ids.take(places[:, None] - ages, mode="clip")
    real = ages <= (places - starts)[:, None]
    real &= ~(np.logical_or.accumulate(ids == LINE_END, axis=1) & np.reshape(cut, (-1, 1)))
    return np.where(real, ids, LINE_END), real


def windows(texts: Ragged, reach: int, most: int) -> Iterator[tuple[Ragged, int]]:
    """The ids in pieces of bounded size, however long a row is. Each starts with so many ids that are only context."""
    for first in range(0, len(texts.ids), most):
        start, stop = max(0, first - reach), min(first + most, len(texts.ids))
        inner = texts.offsets[slice(*texts.offsets.searchsorted([start + 1, stop]))]
        yield Ragged(texts.ids[start:stop], np.concatenate([[start], inner, [stop]]) - start), first - start
