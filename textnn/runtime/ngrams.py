"""Word and character n-grams: hashed on whole arrays, and known by their 64-bit hashes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
from xxhash import xxh3_64_intdigest

from . import native
from .ragged import Array, Ragged, offsets_of
from .threads import in_parallel
from .tokenizer import Tokens

T = TypeVar("T")
Settings = dict[str, Any] | Iterable[tuple[str, Any]]
"""A section of a config, or its dump."""

VERSION = 1
"""Saved in every run. A change to the hash of any n-gram needs a new version, beside this one."""

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_START = np.uint64(0xA0761D6478BD642F)
_END = np.uint64(0xE7037ED1A0B428DB)
_NONE = np.uint64(0)  # the hash of a window that runs past the end of its text
_BLOCK = 1 << 15  # tokens at a time: their arrays stay in the processor's cache
_RANGES = 64  # of hashes, which are counted apart


@dataclass(frozen=True)
class NgramKind:
    of_words: bool
    sizes: tuple[int, ...]
    skips: tuple[int, ...] = ()

    @staticmethod
    def of(config: Settings) -> "NgramKind":
        settings = dict(config)
        return NgramKind(settings["type"] == "word_ngrams", tuple(settings["sizes"]), tuple(settings.get("skips", ())))

    def hashes(self, symbols: Ragged) -> Ragged:
        """The n-grams of each row of hashed symbols, once it is marked at both ends."""
        factors, lengths = self._factors
        offsets = symbols.offsets + np.arange(0, 2 * len(symbols) + 1, 2)
        count, starts, ends = offsets[-1], offsets[:-1], offsets[1:] - 1
        marked = np.zeros(count + len(factors), np.uint64)
        marked[np.arange(1, len(symbols.ids) + 1) + 2 * symbols.owners] = symbols.ids
        marked[starts], marked[ends] = _START, _END
        windows = np.ndarray((count, len(factors)), np.uint64, marked, strides=(8, 8))  # a view: row i starts at i
        hashes = windows @ factors
        left = ends.repeat(symbols.lengths + 2) - np.arange(count)  # symbols between here and the end
        hashes *= left[:, None] >= lengths
        if 1 in self.sizes:  # a mark alone is no n-gram
            hashes[starts, 0] = hashes[ends, 0] = _NONE
        return Ragged(hashes.ravel(), offsets * len(lengths))

    def tally(self, tokens: Tokens, least: int = 1) -> tuple[Array, Array]:
        """The distinct n-grams that occur `least` times or more in some texts, in order, and their counts."""
        if self.of_words:
            words = word_hashes(tokens.lexicon)
            blocks = _by_blocks(lambda texts: np.sort(self.hashes(texts.renumber(words)).ids), tokens.texts)
            keys, counts = _distinct(blocks, least)
        else:
            spelt = self.hashes(character_symbols(tokens.lexicon))
            keys, places = np.unique(spelt.ids, return_inverse=True)
            counts = np.bincount(places, np.repeat(tokens.counts(), spelt.lengths))
            keys, counts = keys[counts >= least], counts[counts >= least]
        first = keys.searchsorted(_NONE, side="right")
        return keys[first:], counts[first:]

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """A hash is a weighted sum of symbols, modulo 2⁶⁴. Each size and skip has a column of weights and a reach."""
        base = int(MULTIPLIER)
        columns = [[pow(base, size - 1 - i, 2**64) for i in range(size)] for size in sorted(set(self.sizes))]
        columns += [[base + 2 * skip, *[0] * (skip - 1), 1] for skip in self.skips]
        factors = np.array(list(zip_longest(*columns, fillvalue=0)), np.uint64)
        return factors, np.array([len(column) - 1 for column in columns])


@dataclass(frozen=True, eq=False)
class NgramIndex:
    """The n-grams that a model knows. An n-gram's id is its place among the sorted `keys`."""

    kind: NgramKind
    keys: Array

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return NgramIndex, (self.kind, self.keys)

    @cached_property
    def handle(self) -> object:
        return native.kernels.ngram_index(self.kind.of_words, self.kind.sizes, self.kind.skips, self.keys)

    def cut(self, count: int | None) -> "NgramIndex":
        return NgramIndex(self.kind, self.keys[:count])

    def counts(self, tokens: Tokens) -> Ragged:
        """Each text's distinct known n-grams, weighted by how often it holds them."""
        if not self.kind.of_words:
            spellings = self.spell(tokens.lexicon)
            return Ragged.join(_by_blocks(lambda texts: texts.expand(spellings).tallied(), tokens.texts))
        words = word_hashes(tokens.lexicon)
        if native.kernels is None:
            return Ragged.join(_by_blocks(lambda texts: self._find(texts.renumber(words)).tallied(), tokens.texts))
        count = partial(native.kernels.count_word_ngrams, self.handle, words)
        return Ragged.join(_by_blocks(lambda texts: Ragged(*count(texts.ids, texts.offsets)), tokens.texts))

    def spell(self, words: Sequence[str]) -> Ragged:
        """The known character n-grams of each word."""
        if native.kernels is None:
            return self._find(character_symbols(words))
        return Ragged(*native.kernels.spell(self.handle, list(words)))

    def _find(self, symbols: Ragged) -> Ragged:
        ngrams = self.kind.hashes(symbols)
        keys, directory, shift = self._directory
        places = directory.take((ngrams.ids >> shift).view(np.int64))
        nearest = keys.take(places)
        (behind,) = (nearest < ngrams.ids).nonzero()
        while len(behind):
            places[behind] = ahead = places[behind] + 1
            nearest[behind] = met = keys.take(ahead)
            behind = behind[met < ngrams.ids[behind]]
        return Ragged(places, ngrams.offsets).keep(nearest == ngrams.ids)

    @cached_property
    def _directory(self) -> tuple[Array, Array, np.uint64]:
        """Hashes are spread evenly, so their first bits lead to within a step or two of their place."""
        bits = len(self.keys).bit_length() + 1
        shift = np.uint64(64 - bits)
        starts = offsets_of(np.bincount((self.keys >> shift).astype(np.int64), minlength=1 << bits))
        return np.append(self.keys, np.uint64(2**64 - 1)), starts.astype(np.int32), shift


def _distinct(blocks: list[Array], least: int) -> tuple[Array, Array]:
    """The distinct hashes of sorted blocks, and their counts. Ranges of hashes are counted apart, on all the cores."""

    def tally(pieces: Sequence[Array]) -> tuple[Array, Array]:
        keys, counts = np.unique(np.concatenate(pieces), return_counts=True)
        (kept,) = (counts >= least).nonzero()
        return keys[kept], counts[kept]

    bounds = np.arange(1, _RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
    ranges = list(zip(*(np.split(block, block.searchsorted(bounds)) for block in blocks), strict=True))
    tallies = in_parallel(tally, ranges)
    keys, counts = map(np.concatenate, zip(*tallies, strict=True))
    return keys, counts


def _by_blocks(work: Callable[[Ragged], T], texts: Ragged) -> list[T]:
    return in_parallel(lambda rows: work(texts.take(rows)), list(texts.blocks(_BLOCK)) or [slice(0, 0)])


def word_hashes(words: Sequence[str]) -> Array:
    if native.kernels is not None:
        return native.kernels.word_hashes(list(words))
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, words)), np.uint64, len(words))


def character_symbols(words: Sequence[str]) -> Ragged:
    points = np.frombuffer("".join(words).encode("utf-32-le"), "<u4") + np.uint64(1)
    spread = points * MULTIPLIER
    return Ragged(spread ^ (spread >> np.uint64(29)), offsets_of(np.array([len(w) for w in words], np.int64)))
