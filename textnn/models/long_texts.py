"""The encoders on one long text, a stretch at a time, so that memory does not grow with its length."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from textnn.models.encoders import AttentionEncoder, CnnEncoder, DanEncoder, RnnEncoder
from textnn.models.feed_forward import activate
from textnn.models.ops.bags import on
from textnn.models.ops.convolution import Windows, window_values, with_padding
from textnn.runtime.ragged import Ragged

STRETCH = 16_384

Read = Callable[[int, int], tuple[Tensor, Ragged]]
"""From a range of the text's words to what an encoder is given for them."""


def encode_long(encoder: nn.Module, read: Read, length: int) -> Tensor:
    """(1, width)."""
    starts = range(0, length, STRETCH)
    if isinstance(encoder, AttentionEncoder):
        return _attended(encoder, (_vectors(read, start) for start in starts))
    if isinstance(encoder, RnnEncoder):
        return _recurred(encoder, read, starts)
    pool = _Pool()
    if isinstance(encoder, DanEncoder):
        for start in starts:
            pool.add(_vectors(read, start))
        return torch.cat([pool.values[how] for how in encoder.pooling])[None]
    assert isinstance(encoder, CnnEncoder)
    return _convolved(encoder, read, starts)


def _vectors(read: Read, start: int) -> Tensor:
    rows, places = read(start, start + STRETCH)
    return rows.index_select(0, on(rows, places.ids))


class _Pool:
    """Every pooling of the vectors so far."""

    def __init__(self) -> None:
        self.values: dict[str, Tensor] = {}
        self._count = 0

    def add(self, x: Tensor) -> None:
        total, highest, lowest = x.sum(0), x.amax(0), x.amin(0)
        if before := self.values:
            total, highest, lowest = total + before["sum"], highest.max(before["max"]), lowest.min(before["min"])
        self._count += len(x)
        self.values = {"sum": total, "mean": total / self._count, "max": highest, "min": lowest}


def _attended(encoder: AttentionEncoder, stretches: Iterator[Tensor]) -> Tensor:
    """Each stretch's averages, weighted by its share of the softmax."""
    averages, log_totals = [], []
    for x in stretches:
        scores = encoder.queries(encoder.keys(x).tanh())  # (tokens, queries)
        averages.append(scores.softmax(0).T @ x)
        log_totals.append(scores.logsumexp(0))
    return (torch.stack(averages) * torch.stack(log_totals).softmax(0)[..., None]).sum(0).view(1, -1)


def _convolved(encoder: CnnEncoder, read: Read, starts: range) -> Tensor:
    """A window belongs to the stretch in which it ends, so each is read with a few words before it."""
    config, pools = encoder.config, [_Pool() for _ in encoder.config.widths]
    for start in starts:
        overlap = min(start, max(config.widths) - 1)
        rows, places = read(start - overlap, start + STRETCH)
        windows = Windows.over(places, config.widths, padding=len(rows))
        values = window_values(with_padding(rows, False), encoder.weight, windows)
        by_width = values.split(windows.groups.lengths.tolist())
        for pool, sums, bias in zip(pools, by_width, encoder.bias.chunk(len(pools)), strict=True):
            end = None if start == starts[-1] else len(places.ids)
            pool.add(activate(sums[overlap:end] + bias, config.activation))
    return torch.cat([pool.values[how] for how in config.pooling for pool in pools])[None]


def _recurred(encoder: RnnEncoder, read: Read, starts: range) -> Tensor:
    """Only the states between stretches are kept. With two directions, each sweep there or back settles a layer."""
    entering: dict[tuple[int, int], Any] = {}  # by cell and stretch
    last: dict[int, Tensor] = {}  # by direction
    for sweep in range(1 if encoder.directions == 1 else encoder.config.layers + 1):
        pool = _Pool()
        for start in starts[:: -1 if sweep % 2 else 1]:
            x = _vectors(read, start)
            for first in range(0, len(encoder.cells), encoder.directions):
                outputs = []
                for way, step in enumerate((STRETCH, -STRETCH)[: encoder.directions]):
                    cell = first + way
                    states, leaving = encoder.cells[cell](x.flip(0) if way else x, entering.get((cell, start)))
                    entering[cell, start + step] = leaving
                    outputs.append(states.flip(0) if way else states)
                    if start + step not in starts:
                        last[way] = states[-1]
                x = torch.cat(outputs, dim=1)
            pool.add(x)
    pooled = pool.values | {"last": torch.cat([last[way] for way in range(encoder.directions)])}
    return torch.cat([pooled[how] for how in encoder.config.pooling])[None]
