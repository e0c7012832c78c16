import torch
from torch import Tensor, nn

from textnn.config.classifiers import AttentionConfig
from textnn.models.feed_forward import linear
from textnn.models.table import Tape
from textnn.ops.bags import gather_sum, on, pool
from textnn.text.ragged import Ragged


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
