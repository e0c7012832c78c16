"""The weights of the n-grams in a bag."""

from dataclasses import dataclass

import numpy as np

from textnn.config.layers import BagConfig
from textnn.text.ngrams import NgramIndex
from textnn.text.ragged import Array, Ragged


@dataclass(frozen=True)
class Bag:
    config: BagConfig
    index: NgramIndex
    importance: Array | None
    """With `tfidf`, each n-gram's own factor."""

    @staticmethod
    def fit(config: BagConfig, index: NgramIndex, counts: Ragged, labels: Ragged) -> "Bag":
        """`counts` and `labels` are the n-grams and label ids of the training rows, and of no others."""
        if config.weighting != "tfidf":
            return Bag(config, index, None)
        texts_with = np.bincount(counts.ids, minlength=len(index))
        importance = (1 + np.log((1 + len(counts)) / (1 + texts_with))) ** config.idf_power
        if config.label_ratio and len(index):
            importance *= _label_ratio(Ragged(counts.ids, counts.offsets), len(index), labels)
        return Bag(config, index, importance.astype(np.float32))

    def weigh(self, counts: Ragged) -> Ragged:
        assert counts.weights is not None
        weights = counts.weights
        scales = np.full(len(counts), self.config.scale, np.float32)
        if self.importance is not None:
            weights = (1 + np.log(weights)) * self.importance.take(counts.ids)
            scales /= np.maximum(np.sqrt(counts.sums(weights * weights)), 1e-12)
        elif self.config.weighting == "mean":
            scales /= np.maximum(counts.sums(weights), 1)
        return counts.weighted(weights * scales.repeat(counts.lengths))


def _label_ratio(present: Ragged, size: int, labels: Ragged) -> Array:
    """0.25 + max r - min r over the C labels, where r = ln(1 + N / (C p)).

    N counts a label's texts that hold the n-gram, and p is that label's share of all such counts.
    This is Wang and Manning's (2012) log-count ratio, in a form that stays sparse for many labels.
    """
    label_count = int(labels.ids.max()) + 1
    table = (labels.matrix(label_count).T.tocsr() @ present.matrix(size)).T.tocsr()  # (n-grams, labels)
    shares = table.sum(axis=0) / table.sum()
    table.data = np.log1p(table.data / (label_count * shares[table.indices]))
    return 0.25 + (table.max(axis=1) - table.min(axis=1)).toarray().ravel()
