"""Interpolated modified Kneser-Ney, estimated and pruned as KenLM's `lmplz` does (Heafield et al. 2013).

Counting goes from the highest order down, through an external sort by context, so only the n-grams that are kept
need fit in memory. An n-gram near the start of its line is padded with line starts, until an order that it fills.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textnn.config.language_models import KneserNeyConfig
from textnn.corpus.spool import Sorter, Spool, changes
from textnn.models.counted import CountedModel
from textnn.runtime import progress
from textnn.runtime.backoff import BackoffModel
from textnn.runtime.context import contexts
from textnn.runtime.ngrams import MULTIPLIER
from textnn.runtime.ragged import Array, Ragged

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_MOST_IDS = 1 << 22  # in a piece of n-grams


@dataclass(frozen=True)
class _Kept:
    """The n-grams of one order that pruning leaves."""

    ngrams: Array
    counts: Array
    """Adjusted: below the highest order, of the distinct words that come before each, unless none can."""
    totals: Array
    """Of the counts of all that share its context, pruned or not."""
    discounts: tuple[float, ...] | None


class KneserNey(CountedModel):
    """Counts the arrays of a `BackoffModel`."""

    def __init__(self, config: KneserNeyConfig, vocabulary: int) -> None:
        super().__init__()
        self.config, self.start = config, vocabulary

    def count(self, corpus: Ragged, scratch: Path | None = None) -> None:
        orders = list(self._counted(corpus, scratch))[::-1]
        if fell_back := [n for n, kept in enumerate(orders, 1) if kept.discounts is None and len(kept.counts)]:
            progress.note(
                f"Too few distinct n-grams to estimate the discounts of order {progress.listing(fell_back)}: "
                f"falling back to {progress.listing(FALLBACK_DISCOUNTS)}"
            )
        self._interpolate(orders)

    def _counted(self, corpus: Ragged, scratch: Path | None) -> Iterator[_Kept]:
        order, least = self.config.order, self.config.min_counts
        sorter = self._sorted_ngrams(corpus, scratch)
        with progress.bar("Counting n-grams", "orders", order) as bar:
            for n in range(order, 0, -1):
                below = Sorter(scratch)
                yield self._count_order(sorter, below, least[min(n, len(least)) - 1], scratch)
                sorter = below
                bar.update()

    def _sorted_ngrams(self, corpus: Ragged, scratch: Path | None) -> Sorter:
        """Those of the highest order, one for each token."""
        order, tokens = self.config.order, len(corpus.ids)
        sorter, step = Sorter(scratch), _MOST_IDS // order
        with progress.bar("Sorting n-grams", "tokens", tokens) as bar:
            for first in range(0, tokens, step):
                places = np.arange(first, min(first + step, tokens))
                before, real = contexts(corpus, places, order - 1, cut=True)
                ngrams = np.column_stack([np.where(real, before, self.start)[:, ::-1], corpus.ids[places]])
                _add(sorter, ngrams.astype(np.min_scalar_type(self.start)), np.ones((len(places), 2), np.uint32))
                bar.update(len(places))
        return sorter

    def _count_order(self, sorter: Sorter, below: Sorter, least: int, scratch: Path | None) -> _Kept:
        """A row's two counts are its occurrences and its adjusted count. Its suffix goes to the order below."""
        spools, times = [Spool(scratch) for _ in range(3)], np.zeros(6, np.int64)
        for hashes, ngrams, counts in (_merged(*piece) for piece in sorter if len(piece[0])):
            occurrences, adjusted = counts.T
            padded = (ngrams[:, 1:2] == self.start).any(axis=1)
            if ngrams.shape[1] > 1:
                _add(below, ngrams[:, 1:], np.column_stack([occurrences, np.where(padded, adjusted, 1)]))
            times += np.bincount(adjusted[~padded].clip(max=5), minlength=6)
            context = changes(hashes).cumsum()
            kept = ~padded & (occurrences >= least)
            for spool, column in zip(spools, (ngrams, adjusted, np.bincount(context, adjusted)[context]), strict=True):
                spool.add(column[kept])
        ngrams, adjusted, totals = (spool.whole() for spool in spools)
        return _Kept(ngrams, adjusted, totals, _discounts(times))

    def _interpolate(self, orders: list[_Kept]) -> None:
        """What discounts and pruning take from a context is shared out as the order below would share it."""
        model = BackoffModel(self.arrays, len(orders), self.start)
        unigrams = np.bincount(orders[0].ngrams[:, 0], _discounted(orders[0]), model.base)
        lower = unigrams + (1 - unigrams.sum()) / self.start  # below the unigrams is the uniform distribution
        self.arrays["1.log_probs"] = np.log(lower).astype(np.float32)
        for n, kept in enumerate(orders[1:], 2):
            prefixes, shares = model.places(kept.ngrams[:, :-1]), _discounted(kept)
            backoffs = 1 - np.bincount(prefixes, shares, len(lower))
            shares += backoffs[prefixes] * lower[model.places(kept.ngrams[:, 1:])]
            keys = prefixes * model.base + kept.ngrams[:, -1]
            ranked = keys.argsort()
            lower, self.arrays[f"{n}.keys"] = shares[ranked], keys[ranked]
            self.arrays[f"{n}.log_probs"] = np.log(lower).astype(np.float32)
            self.arrays[f"{n - 1}.backoffs"] = np.log(backoffs).astype(np.float32)


def _add(sorter: Sorter, ngrams: Array, counts: Array) -> None:
    """Under the hash of their context, so that all the n-grams of one come back together."""
    hashes = np.zeros(len(ngrams), np.uint64)
    for words in ngrams.T[:-1]:
        hashes = (hashes + words + np.uint64(1)) * MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    ranked = hashes.argsort()
    sorter.add(*_merged(hashes[ranked], ngrams.take(ranked, axis=0), counts.take(ranked, axis=0)))


def _merged(hashes: Array, ngrams: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Rows in the order of their hashes, with equal n-grams added up."""
    keys = changes(hashes).cumsum() << 32 | ngrams[:, -1]
    ranked = keys.argsort(kind="stable")  # the fastest on keys that are nearly in order
    firsts = np.flatnonzero(changes(keys[ranked]))
    sums = np.add.reduceat(counts.take(ranked, axis=0), firsts, dtype=counts.dtype)
    return hashes[firsts], ngrams.take(ranked[firsts], axis=0), sums


def _discounted(kept: _Kept) -> Array:
    taken = np.array([0, *(kept.discounts or FALLBACK_DISCOUNTS)])[kept.counts.clip(max=3)]
    return (kept.counts - taken) / kept.totals


def _discounts(n: Array) -> tuple[float, ...] | None:
    """Chen and Goodman's estimates for counts of 1, 2 and more, from how many n-grams have each count."""
    if not n[1:4].all():
        return None
    y = n[1] / (n[1] + 2 * n[2])
    discounts = tuple(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))
    return discounts if min(discounts) > 0 else None
