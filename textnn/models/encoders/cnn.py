import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import CnnConfig
from textnn.models.feed_forward import activate, initialise
from textnn.models.table import Tape
from textnn.ops.bags import on, pool
from textnn.ops.convolution import Windows, max_over_time, window_values, with_padding
from textnn.text.ragged import Ragged

_MONOTONIC = ("identity", "relu", "tanh", "sigmoid", "elu", "softplus")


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
        config, bfloat16 = self.config, tape is not None and tape.workspace.bfloat16
        rows = with_padding(rows, bfloat16)
        if config.pooling == ("max",) and config.activation in _MONOTONIC:
            best = max_over_time(rows, self.weight, texts, config.widths, bfloat16)
            return activate(self._by_text(best) + self.bias, config.activation)
        windows = Windows.over(texts, config.widths, padding=len(rows) - 1)
        width_of = on(rows, np.floor_divide(windows.groups.owners, len(texts)))
        biases = self.bias.view(len(config.widths), -1).index_select(0, width_of)
        values = activate(window_values(rows, self.weight, windows, bfloat16) + biases, config.activation)
        return torch.cat([self._by_text(pool(values, windows.groups, how)) for how in config.pooling], dim=1)

    def _by_text(self, pooled: Tensor) -> Tensor:
        """(widths * texts, filters) to (texts, widths * filters)."""
        return pooled.view(len(self.config.widths), -1, self.config.filters).transpose(0, 1).flatten(1)
