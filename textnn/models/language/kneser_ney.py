"""Interpolated modified Kneser-Ney, estimated as KenLM's `lmplz` does (Heafield et al. 2013).

An n-gram's key is `prefix * base + word`, where `prefix` is the place of its first n - 1 words among the sorted
keys of the order below. The start of a line is one more word, after the vocabulary.
"""

from dataclasses import dataclass

import numpy as np

from textnn.config.language_models import KneserNeyConfig
from textnn.models.counted import CountedModel
from textnn.runtime import progress
from textnn.runtime.context import by_line, with_line_ends
from textnn.runtime.ragged import Array, Ragged, spans

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class _Counted:
    """The distinct n-grams of one order."""

    keys: Array
    counts: Array
    suffixes: Array
    """The place of each one's last n - 1 words in the order below."""
    opens_line: Array


class KneserNey(CountedModel):
    def __init__(self, config: KneserNeyConfig, vocabulary: int) -> None:
        super().__init__()
        self.order, self.start, self.base = config.order, vocabulary, vocabulary + 1

    def count(self, corpus: Ragged) -> None:
        orders = self._count_ngrams(self._marked(corpus))
        lower, fell_back = np.array([1 / self.start]), []  # below the unigrams is the uniform distribution
        for n, ngrams in enumerate(orders, 1):
            counts = ngrams.counts
            if n < self.order:  # count the words that come before it, unless none can
                continuations = np.bincount(orders[n].suffixes, minlength=len(counts))
                counts = np.where(ngrams.opens_line, counts, continuations)
            discounts = _discounts(counts)
            if discounts is None and len(counts):
                fell_back.append(n)
            taken = np.array([0, *(discounts or FALLBACK_DISCOUNTS)])[counts.clip(max=3)]
            prefixes = ngrams.keys // self.base
            totals = np.bincount(prefixes, counts, len(lower))
            backoff = np.where(totals > 0, np.bincount(prefixes, taken, len(lower)) / totals.clip(min=1), 1)
            lower = (counts - taken) / totals[prefixes] + backoff[prefixes] * lower[ngrams.suffixes]
            self.arrays[f"{n}.log_probs"] = np.log(lower).astype(np.float32)
            if n > 1:
                self.arrays[f"{n}.keys"] = ngrams.keys
                self.arrays[f"{n - 1}.backoffs"] = np.log(backoff).astype(np.float32)
        if fell_back:
            progress.note(
                f"Too few distinct n-grams to estimate the discounts of order {progress.listing(fell_back)}: "
                f"falling back to {progress.listing(FALLBACK_DISCOUNTS)}"
            )

    def log_probs(self, texts: Ragged) -> Array:
        words = self._marked(texts)
        log_probs = self.arrays["1.log_probs"][words].astype(np.float64)
        continues = np.append(words != self.start, False)
        places, ngrams = np.arange(len(words)), words  # where a known n-gram ends, and which it is
        for n in range(2, self.order + 1):
            going_on = continues[places + 1]
            places, prefixes = places[going_on] + 1, ngrams[going_on]
            log_probs[places] += self.arrays[f"{n - 1}.backoffs"][prefixes]
            ngrams, known = self._find(n, prefixes, words[places])
            places, ngrams = places[known], ngrams[known]
            log_probs[places] = self.arrays[f"{n}.log_probs"][ngrams]
        return log_probs[continues[:-1]]

    def next_log_probs(self, prefixes: Ragged) -> Array:
        texts = with_line_ends(prefixes)
        words = self._marked(texts)
        targets = np.flatnonzero(words != self.start)[texts.offsets[1:] - 1]
        log_probs = np.tile(self.arrays["1.log_probs"][:-1].astype(np.float64), (len(texts), 1))
        for n in range(2, self.order + 1):
            rows = np.flatnonzero(targets >= n - 1)
            contexts = words[targets[rows] - n + 1]
            for length in range(2, n):
                contexts, known = self._find(length, contexts, words[targets[rows] - n + length])
                rows, contexts = rows[known], contexts[known]
            keys = self.arrays[f"{n}.keys"]
            firsts, ends = np.searchsorted(keys, [contexts * self.base, (contexts + 1) * self.base])
            seen = spans(firsts, ends - firsts)
            log_probs[rows] += self.arrays[f"{n - 1}.backoffs"][contexts, None]
            log_probs[np.repeat(rows, ends - firsts), keys[seen] % self.base] = self.arrays[f"{n}.log_probs"][seen]
        return log_probs

    def _marked(self, texts: Ragged) -> Array:
        return np.insert(texts.ids.astype(np.int64), by_line(texts).offsets[:-1], self.start)

    def _find(self, n: int, prefixes: Array, words: Array) -> tuple[Array, Array]:
        keys, wanted = self.arrays[f"{n}.keys"], prefixes * self.base + words
        order = np.argsort(wanted)  # a search in sorted order stays in the cache
        places = np.empty_like(order)
        places[order] = np.searchsorted(keys, wanted[order])
        return places, keys.take(places, mode="clip") == wanted if len(keys) else places < 0

    def _count_ngrams(self, words: Array) -> list[_Counted]:
        unigrams = np.arange(self.base)
        continues = np.append(words != self.start, False)
        counts = np.bincount(words[continues[:-1]], minlength=self.base)
        orders = [_Counted(unigrams, counts, np.zeros_like(unigrams), unigrams == self.start)]
        places = np.arange(len(words))
        ending_at = words.copy()
        for _ in range(1, self.order):
            places = places[continues[places + 1]] + 1
            found = ending_at[places - 1] * self.base + words[places]
            keys, ngrams, counts = np.unique(found, return_inverse=True, return_counts=True)
            suffixes = np.empty_like(keys)
            suffixes[ngrams] = ending_at[places]
            orders.append(_Counted(keys, counts, suffixes, orders[-1].opens_line[keys // self.base]))
            ending_at[places] = ngrams
        return orders


def _discounts(counts: Array) -> tuple[float, ...] | None:
    """Chen and Goodman's estimates for n-grams counted once, twice and more, if the counts allow them."""
    n = np.bincount(counts.clip(max=5), minlength=6)
    if not n[1:4].all():
        return None
    y = n[1] / (n[1] + 2 * n[2])
    discounts = tuple(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None
