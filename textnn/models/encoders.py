"""Encoders. Each is given a batch's distinct word vectors and its texts as places among them.

It returns one vector for each text, and states their `width`.
"""

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import AttentionConfig, CnnConfig, DanConfig, RnnConfig
from textnn.models.feed_forward import activate, initialise, linear
from textnn.models.ops.bags import gather_sum, on, pool
from textnn.models.ops.convolution import Windows, by_text, max_over_time, window_values, with_padding
from textnn.models.ops.devices import Workspace
from textnn.models.ops.recurrence import CELLS, recur
from textnn.models.table import Tape
from textnn.runtime.engine import MONOTONIC
from textnn.runtime.ragged import Ragged


class DanEncoder(nn.Module):
    """Iyyer et al. 2015: the mean of the word vectors. Their sum is one-hot input times a matrix."""

    def __init__(self, dim: int, config: DanConfig) -> None:
        super().__init__()
        self.pooling = config.pooling
        self.width = dim * len(config.pooling)

    def forward(self, rows: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        pooled = [pool(rows, texts, how) for how in self.pooling]
        return torch.cat(pooled, dim=1) if len(pooled) > 1 else pooled[0]


class CnnEncoder(nn.Module):
    """Kim 2014: each filter's activation(w · x[i : i + width] + b), pooled over every place i."""

    def __init__(self, dim: int, config: CnnConfig) -> None:
        super().__init__()
        self.config = config
        self.width = len(config.pooling) * len(config.widths) * config.filters
        self.weight = nn.Parameter(torch.empty(sum(config.widths), config.filters, dim))
        self.bias = nn.Parameter(torch.zeros(len(config.widths) * config.filters))
        for weight in self.weight.detach().split(list(config.widths)):
            initialise(weight, config.init, len(weight) * dim, len(weight) * config.filters)

    def forward(self, rows: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        config, room = self.config, tape.workspace if tape else Workspace()
        if config.pooling == ("max",) and config.activation in MONOTONIC:
            best = max_over_time(rows, self.weight, texts, config.widths, room)
            return activate(best + self.bias, config.activation)
        rows = with_padding(rows, room.bfloat16)
        windows = Windows.over(texts, config.widths, padding=len(rows) - 1)
        width_of = on(rows, np.floor_divide(windows.groups.owners, len(texts)))
        biases = self.bias.view(len(config.widths), -1).index_select(0, width_of)
        values = activate(window_values(rows, self.weight, windows, room.bfloat16) + biases, config.activation)
        pooled = [by_text(pool(values, windows.groups, how), len(config.widths)) for how in config.pooling]
        return torch.cat(pooled, dim=1)


class RnnEncoder(nn.Module):
    """h[t] = cell(x[t], h[t - 1]) from a state of zeros; then the last state, or the states pooled."""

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

    def forward(self, rows: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        x = rows.index_select(0, on(rows, texts.ids))  # (tokens, dim)
        forwards = Ragged(np.arange(len(x)), texts.offsets)
        backwards = Ragged(texts.offsets[texts.owners + 1] - 1 - texts.positions, texts.offsets)
        orders = [forwards, backwards][: self.directions]
        for first in range(0, len(self.cells), self.directions):
            states = [recur(self.cells[first + way], x, order) for way, order in enumerate(orders)]
            x = torch.cat(states, dim=1)
        pooled = []
        for how in self.config.pooling:
            if how == "last":
                is_last = texts.positions == texts.lengths[texts.owners] - 1
                pooled += [pool(h, order.keep(is_last), "sum") for h, order in zip(states, orders, strict=True)]
            else:
                pooled.append(pool(x, forwards, how))
        return torch.cat(pooled, dim=1)


class AttentionEncoder(nn.Module):
    """Lin et al. 2017, on word vectors: Σ a[t] x[t] for each query q, where a = softmax(q · tanh(Kx + b))."""

    def __init__(self, dim: int, config: AttentionConfig) -> None:
        super().__init__()
        self.width = dim * config.queries
        self.keys = linear(dim, config.key_dim, config)
        self.queries = nn.Linear(config.key_dim, config.queries, bias=False)

    def forward(self, rows: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        ids = on(rows, texts.ids)
        offsets = on(rows, texts.offsets)
        owners = on(rows, texts.owners)
        scores = self.queries(self.keys(rows).tanh())  # (distinct words, queries)
        highest = pool(scores.detach(), texts, "max")  # (texts, queries)
        weights = (scores.index_select(0, ids) - highest.index_select(0, owners)).exp()  # (tokens, queries)
        totals = torch.zeros_like(highest).index_add(0, owners, weights)
        shares = (weights / totals.index_select(0, owners)).T.contiguous()
        return torch.cat([gather_sum(rows, ids, offsets, share) for share in shares], dim=1)
