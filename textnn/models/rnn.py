"""A recurrent network over the words: Elman's, a GRU or an LSTM."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import RnnConfig
from textnn.models.network import NetworkFamily
from textnn.ops import bags
from textnn.ops.bags import is_long_text, on, pool, pool_stretches
from textnn.ops.recurrence import CELLS, recur
from textnn.ops.table import Tape
from textnn.runtime.ragged import Ragged


class Recurrence(nn.Module):
    """h[t] = cell(x[t], h[t - 1]) from a state of zeros; then each direction's last state, or the states pooled."""

    def __init__(self, dim: int, config: RnnConfig) -> None:
        super().__init__()
        self.config = config
        self.directions = 2 if config.bidirectional else 1
        states = self.directions * config.state
        self.width = states * len(config.pooling)
        self.cells = nn.ModuleList(
            CELLS[config.cell](states if layer else dim, config.state, batch_first=True)
            for layer in range(config.layers)
            for _ in range(self.directions)
        )

    def forward(self, vectors: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        if is_long_text(texts):
            return self._in_stretches(vectors, texts)
        forwards = Ragged(np.arange(len(texts.ids)), texts.offsets)
        backwards = Ragged(texts.offsets[texts.owners + 1] - 1 - texts.positions, texts.offsets)
        orders = [forwards, backwards][: self.directions]
        x = vectors.index_select(0, on(vectors, texts.ids))  # (tokens, dim)
        h = self._layers(x, lambda cell, inputs: recur(self.cells[cell], inputs, orders[cell % self.directions]))
        pooled = []
        for how in self.config.pooling:
            if how == "last":
                is_last = texts.positions == texts.lengths[texts.owners] - 1
                ways = zip(h.chunk(self.directions, dim=1), orders, strict=True)
                pooled += [pool(states, order.keep(is_last), "sum") for states, order in ways]
            else:
                pooled.append(pool(h, forwards, how))
        return torch.cat(pooled, dim=1)

    def _layers(self, x: Tensor, states_of: Callable[[int, Tensor], Tensor]) -> Tensor:
        """The top layer's states, with its directions side by side. `states_of` runs one cell."""
        for first in range(0, len(self.cells), self.directions):
            x = torch.cat([states_of(first + way, x) for way in range(self.directions)], dim=1)
        return x

    def _in_stretches(self, vectors: Tensor, text: Ragged) -> Tensor:
        """Only the states between stretches are kept. With two directions, each sweep there or back settles a layer."""
        starts = range(0, len(text.ids), bags.STRETCH)
        entering: dict[tuple[int, int], Any] = {}  # by cell and stretch
        last: dict[int, Tensor] = {}  # by direction

        def states_of(start: int, cell: int, x: Tensor) -> Tensor:
            is_backward = cell % self.directions
            states, leaving = self.cells[cell](x.flip(0) if is_backward else x, entering.get((cell, start)))
            following = start - starts.step if is_backward else start + starts.step
            entering[cell, following] = leaving
            if following not in starts:
                last[is_backward] = states[-1:]
            return states.flip(0) if is_backward else states

        def sweep(order: range) -> Iterator[tuple[Tensor, Ragged]]:
            for start in order:
                x = vectors.index_select(0, on(vectors, text.ids[start : start + starts.step]))
                yield self._layers(x, partial(states_of, start)), Ragged(np.arange(len(x)), np.array([0, len(x)]))

        poolings = [how for how in self.config.pooling if how != "last"]
        for number in range(1 if self.directions == 1 else self.config.layers + 1):
            pooled = pool_stretches(sweep(starts[::-1] if number % 2 else starts), poolings)
        pooled["last"] = torch.cat([last[way] for way in range(self.directions)], dim=1)
        return torch.cat([pooled[how] for how in self.config.pooling], dim=1)


class Rnn(NetworkFamily):
    def encoder(self, dim: int, config: RnnConfig) -> nn.Module:
        return Recurrence(dim, config)


FAMILY = Rnn()
