"""Multinomial naive Bayes: counting it, and the twin of the kernel that serves it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textnn.config.classifiers import NaiveBayesConfig
from textnn.models.counted import CountedModel
from textnn.models.ops.bags import bag_sum
from textnn.runtime.features import Featurizer, Fields
from textnn.runtime.ragged import Array, Ragged

_MOST_DENSE = 10_000_000

Counts = tuple[Array, list[Any]]
"""The rows of each label, and for each bag N as a sparse matrix of (labels, features)."""


class NaiveBayes(CountedModel):
    """log P(c) + Σ x[f] log((N[f, c] + α) / (N[c] + αF)), where N sums the weights x of training texts.

    The logarithm is split into log(1 + N[f, c] / α), which is as sparse as N, and a term for each label.
    """

    def __init__(self, config: NaiveBayesConfig, features: Featurizer, outputs: int) -> None:
        super().__init__()
        self.alpha, self.outputs = config.alpha, outputs
        self.sizes = [len(bag.index) for bag in features.bags]

    def count(self, blocks: Iterable[tuple[Fields, Ragged]], before: Counts | None = None) -> None:
        """From blocks of the training texts, with their label ids, each weighted by how many rows it counts for."""
        rows, sums = before or (np.zeros(self.outputs), [])
        for texts, labels in blocks:
            rows += np.bincount(labels.ids, labels.weights, self.outputs)
            by_label = labels.matrix(self.outputs).T.tocsr()
            more = [by_label @ bag.matrix(size) for bag, size in zip(texts.bags, self.sizes, strict=True)]
            sums = [total + added for total, added in zip(sums, more, strict=True)] if sums else more
        totals = np.zeros(self.outputs)
        for place, total in enumerate(sums):
            counts = total.T.tocsr()  # (features, labels)
            totals += counts.sum(axis=0)
            self.arrays[f"{place}.labels"] = counts.indices.astype(np.int32)
            self.arrays[f"{place}.offsets"] = counts.indptr.astype(np.int32)
            self.arrays[f"{place}.gains"] = np.log1p(counts.data / self.alpha).astype(np.float32)
        shares = rows.astype(np.float32).clip(min=min(0.5, rows[rows > 0].min() / 2))
        self.arrays["prior"] = np.log(shares / shares.sum()).astype(np.float32)
        unseen = self.alpha / (totals + self.alpha * max(1, sum(self.sizes)))
        self.arrays["unseen"] = np.log(unseen).astype(np.float32)

    def forward(self, batch: Fields) -> Tensor:
        logits = self.arrays["prior"]
        for bag, gains in zip(batch.bags, self._gains, strict=True):
            assert bag.weights is not None
            dense = isinstance(gains, Tensor)
            total = bag_sum(gains, bag).numpy() if dense else (bag.matrix(gains.shape[0]) @ gains).toarray()
            logits = logits + total + bag.sums(bag.weights)[:, None] * self.arrays["unseen"]
        return torch.from_numpy(logits)

    def gains(self, bag: int) -> Ragged:
        """For each n-gram, the labels that have it, weighted by log(1 + N / α)."""
        return Ragged(*(self.arrays[f"{bag}.{name}"] for name in ("labels", "offsets", "gains")))

    @cached_property
    def _gains(self) -> list[Any]:
        """(features, labels) for each bag: an ordinary table where that is small, and else a sparse matrix."""
        tables = []
        for place, size in enumerate(self.sizes):
            matrix = self.gains(place).matrix(self.outputs)
            tables.append(torch.from_numpy(matrix.toarray()) if size * self.outputs <= _MOST_DENSE else matrix)
        return tables
