"""Word and character n-grams: hashed on whole arrays, and known by their 64-bit hashes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xxhash import xxh3_64_intdigest

from textnn.config.layers import BagConfig, WordNgrams
from textnn.text.ragged import Array, Ragged, offsets_of
from textnn.text.tokenizer import Tokens

VERSION = 1
"""Saved in every run. A change to the hash of any n-gram needs a new version, beside this one."""

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_START = np.uint64(0xA0761D6478BD642F)
_END = np.uint64(0xE7037ED1A0B428DB)
_NONE = np.uint64(0)  # the hash of a window that runs past the end of its text
_BLOCK = 1 << 14  # tokens at a time: their arrays stay in the processor's cache


@dataclass(frozen=True)
class NgramKind:
    of_words: bool
    sizes: tuple[int, ...]
    skips: tuple[int, ...] = ()

    @staticmethod
    def of(config: BagConfig) -> "NgramKind":
        if isinstance(config, WordNgrams):
            return NgramKind(True, config.sizes, config.skips)
        return NgramKind(False, config.sizes)

    def hashes(self, symbols: Ragged) -> Ragged:
        """The n-grams of each row of hashed symbols, once it is marked at both ends."""
        offsets = symbols.offsets + 2 * np.arange(len(symbols) + 1)
        count, reach = offsets[-1], max(self.sizes + self.skips)
        marked = np.zeros(count + reach, np.uint64)
        marked[np.arange(len(symbols.ids)) + 2 * symbols.owners + 1] = symbols.ids
        marked[offsets[:-1]], marked[offsets[1:] - 1] = _START, _END
        left = offsets[1:].repeat(symbols.lengths + 2) - np.arange(count)  # symbols from here to the end

        sizes = sorted(set(self.sizes))
        hashes = np.empty((len(sizes) + len(self.skips), count), np.uint64)
        rolling = marked[:count]
        for size in range(1, sizes[-1] + 1):
            if size > 1:
                rolling = rolling * MULTIPLIER + marked[size - 1 : count + size - 1]
            if size in sizes:
                fits = left >= size if size > 1 else (rolling != _START) & (left > 1)
                np.multiply(rolling, fits, out=hashes[sizes.index(size)])
        for row, skip in enumerate(self.skips, len(sizes)):
            pairs = marked[:count] * (MULTIPLIER + np.uint64(2 * skip)) + marked[skip : count + skip]
            np.multiply(pairs, left > skip, out=hashes[row])
        return Ragged(hashes.T.ravel(), offsets * len(hashes))


@dataclass(frozen=True, eq=False)
class NgramIndex:
    """The n-grams that a model knows. An n-gram's id is its place among the sorted `keys`."""

    kind: NgramKind
    keys: Array

    @staticmethod
    def fit(kind: NgramKind, tokens: Tokens, min_count: int, max_size: int | None) -> "NgramIndex":
        if kind.of_words:
            words, texts = _word_symbols(tokens.lexicon), tokens.texts
            found = [kind.hashes(texts.take(rows).renumber(words)).ids for rows in texts.blocks(_BLOCK)]
            keys, counts = np.unique(np.concatenate(found), return_counts=True)
        else:
            spelt = kind.hashes(_character_symbols(tokens.lexicon))
            keys, places = np.unique(spelt.ids, return_inverse=True)
            counts = np.bincount(places, np.repeat(tokens.counts(), spelt.lengths))
        kept = np.flatnonzero((counts >= min_count) & (keys != _NONE))
        if max_size is not None and len(kept) > max_size:
            kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:max_size]])
        return NgramIndex(kind, keys[kept])

    def __len__(self) -> int:
        return len(self.keys)

    def counts(self, tokens: Tokens) -> Ragged:
        """Each text's distinct known n-grams, weighted by how often it holds them."""
        texts = tokens.texts
        if self.kind.of_words:
            words = _word_symbols(tokens.lexicon)
            found = (self._find(texts.take(rows).renumber(words)) for rows in texts.blocks(_BLOCK))
        else:
            spellings = self.spell(tokens.lexicon)
            found = (texts.take(rows).expand(spellings) for rows in texts.blocks(_BLOCK // 2))
        return Ragged.join([block.tallied() for block in found] or [texts.tallied()])

    def spell(self, words: Sequence[str]) -> Ragged:
        """The known character n-grams of each word."""
        return self._find(_character_symbols(words))

    def _find(self, symbols: Ragged) -> Ragged:
        ngrams = self.kind.hashes(symbols)
        keys, directory, shift = self._directory
        places = directory.take((ngrams.ids >> shift).view(np.int64))
        found = keys.take(places)
        (behind,) = (found < ngrams.ids).nonzero()
        while len(behind):
            places[behind] = ahead = places[behind] + 1
            found[behind] = met = keys.take(ahead)
            behind = behind[met < ngrams.ids[behind]]
        return Ragged(places, ngrams.offsets).keep(found == ngrams.ids)

    @cached_property
    def _directory(self) -> tuple[Array, Array, np.uint64]:
        """Hashes are spread evenly, so their first bits lead to within a step or two of their place."""
        bits = len(self.keys).bit_length() + 1
        shift = np.uint64(64 - bits)
        starts = offsets_of(np.bincount((self.keys >> shift).astype(np.int64), minlength=1 << bits))
        return np.append(self.keys, np.uint64(2**64 - 1)), starts.astype(np.int32), shift


def _word_symbols(words: Sequence[str]) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, words)), np.uint64, len(words))


def _character_symbols(words: Sequence[str]) -> Ragged:
    points = np.frombuffer("".join(words).encode("utf-32-le"), "<u4") + np.uint64(1)
    spread = points * MULTIPLIER
    return Ragged(spread ^ (spread >> np.uint64(29)), offsets_of(np.array([len(w) for w in words], np.int64)))
