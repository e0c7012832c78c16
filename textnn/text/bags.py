"""The weights of the n-grams in a bag."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from textnn.config.layers import BagConfig
from textnn.text.ngrams import NgramIndex
from textnn.text.ragged import Array, Ragged

if TYPE_CHECKING:
    from scipy import sparse


@dataclass(frozen=True)
class Bag:
    config: BagConfig
    index: NgramIndex
    importance: Array | None
    """With `tfidf`, each n-gram's own factor."""

    def weigh(self, counts: Ragged) -> Ragged:
        assert counts.weights is not None
        weights = counts.weights
        scales = np.full(len(counts), self.config.scale, np.float32)
        if self.importance is not None:
            weights = np.log(weights)
            weights += 1
            weights *= self.importance.take(counts.ids)
            scales /= np.maximum(np.sqrt(counts.sums(weights * weights)), 1e-12)
        elif self.config.weighting == "mean":
            scales /= np.maximum(counts.sums(weights), 1)
        return counts.weighted(weights * scales.repeat(counts.lengths))


def importance(config: BagConfig, size: int, blocks: Iterable[tuple[Ragged, Ragged]]) -> Array:
    """Each n-gram's factor, from blocks of the training rows: their n-grams, and their label ids."""
    texts = labels = 0
    texts_with, by_label = np.zeros(size, np.int64), None
    for counts, targets in blocks:
        texts += len(counts)
        texts_with += counts.counts(size)
        if config.label_ratio and size:
            labels = max(labels, int(targets.ids.max()) + 1)
            more = targets.matrix(labels).T.tocsr() @ Ragged(counts.ids, counts.offsets).matrix(size)
            if by_label is not None:
                by_label.resize(more.shape)
            by_label = more if by_label is None else by_label + more
    factors = (1 + np.log((1 + texts) / (1 + texts_with))) ** config.idf_power
    if by_label is not None:
        factors *= _label_ratio(by_label.T.tocsr())
    return factors.astype(np.float32)


def _label_ratio(table: "sparse.csr_array") -> Array:
    """0.25 + max r - min r over the C labels, where r = ln(1 + N / (C p)), from N as (n-grams, labels).

    N counts a label's texts that hold the n-gram, and p is that label's share of all such counts.
    This is Wang and Manning's (2012) log-count ratio, in a form that stays sparse for many labels.
    """
    shares = table.sum(axis=0) / table.sum()
    table.data = np.log1p(table.data / (table.shape[1] * shares[table.indices]))
    return 0.25 + (table.max(axis=1) - table.min(axis=1)).toarray().ravel()
