"""Attentive pooling (Lin et al. 2017)."""

import torch
from torch import Tensor, nn

from textnn.config.classifiers import AttentionConfig
from textnn.models.layers import linear
from textnn.models.network import NetworkFamily
from textnn.ops.bags import gather_sum, on, pool
from textnn.ops.table import Tape
from textnn.runtime.ragged import Ragged


class AttentivePooling(nn.Module):
    """Σ a[t] x[t] for each query q, where a = softmax(q · tanh(Kx + b)).

    Unlike the paper's, x are the word vectors themselves, and not the states of an LSTM.
    """

    def __init__(self, dim: int, config: AttentionConfig) -> None:
        super().__init__()
        self.width = dim * config.queries
        self.keys = linear(dim, config.key_dim, config)
        self.queries = nn.Linear(config.key_dim, config.queries, bias=False)

    def forward(self, vectors: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        ids = on(vectors, texts.ids)
        offsets = on(vectors, texts.offsets)
        owners = on(vectors, texts.owners)
        scores = self.queries(self.keys(vectors).tanh())  # (distinct words, queries)
        highest = pool(scores.detach(), texts, "max")  # (texts, queries)
        weights = (scores.index_select(0, ids) - highest.index_select(0, owners)).exp()  # (tokens, queries)
        totals = torch.zeros_like(highest).index_add(0, owners, weights)
        shares = (weights / totals.index_select(0, owners)).T.contiguous()
        return torch.cat([gather_sum(vectors, ids, offsets, share) for share in shares], dim=1)


class Attention(NetworkFamily):
    def encoder(self, dim: int, config: AttentionConfig) -> nn.Module:
        return AttentivePooling(dim, config)


FAMILY = Attention()
