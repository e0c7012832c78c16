"""The deep averaging network (Iyyer et al. 2015)."""

import torch
from torch import Tensor, nn

from textnn.config.classifiers import DanConfig
from textnn.models.network import NetworkFamily
from textnn.ops.bags import Bags, pool
from textnn.ops.table import Tape
from textnn.runtime.run import FittedPart


class Average(nn.Module):
    """z[0] = the mean of the word vectors. `Network` adds the rest of the paper's model: word dropout before it, then
    z[i] = f(W[i] z[i - 1] + b[i]) for each hidden layer, and a softmax.

    Unlike the paper's, it can also take their sum, max or min, and read bags of n-grams beside the words or alone.
    """

    def __init__(self, dim: int, config: DanConfig) -> None:
        super().__init__()
        self.pooling = config.pooling
        self.width = dim * len(config.pooling)

    def forward(self, vectors: Tensor, texts: Bags, tape: Tape | None) -> Tensor:
        pooled = [pool(vectors, texts, how) for how in self.pooling]  # each (texts, dim)
        return torch.cat(pooled, dim=1) if len(pooled) > 1 else pooled[0]


class Dan(NetworkFamily):
    def encoder(self, dim: int, config: DanConfig) -> nn.Module | None:
        return Average(dim, config) if config.words else None

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        return self.loaded(fitted, outputs)


FAMILY = Dan()
