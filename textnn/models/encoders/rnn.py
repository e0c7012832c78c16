import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import RnnConfig
from textnn.models.table import Tape
from textnn.ops.bags import on, pool
from textnn.ops.recurrence import CELLS, recur
from textnn.text.ragged import Ragged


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
