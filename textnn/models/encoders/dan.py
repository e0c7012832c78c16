import torch
from torch import Tensor, nn

from textnn.config.classifiers import DanConfig
from textnn.models.table import Tape
from textnn.ops.bags import pool
from textnn.text.ragged import Ragged


class DanEncoder(nn.Module):
    """Iyyer et al. 2015: the mean of the word vectors. Their sum is one-hot input times a matrix."""

    def __init__(self, dim: int, config: DanConfig) -> None:
        super().__init__()
        self.pooling = config.pooling
        self.width = dim * len(config.pooling)

    def forward(self, rows: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        pooled = [pool(rows, texts, how) for how in self.pooling]
        return torch.cat(pooled, dim=1) if len(pooled) > 1 else pooled[0]
