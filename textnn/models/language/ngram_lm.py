from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.language_models import NgramLmConfig
from textnn.config.layers import EmbeddingConfig
from textnn.models.language.network import NetworkLM, Query
from textnn.models.ops.bags import bag_sum, on
from textnn.models.ops.dropout import survivors
from textnn.models.ops.softmax import CandidateSampler
from textnn.models.table import Table, Tape
from textnn.runtime.context import contexts
from textnn.runtime.ngram_lm import DIRECT_WIDTH, decay_weights, direct_rows
from textnn.runtime.ragged import Array, Ragged, offsets_of


class NgramLM(NetworkLM):
    """Bengio et al. 2003: y = b + Wx + U tanh(d + Hx), x being the context's word vectors side by side.

    With `history`, x also holds decayed sums s of older words (Zhang et al. 2015). A tied model adds g * s to
    its output, which favours the words it has just seen. `direct_order` adds the hashed n-gram weights of
    Mikolov et al. 2011 to y.
    """

    def __init__(self, config: NgramLmConfig, vocabulary: int) -> None:
        sums = len(config.decay) if config.history else 0
        super().__init__(config, vocabulary, (config.context + sums) * config.embedding.dim)
        self.config = config
        self.decays = decay_weights(list(config.decay), config.history)
        if sums and config.tied:
            self.recall = nn.Parameter(torch.zeros(sums * config.embedding.dim))
        if config.direct_order:
            self.direct = Table(config.direct_size // DIRECT_WIDTH, EmbeddingConfig(dim=DIRECT_WIDTH, scale=0))

    def forward(self, recent: Tensor, sums: list[Tensor]) -> Tensor:
        """From the context's vectors (batch, context * dim) and the decayed sums to the output's input."""
        hidden = self.project(self.hidden(torch.cat([recent, *sums], dim=1) if sums else recent))
        if sums and self.tied:
            for gate, decayed in zip(self.recall.chunk(len(sums)), sums, strict=True):
                hidden = hidden + gate * decayed
        return hidden

    def logits(self, query: Query, tape: Tape | None = None) -> Tensor:
        logits = super().logits(query, tape)
        if query.direct is None:
            return logits
        return logits + self.direct.sums(query.direct, tape).view(len(logits), -1)[:, : len(self.bias)]

    def examples(self, corpus: Ragged) -> int:
        return len(corpus.ids)

    def training_query(self, corpus: Ragged, examples: Array) -> Query:
        config = self.config
        cut = ~survivors(len(examples), config.line_start_rate) if config.across_lines else True
        return self._query(corpus, examples, cut)

    def loss(self, query: Query, tape: Tape, sampler: CandidateSampler | None) -> Tensor:
        config = self.config
        differ = config.dropout or config.embedding.dropout or config.history or config.direct_order
        return super().loss(query if differ or sampler else self._merged(query), tape, sampler)

    def queries(self, texts: Ragged, places: Array, most: int) -> Iterator[Query]:
        for start in range(0, len(places), most):
            yield self._query(texts, places[start : start + most], not self.config.across_lines)

    def _query(self, texts: Ragged, places: Array, cut: Array | bool) -> Query:
        config = self.config
        ids, real = contexts(texts, places, max(config.context, config.history, config.direct_order), cut)
        recent = ids[:, : config.context].ravel()
        real = real[:, : config.history]
        owners, ages = np.nonzero(real)

        def finish(rows: Tensor, index: Array) -> Tensor:
            x = rows.index_select(0, on(rows, index[: len(recent)])).view(len(places), -1)
            older = Ragged(index[len(recent) :], offsets_of(real.sum(axis=1)))
            return self(x, [bag_sum(rows, older.weighted(weights[ages])) for weights in self.decays])

        direct = self._direct_rows(ids) if config.direct_order else None
        return Query(texts.ids[places], np.concatenate([recent, ids[owners, ages]]), finish, direct)

    def _merged(self, query: Query) -> Query:
        """One input for each distinct context. Equal ones, such as those that start a line, have equal logits."""
        ids = query.words.reshape(len(query.targets), -1)
        keys = ids.view(np.dtype((np.void, ids.shape[1] * ids.itemsize)))[:, 0]
        _, firsts, owners, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)

        def finish(rows: Tensor, index: Array) -> Tensor:
            return self(rows.index_select(0, on(rows, index)).view(len(firsts), -1), [])

        targets = query.targets[owners.argsort(kind="stable")]
        return Query(targets, ids[firsts].ravel(), finish, offsets=offsets_of(counts))

    def _direct_rows(self, ids: Array) -> Ragged:
        rows = direct_rows(ids, self.config.direct_order, len(self.direct.weight), len(self.bias))
        return Ragged(rows.ravel(), np.arange(0, rows.size + 1, self.config.direct_order))
