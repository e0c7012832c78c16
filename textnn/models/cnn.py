"""The convolutional network (Kim 2014)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.classifiers import CnnConfig
from textnn.models.layers import activate, initialise, linear
from textnn.models.network import NetworkFamily
from textnn.ops.bags import Bags, Padded, on, plain_pool, pool
from textnn.ops.convolution import max_over_time, pool_over_time
from textnn.ops.devices import Workspace
from textnn.ops.table import Tape
from textnn.runtime.engine import MONOTONIC
from textnn.runtime.ragged import Ragged
from textnn.runtime.run import FittedPart

DILATION = 2


class Convolution(nn.Module):
    """For each filter, the greatest over i of c[i] = f(w · x[i : i + width] + b). `Network` adds dropout and a softmax.

    Unlike the paper's, the convolution is wide, so a text of one word fills a window, and other poolings may be used.
    """

    def __init__(self, dim: int, config: CnnConfig) -> None:
        super().__init__()
        self.config = config
        self.width = len(config.pooling) * len(config.widths) * config.filters
        self.weight = nn.Parameter(torch.empty(sum(config.widths), config.filters, dim))
        self.bias = nn.Parameter(torch.zeros(len(config.widths) * config.filters))
        for weight in self.weight.detach().split(list(config.widths)):
            initialise(weight, config.init, len(weight) * dim, len(weight) * config.filters)

    def forward(self, vectors: Tensor, texts: Bags, tape: Tape | None) -> Tensor:
        config, workspace = self.config, tape.workspace if tape else Workspace()
        f = partial(activate, name=config.activation)
        if config.pooling == ("max",) and config.activation in MONOTONIC:  # then max f(c + b) = f(max c + b)
            return f(max_over_time(vectors, self.weight, texts, config.widths, workspace) + self.bias)
        return pool_over_time(vectors, self.weight, self.bias, texts, config.widths, f, config.pooling, workspace)


class TwoLayers(Convolution):
    """h[i] = f(the filters on the words around i), and then h[i] + f(W (h[i - 2], h[i], h[i + 2]) + b) is pooled.

    The words beyond a text's ends are zeros. Each value sees seven words where the filters are three wide.
    """

    def __init__(self, dim: int, config: CnnConfig) -> None:
        super().__init__(dim, config)
        self.second = linear(3 * len(self.bias), len(self.bias), config.model_copy(update={"bias": True}))
        self.margin = DILATION + max(config.widths) // 2

    def forward(self, vectors: Tensor, texts: Bags, tape: Tape | None) -> Tensor:
        if isinstance(texts, Padded):
            words, mask = texts.vectors(vectors)
            values = self._values(F.pad(words, (0, 0, self.margin, self.margin)))
            return torch.cat([plain_pool(values, mask, how) for how in self.config.pooling], dim=1)
        places = np.arange(len(texts.ids)) + texts.owners * self.margin  # of the words in one line, with gaps
        line = np.full(len(places) + (len(texts) + 1) * self.margin + 1, len(vectors))
        line[places + self.margin] = texts.ids
        values = self._values(F.pad(vectors, (0, 0, 0, 1)).index_select(0, on(vectors, line)))
        bags = Ragged(places.astype(np.int32), texts.offsets)
        return torch.cat([pool(values, bags, how) for how in self.config.pooling], dim=1)

    def _values(self, words: Tensor) -> Tensor:
        """At each word but those of the margins."""
        config, reach, columns = self.config, self.margin - DILATION, []
        count = words.shape[-2] - 2 * reach
        for width, weight in zip(config.widths, self.weight.split(list(config.widths)), strict=True):
            first = reach - (width - 1) // 2
            columns.append(sum(words.narrow(-2, first + slot, count) @ weight[slot].T for slot in range(width)))
        h = activate(torch.cat(columns, dim=-1) + self.bias, config.activation)  # type: ignore[arg-type]
        around = [h.narrow(-2, first, count - 2 * DILATION) for first in (0, DILATION, 2 * DILATION)]
        return around[1] + activate(self.second(torch.cat(around, dim=-1)), config.activation)


class Cnn(NetworkFamily):
    def encoder(self, dim: int, config: CnnConfig) -> nn.Module:
        return (Convolution if config.layers == 1 else TwoLayers)(dim, config)

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        return self.loaded(fitted, outputs)


FAMILY = Cnn()
