"""A convolution as a table look-up, and a backward pass that visits only the winners of max pooling.

The weight is (slots, filters, dim): a filter of width w takes w consecutive slots, one for each offset.
Convolutions are wide: a text of n words has n + w - 1 windows, and an empty text has at least one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.ops import bags
from textnn.ops.bags import (
    Bags,
    Padded,
    bag_sum,
    gather_sum,
    is_long_text,
    on,
    plain_pool,
    pool_stretches,
    scatter_sum,
    spread,
    summed,
)
from textnn.ops.devices import Workspace
from textnn.ops.tensors import as_array, is_compiled_for
from textnn.runtime import native
from textnn.runtime.ragged import Array, Ragged, offsets_of, spans


@dataclass(frozen=True)
class Windows:
    """All the windows of a batch, by width, then by text, then from left to right."""

    widths: Sequence[int]
    words: Array
    """The texts end to end, with the padding row between them."""
    starts: Array
    """Where each window starts in `words`."""
    groups: Ragged
    """The windows of each width and text."""
    block: int
    """Each group repeats its last window until its size is a multiple of this."""
    cells: Ragged
    """What each window adds up: for each of its words, the row `word * slots + slot` of the projection."""

    @staticmethod
    def over(texts: Ragged, widths: Sequence[int], padding: int, block: int = 1) -> "Windows":
        gap = max(widths)
        slots = sum(widths)
        firsts = texts.offsets[:-1] + gap * np.arange(1, len(texts) + 1)
        words = np.full(len(texts.ids) + gap * (len(texts) + 1), padding)
        words[spans(firsts, texts.lengths)] = texts.ids
        sizes = np.array(widths)[:, None]
        counts = np.maximum(texts.lengths + sizes - 1, 1).ravel()  # (widths * texts,)
        lefts, filled = (firsts - sizes + 1).ravel(), -(-counts // block) * block
        starts = np.minimum(spans(lefts, filled), (lefts + counts - 1).repeat(filled))
        groups = offsets_of(filled)
        edges = groups[:: len(texts)]
        cells, slot, bases = [], 0, words * slots
        for width, first, end in zip(widths, edges, edges[1:], strict=False):
            columns = [bases[step:].take(starts[first:end]) + (slot + step) for step in range(width)]
            cells.append(np.stack(columns, axis=1).ravel())
            slot += width
        sums = Ragged(np.concatenate(cells), offsets_of(sizes.repeat(edges[1:] - edges[:-1])))
        return Windows(widths, words, starts, Ragged(np.arange(len(starts)), groups), block, sums)


def with_padding(rows: Tensor, bfloat16: bool) -> Tensor:
    """The rows, then zeros. In bfloat16 they come to one of a few sizes, since oneDNN builds a kernel for each."""
    step = max(32, 1 << max(0, len(rows).bit_length() - 4)) if bfloat16 else 1
    return torch.cat([rows, rows.new_zeros(step - len(rows) % step, rows.shape[1])])


def _products(rows: Tensor, weight: Tensor, bfloat16: bool) -> Tensor:
    """(words, slots * filters): each distinct word meets each slot once."""
    if bfloat16:
        rows, weight = rows.bfloat16(), weight.bfloat16()
    return F.linear(rows, weight.flatten(0, 1))


def window_values(rows: Tensor, weight: Tensor, windows: Windows, bfloat16: bool = False) -> Tensor:
    """(windows, filters), in the product's precision. The last row pads."""
    return bag_sum(_products(rows, weight, bfloat16).view(-1, weight.shape[1]), windows.cells)


def _greatest(values: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
    """(groups, filters): the greatest values, and their windows. The first wins a tie.

    Pooling blocks of one size is ten times as fast as pooling bags, so the bags see only the blocks' winners.
    """
    image = values[None, None].permute(0, 3, 1, 2)  # (1, filters, 1, windows), channels last
    tops, places = (found[0, :, 0].T for found in F.max_pool2d_with_indices(image, (1, windows.block)))
    blocks = torch.arange(len(tops), device=tops.device)
    offsets = on(tops, windows.groups.offsets[:-1] // windows.block)
    best, _, _, winners = torch.embedding_bag(tops, blocks, offsets, mode=2)
    return best, places.gather(0, winners)


class _MaxOverTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, windows: Windows, bfloat16: bool) -> Tensor:
        best, winners = _greatest(window_values(rows, weight, windows, bfloat16), windows)
        ctx.save_for_backward(rows, weight, winners)
        ctx.windows = windows
        return best.to(rows.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, winners = ctx.saved_tensors
        windows: Windows = ctx.windows
        filters = weight.shape[1]
        widths, texts = windows.widths, len(grad) // len(windows.widths)
        shares, winners = (values.reshape(-1, texts, filters).mT.flatten() for values in (grad, winners))
        # ReLU and dropout leave most shares at zero. A GPU would make the host wait to learn which.
        live = np.flatnonzero(shares.numpy() != 0) if rows.is_cpu else np.arange(len(shares))
        by_filter = Ragged(live, np.searchsorted(live, np.arange(0, len(shares) + 1, texts)))
        filter_of = np.arange(len(by_filter)).reshape(-1, filters).repeat(widths, axis=0)  # (slots, filters)
        by_slot = by_filter.take(filter_of.ravel())
        steps = np.concatenate([np.arange(width) for width in widths]).repeat(np.diff(by_slot.offsets[::filters]))
        picks = on(rows, by_slot.ids)
        starts = on(rows, windows.starts).index_select(0, winners).index_select(0, picks)
        words = on(rows, windows.words).index_select(0, starts + on(rows, steps))
        shares = shares.index_select(0, picks)
        grad_weight = gather_sum(rows.detach(), words, on(rows, by_slot.offsets), shares).view_as(weight)
        grad_rows = None
        if ctx.needs_input_grad[0]:
            grad_rows = scatter_sum(weight.detach().flatten(0, 1), on(rows, by_slot.owners), words, shares, len(rows))
        return grad_rows, grad_weight, None, None


class _CompiledMaxOverTime(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, texts: Ragged, widths: Sequence[int], room: Workspace
    ) -> Tensor:
        slots = weight.flatten(0, 1)
        products = room.buffer("products", len(rows), len(slots), rows)
        if room.bfloat16:
            products.copy_(_products(with_padding(rows, True), weight, True)[: len(rows)])
        else:
            torch.mm(rows, slots.T, out=products)
        best = rows.new_empty(len(texts), len(widths) * weight.shape[1])
        starts = np.empty(best.shape, np.int32)
        native.kernels.max_windows(as_array(products), texts.ids, texts.offsets, widths, best.numpy(), starts)
        ctx.save_for_backward(rows, weight)
        ctx.winners = starts, texts.ids, texts.offsets, widths
        return best

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        words = Ragged(*native.kernels.winning_words(as_array(grad), *ctx.winners))
        grad_rows = spread(weight.flatten(0, 1), words, len(rows)) if ctx.needs_input_grad[0] else None
        return grad_rows, summed(rows, words).view_as(weight), None, None, None


def by_text(pooled: Tensor, widths: int) -> Tensor:
    """(widths * texts, filters) to (texts, widths * filters)."""
    return pooled.view(widths, -1, pooled.shape[1]).transpose(0, 1).flatten(1)


def max_over_time(rows: Tensor, weight: Tensor, texts: Bags, widths: Sequence[int], room: Workspace) -> Tensor:
    """(texts, widths * filters): each filter's greatest value in each text."""
    if isinstance(texts, Ragged) and is_compiled_for(rows):
        return _CompiledMaxOverTime.apply(rows, weight, texts, widths, room)
    if isinstance(texts, Padded) or is_long_text(texts):
        no_bias = rows.new_zeros(len(widths) * weight.shape[1])
        return pool_over_time(rows, weight, no_bias, texts, widths, lambda values: values, ["max"], room)
    rows = with_padding(rows, room.bfloat16)
    block = 4 * math.isqrt(len(texts.ids) // len(texts) + 1)  # smaller ones make long bags, and larger ones repeats
    windows = Windows.over(texts, widths, len(rows) - 1, block)
    return by_text(_MaxOverTime.apply(rows, weight, windows, room.bfloat16), len(widths))


def pool_over_time(
    rows: Tensor,
    weight: Tensor,
    bias: Tensor,
    texts: Bags,
    widths: Sequence[int],
    activation: Callable[[Tensor], Tensor],
    poolings: Sequence[str],
    room: Workspace,
) -> Tensor:
    """(texts, poolings * widths * filters): activation(window · filter + bias), pooled over each text's windows."""
    biases = bias.view(len(widths), -1)
    if isinstance(texts, Padded):
        return plain_convolution(*texts.vectors(rows), weight.split(list(widths)), biases, activation, poolings)
    rows = with_padding(rows, room.bfloat16)
    products = _products(rows, weight, room.bfloat16).view(-1, weight.shape[1])

    def values(windows: Windows) -> Tensor:
        width_of = on(rows, windows.groups.owners // len(texts))
        return activation(bag_sum(products, windows.cells) + biases.index_select(0, width_of))

    stretches = ((values(windows), groups) for windows, groups in _stretches(texts, widths, len(rows) - 1))
    pooled = pool_stretches(stretches, poolings)
    return torch.cat([by_text(pooled[how], len(widths)) for how in poolings], dim=1)


def _stretches(texts: Ragged, widths: Sequence[int], padding: int) -> Iterator[tuple[Windows, Ragged]]:
    """Windows, and those of them to pool. In a long text, a window belongs to the stretch in which it ends."""
    if not is_long_text(texts):
        windows = Windows.over(texts, widths, padding)
        yield windows, windows.groups
        return
    for start in range(0, len(texts.ids), bags.STRETCH):
        overlap, stop = min(start, max(widths) - 1), start + bags.STRETCH
        ids = texts.ids[start - overlap : stop]
        windows = Windows.over(Ragged(ids, np.array([0, len(ids)])), widths, padding)
        ends = windows.groups.positions
        yield windows, windows.groups.keep((ends >= overlap) & ((ends < len(ids)) | (stop >= len(texts.ids))))


def plain_convolution(
    vectors: Tensor,
    mask: Tensor,
    weights: Sequence[Tensor],
    biases: Tensor,
    activation: Callable[[Tensor], Tensor],
    pooling: Sequence[str],
) -> Tensor:
    """The twin of both paths, on padded vectors: (texts, poolings * widths * filters)."""
    maps = []
    for weight, bias in zip(weights, biases, strict=True):
        width = len(weight)
        values = F.conv1d(vectors.mT, weight.permute(1, 2, 0), bias, padding=width - 1).mT
        counts = (mask.sum(1, keepdim=True) + width - 1).clamp(min=1)
        maps.append((activation(values), torch.arange(values.shape[1], device=mask.device) < counts))
    return torch.cat([plain_pool(values, real, how) for how in pooling for values, real in maps], dim=1)
