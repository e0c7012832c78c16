"""Multinomial naive Bayes, which is counted. Its forward pass is the twin of the kernel that serves it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.classifiers import NaiveBayesConfig
from textnn.config.schema import Part
from textnn.corpus.features import BLOCK_IDS, BLOCK_ROWS
from textnn.corpus.targets import across_heads
from textnn.models.family import CountedModule, Family, Learned, Size
from textnn.models.parent import Parent
from textnn.ops.bags import Padded, bag_sum
from textnn.runtime.features import Features, Featurizer
from textnn.runtime.ngrams import NgramIndex
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import FittedPart
from textnn.trainer.context import Context, PartData

_LABELS_A_VALUE = 30  # of a field, at most on average
_MOST_DENSE = 10_000_000
_LISTED = (0, 1, 2, 4, 8)  # how many labels an n-gram may list in an export. Fewer are faster
_MOST_WHOLE = 4_000_000  # numbers in the rows of the n-grams that have more

Counts = tuple[Array, list[Any]]
"""The rows of each label, and for each bag N as a sparse matrix of (labels, features)."""


class NaiveBayes(CountedModule):
    """log P(c) + Σ x[f] log((N[f, c] + α) / (N[c] + αF)), where N sums the weights x of training texts.

    The logarithm is split into log(1 + N[f, c] / α), which is as sparse as N, and a term for each label.
    """

    def __init__(self, config: NaiveBayesConfig, features: Featurizer, outputs: int) -> None:
        super().__init__()
        self.alpha, self.outputs = config.alpha, outputs
        self.sizes = [len(bag.index) for bag in features.bags] + features.role_sizes

    def count(self, blocks: Iterable[tuple[Features, Ragged]], before: Counts | None = None) -> None:
        """From blocks of the training texts, with their label ids, each weighted by how many rows it counts for."""
        rows, sums = before or (np.zeros(self.outputs), [])
        for texts, labels in blocks:
            rows += np.bincount(labels.ids, labels.weights, self.outputs)
            by_label = labels.matrix(self.outputs).T.tocsr()
            more = [by_label @ bag.matrix(size) for bag, size in zip(texts.bags + texts.roles, self.sizes, strict=True)]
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

    def forward(self, batch: Features) -> Tensor:
        logits = self.arrays["prior"]
        for bag, gains in zip(batch.bags + batch.roles, self._gains, strict=True):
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


class NaiveBayesFamily(Family):
    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> NaiveBayes:
        return NaiveBayes(config, featurizer, outputs)

    def size(self, part: Part, data: PartData, context: Context) -> Size:
        return Size()

    def other_bytes(self, part: Part, data: PartData, context: Context) -> int:
        """A bag that was cut short keeps the commonest n-grams, which have the most labels."""
        total = 8 * context.outputs
        for bag, whole in zip(data.featurizer.bags, context.data[part.number].featurizer.bags, strict=True):
            labels = _labels_of_ngrams(whole.index, data, context)[: len(bag.index)]
            total += 4 * len(labels) + 8 * int(labels.sum())
        total += sum(size * (4 + 8 * min(context.outputs, _LABELS_A_VALUE)) for size in data.featurizer.role_sizes)
        return total

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model, texts = (
            self.module(part.model, data.featurizer, context.outputs),
            data.corpus.encoded(part.model, data.featurizer),
        )
        blocks = (
            (texts.take(rows), across_heads(context.targets, rows)) for rows in texts.blocks(BLOCK_IDS, BLOCK_ROWS)
        )
        parent = Parent.of(part, data, context)
        model.count(blocks, _counts_of(parent, context.outputs) if parent else None)
        return Learned(model.arrays)

    def emptied(self, fitted: FittedPart) -> FittedPart:
        """Without its n-grams."""
        kept = {"labels": 0, "gains": 0, "offsets": 1}
        names = {f"{place}.{name}": size for place in range(len(fitted.featurizer.bags)) for name, size in kept.items()}
        arrays = {name: array[: names.get(name)] for name, array in fitted.arrays.items()}
        return replace(fitted, featurizer=fitted.featurizer.without_ngrams(), arrays=arrays)

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        model = self.loaded(fitted, outputs)
        assert isinstance(model, NaiveBayes)
        return _Graph(model)


def _counts_of(parent: Parent, outputs: int) -> Counts:
    """What it had counted, from the logarithms that a run stores."""
    arrays, labels, rows = parent.part.arrays, parent.label_places, np.zeros(outputs)
    rows[labels] = np.exp(arrays["prior"]) * len(parent.run.trained_on) * len(parent.heads)
    sums, new = [], parent.featurizer
    sizes = [len(bag.index) for bag in new.bags] + new.role_sizes
    for bag, ngrams in enumerate([*parent.ngram_places, *map(np.arange, parent.part.featurizer.role_sizes)]):
        counts = parent.part.model["alpha"] * np.expm1(arrays[f"{bag}.gains"].astype(np.float32))
        cells = labels[arrays[f"{bag}.labels"]], ngrams.repeat(np.diff(arrays[f"{bag}.offsets"]))
        sums.append(sparse.csr_array((counts, cells), shape=(outputs, sizes[bag])))
    return rows, sums


def _labels_of_ngrams(index: NgramIndex, data: PartData, context: Context) -> Array:
    """How many labels each n-gram has a count for, the greatest first."""

    def count() -> Array:
        counts = data.corpus.ngram_counts(data.featurizer.tokenizer, index)
        table: Any = sum(
            across_heads(context.targets, rows).matrix(context.outputs).T @ counts.take(rows).matrix(len(index))
            for rows in counts.blocks(BLOCK_IDS, BLOCK_ROWS)
        )
        return -np.sort(-np.diff(table.tocsc().indptr))

    return data.corpus.remembered(("labels of n-grams", index), count)


class _Graph(nn.Module):
    def __init__(self, model: NaiveBayes) -> None:
        super().__init__()
        self.prior, self.unseen = (nn.Buffer(torch.from_numpy(model.arrays[name])) for name in ("prior", "unseen"))
        self.bags = nn.ModuleList(_Gains(model.gains(bag), model.outputs) for bag in range(len(model.sizes)))

    def forward(self, batch: Any) -> Tensor:
        logits: Tensor = self.prior
        for gains, bag in zip(self.bags, batch.bags, strict=True):
            logits = logits + bag.weights.sum(1, keepdim=True) * self.unseen + gains(bag)
        return logits


class _Gains(nn.Module):
    """A sparse table of n-grams by labels, as two that ONNX gathers quickly.

    An n-gram that few labels have lists them, padded to one length. A common one has a whole row.
    """

    def __init__(self, gains: Ragged, labels: int) -> None:
        super().__init__()
        assert gains.weights is not None
        fitting = (most for most in _LISTED if labels * (gains.lengths > most).sum() <= _MOST_WHOLE)
        self.listed = listed = next(fitting, _LISTED[-1])
        common = gains.lengths > (listed or -1)
        whole = gains.take(common.nonzero()[0]).matrix(labels).toarray()
        self.whole = nn.Buffer(F.pad(torch.from_numpy(whole), (0, 0, 0, 1)))
        self.rows = nn.Buffer(
            torch.from_numpy(np.where(common, common.cumsum() - 1, len(whole)).astype(np.int32)[:, None])
        )
        rare = ~common[gains.owners]
        ids, values = np.zeros((len(gains), listed), np.int32), np.zeros((len(gains), listed), np.float32)
        places = gains.owners[rare], gains.positions[rare]
        ids[places], values[places] = gains.ids[rare], gains.weights[rare]
        self.labels, self.values = nn.Buffer(torch.from_numpy(ids)), nn.Buffer(torch.from_numpy(values))

    def forward(self, bag: Padded) -> Tensor:
        if not self.listed:
            return bag_sum(self.whole, bag)
        total = bag_sum(self.whole, Padded(F.embedding(bag.ids, self.rows)[..., 0], bag.weights))
        values, _ = bag.vectors(self.values)
        return total.scatter_add(1, F.embedding(bag.ids, self.labels).long().flatten(1), values.flatten(1))


FAMILY = NaiveBayesFamily()
