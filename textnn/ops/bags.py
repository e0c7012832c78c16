"""Sums of table rows, with no padding and a gradient that is reduced in one call."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.ops.tensors import as_array, is_compiled_for
from textnn.runtime import native
from textnn.runtime.ragged import Array, Ragged, offsets_of

STRETCH = 16_384
"""Outside training, a longer text is read so many tokens at a time, so that its vectors are never all in memory."""


class Padded(NamedTuple):
    """Bags as two matrices, in which padding weighs 0. Given these, each operation takes its plain twin, which an
    export can trace."""

    ids: Tensor
    weights: Tensor

    def vectors(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """(bags, longest, width), and the mask of the real ones."""
        return F.embedding(self.ids, rows) * self.weights[..., None], self.weights > 0


Bags = Ragged | Padded


def is_long_text(texts: Ragged) -> bool:
    return len(texts) == 1 and len(texts.ids) > STRETCH and not torch.is_grad_enabled()


def on(like: Tensor, array: Array) -> Tensor:
    """An array as a tensor on that device: whole numbers as int64, fractions in that precision."""
    kind = array.dtype.kind
    tensor = torch.from_numpy(array.astype(array.dtype if kind in "fb" else np.int64, copy=not array.flags.writeable))
    if kind == "f":
        tensor = tensor.to(like.dtype)
    if like.is_cuda:  # any other copy makes the host wait for all the work that the GPU has been given
        return tensor.pin_memory().to(like.device, non_blocking=True)
    return tensor if like.is_cpu else tensor.to(like.device)


def distinct(ids: Array) -> tuple[Array, Array]:
    """`np.unique` with the inverse."""
    return np.unique(ids, return_inverse=True) if native.kernels is None else native.kernels.distinct(ids)


def gather_sum(rows: Tensor, ids: Tensor, offsets: Tensor, weights: Tensor | None = None) -> Tensor:
    return torch.embedding_bag(rows, ids, offsets, per_sample_weights=weights, include_last_offset=True)[0]


def scatter_sum(rows: Tensor, sources: Tensor, targets: Tensor, weights: Tensor | None, size: int) -> Tensor:
    """`out[targets[i]] += weights[i] * rows[sources[i]]`, in an order that is the same on every run."""
    if targets.is_cpu:
        keys = targets.numpy()
        short = size < 2**16  # NumPy has a radix sort for those
        order = on(rows, keys.astype(np.uint16).argsort(kind="stable")) if short else targets.argsort(stable=True)
        offsets = on(rows, offsets_of(np.bincount(keys, minlength=size)))
    else:  # counting would make the host wait
        ordered, order = targets.sort(stable=True)
        offsets = torch.searchsorted(ordered, torch.arange(size + 1, device=rows.device))
    ordered_weights = None if weights is None else weights.index_select(0, order)
    return gather_sum(rows, sources.index_select(0, order), offsets, ordered_weights)


def summed(rows: Tensor, bags: Ragged) -> Tensor:
    """`bag_sum`, outside autograd."""
    if not is_compiled_for(rows):
        weights = None if bags.weights is None else on(rows, bags.weights)
        return gather_sum(rows.detach(), on(rows, bags.ids), on(rows, bags.offsets), weights)
    sums = rows.new_empty(len(bags), rows.shape[1])
    native.kernels.sum_bags(as_array(rows), bags.ids, bags.offsets, _weights(bags), sums.numpy())
    return sums


def spread(vectors: Tensor, bags: Ragged, size: int) -> Tensor:
    """The transpose of `summed`: for each of `size` ids, the weighted sum of the vectors of the bags that hold it."""
    if not is_compiled_for(vectors):
        weights = None if bags.weights is None else on(vectors, bags.weights)
        return scatter_sum(vectors.contiguous(), on(vectors, bags.owners), on(vectors, bags.ids), weights, size)
    sums = vectors.new_empty(size, vectors.shape[1])
    native.kernels.spread_bags(as_array(vectors), bags.ids, bags.offsets, _weights(bags), sums.numpy())
    return sums


def _weights(bags: Ragged) -> Array:
    return np.ones(len(bags.ids), np.float32) if bags.weights is None else bags.weights


class _BagSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, bags: Ragged, sums: Tensor) -> Tensor:
        ctx.bags, ctx.size = bags, len(rows)
        return sums

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return spread(grad, ctx.bags, ctx.size), None, None


def bag_sum(rows: Tensor, bags: Bags, sums: Tensor | None = None) -> Tensor:
    """The weighted sum of each bag's rows, unless the caller has the `sums` already. An empty bag gives zeros."""
    if isinstance(bags, Padded):  # as a matrix product, since ONNX turns offsets into a slow loop
        return (bags.weights[:, None] @ F.embedding(bags.ids, rows))[:, 0]
    sums = summed(rows, bags) if sums is None else sums
    return _BagSum.apply(rows, bags, sums) if torch.is_grad_enabled() and rows.requires_grad else sums


def pool(rows: Tensor, bags: Bags, how: str) -> Tensor:
    """The sum, mean, max or min of each bag's rows. An empty bag gives zeros."""
    if isinstance(bags, Padded):
        return plain_pool(*bags.vectors(rows), how)
    if how == "sum":
        return bag_sum(rows, bags)
    if how == "mean":
        return bag_sum(rows, bags) / on(rows, np.maximum(bags.lengths[:, None], 1.0))
    if how == "min":
        return -pool(-rows, bags, "max")
    return F.embedding_bag(on(rows, bags.ids), rows, on(rows, bags.offsets[:-1]), mode="max")


def pool_stretches(stretches: Iterable[tuple[Tensor, Ragged]], poolings: Sequence[str]) -> dict[str, Tensor]:
    """Each pooling of bags whose rows come a stretch at a time."""
    merge: dict[str, Any] = {"sum": torch.add, "mean": torch.add, "max": torch.maximum, "min": torch.minimum}
    totals, counts = dict[str, Tensor](), np.zeros(1)
    for rows, bags in stretches:
        counts = counts + bags.lengths
        for how in dict.fromkeys(poolings):
            pooled = pool(rows, bags, "sum" if how == "mean" else how)
            totals[how] = merge[how](totals[how], pooled) if how in totals else pooled
    if "mean" in totals:
        totals["mean"] = totals["mean"] / on(totals["mean"], np.maximum(counts[:, None], 1.0))
    return totals


def padded(rows: Tensor, bags: Ragged) -> tuple[Tensor, Tensor]:
    """The bags' weighted rows as (bags, longest, width) with zeros after each, and the mask of real ones."""
    mask = np.arange(max(1, bags.lengths.max(initial=0))) < bags.lengths[:, None]
    vectors = rows.index_select(0, on(rows, bags.ids))
    if bags.weights is not None:
        vectors = vectors * on(rows, bags.weights)[:, None]
    flat = rows.new_zeros(mask.size, rows.shape[1]).index_copy(0, on(rows, np.flatnonzero(mask)), vectors)
    return flat.view(*mask.shape, -1), on(rows, mask)


def plain_pool(vectors: Tensor, mask: Tensor, how: str) -> Tensor:
    """The twin of `pool`, on padded vectors."""
    mask = mask[..., None]
    if how in ("sum", "mean"):
        total = (vectors * mask).sum(1)
        return total if how == "sum" else total / mask.sum(1).clamp(min=1)
    sign = 1 if how == "max" else -1
    best = (sign * vectors).masked_fill(~mask, -torch.inf).max(1).values
    return torch.where(mask.any(1), sign * best, 0)
