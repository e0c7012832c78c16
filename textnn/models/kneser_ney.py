"""Interpolated modified Kneser-Ney, estimated and pruned as KenLM's `lmplz` does (Heafield et al. 2013).

Counting goes from the highest order down, through an external sort by context, so only the n-grams that are kept
need fit in memory. An n-gram near the start of its line is padded with line starts, until an order that it fills.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.language_models import KneserNeyConfig
from textnn.config.schema import Part
from textnn.corpus.spool import Sorter, Spool, changes
from textnn.models.family import CountedModule, Family, Learned
from textnn.ops.bags import Padded
from textnn.runtime import progress
from textnn.runtime.backoff import BackoffModel
from textnn.runtime.context import contexts
from textnn.runtime.features import Featurizer
from textnn.runtime.ngrams import MULTIPLIER
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import FittedPart
from textnn.trainer.context import Context, PartData

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_MOST_IDS = 1 << 22  # in a piece of n-grams
_BRANCHES = 8  # of a step in an exported search


@dataclass(frozen=True)
class _Kept:
    """The n-grams of one order that pruning leaves."""

    ngrams: Array
    counts: Array
    """Adjusted: below the highest order, of the distinct words that come before each, unless none can."""
    totals: Array
    """Of the counts of all that share its context, pruned or not."""
    discounts: tuple[float, ...] | None


class KneserNey(CountedModule):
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


class _Graph(nn.Module):
    """For an export. Each array has one more entry, which stands for an n-gram that it lacks."""

    def __init__(self, part: FittedPart) -> None:
        super().__init__()
        self.order, self.start = part.model["order"], len(part.featurizer.vocabulary)
        for name, array in part.arrays.items():
            last = 2**62 if name.endswith("keys") else 0
            self.register_buffer(name.replace(".", "_"), F.pad(torch.tensor(array), (0, 1), value=last))

    def forward(self, before: Padded) -> Tensor:
        words = torch.where(before.weights > 0, before.ids, self.start)
        size, base = self.start, self.start + 1
        log_probs = self.get_buffer("1_log_probs")[:size].expand(words.shape[0], size)
        contexts = words[:, : self.order - 1]  # of each length, the shortest first, as far as they have been found
        for n in range(2, self.order + 1):
            wanted = contexts[:, :1] * base + torch.arange(size)
            if n < self.order:
                wanted = torch.cat([wanted, contexts[:, 1:] * base + words[:, : self.order - n]], dim=1)
            keys = self.get_buffer(f"{n}_keys")
            places = _search(keys, wanted)
            log_probs = log_probs + self.get_buffer(f"{n - 1}_backoffs")[contexts[:, :1]]
            seen = places[:, :size]
            log_probs = torch.where(seen < len(keys) - 1, self.get_buffer(f"{n}_log_probs")[seen], log_probs)
            contexts = places[:, size:]
        return log_probs


def _search(keys: Tensor, wanted: Tensor) -> Tensor:
    """Where each stands among sorted keys, or else the last place. ONNX has no `searchsorted`."""
    places, last = torch.zeros_like(wanted), len(keys) - 1
    for power in reversed(range(math.ceil(math.log(len(keys) + 1, _BRANCHES)))):
        probes = places[..., None] + torch.arange(1, _BRANCHES) * _BRANCHES**power
        places = places + (keys[probes.clamp(max=last)] <= wanted[..., None]).sum(-1) * _BRANCHES**power
    return torch.where(keys[places] == wanted, places, last)


class KneserNeyFamily(Family):
    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> KneserNey:
        return KneserNey(config, len(featurizer.vocabulary))

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model = self.module(part.model, data.featurizer, 0)
        model.count(data.corpus.running_text(data.featurizer).ids, data.corpus.cache("n-grams").folder)
        return Learned(model.arrays)

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        return _Graph(fitted)


FAMILY = KneserNeyFamily()
