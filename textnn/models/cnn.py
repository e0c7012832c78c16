"""The convolutional network (Kim 2014)."""

from functools import partial

import torch
from torch import Tensor, nn

from textnn.config.classifiers import CnnConfig
from textnn.models.layers import activate, initialise
from textnn.models.network import NetworkFamily
from textnn.ops.bags import Bags
from textnn.ops.convolution import max_over_time, pool_over_time
from textnn.ops.devices import Workspace
from textnn.ops.table import Tape
from textnn.runtime.engine import MONOTONIC
from textnn.runtime.run import FittedPart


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


class Cnn(NetworkFamily):
    def encoder(self, dim: int, config: CnnConfig) -> nn.Module:
        return Convolution(dim, config)

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        return self.loaded(fitted, outputs)


FAMILY = Cnn()
