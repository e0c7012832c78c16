"""The feed-forward n-gram language model (Bengio et al. 2003)."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.language_models import NgramLmConfig
from textnn.config.layers import EmbeddingConfig
from textnn.models.language_network import NetworkLM, NetworkLmFamily, Query
from textnn.ops.bags import Padded, bag_sum, on
from textnn.ops.devices import predicting
from textnn.ops.dropout import survivors
from textnn.ops.softmax import CandidateSampler
from textnn.ops.table import Table, Tape
from textnn.runtime.context import contexts, with_line_ends
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.ngram_lm import DIRECT_WIDTH, decay_weights, direct_rows
from textnn.runtime.ragged import Array, Ragged, offsets_of
from textnn.runtime.run import FittedPart


class NgramLM(NetworkLM):
    """Bengio et al. 2003: y = b + Wx + U tanh(d + Hx), x being the context's word vectors side by side.

    With `history`, x also holds decayed sums s of older words (Zhang et al. 2015). A tied model adds g * s to
    its output, which favours the words it has just seen. `direct_order` adds the hashed n-gram weights of
    Mikolov et al. 2011 to y.

    Its inputs have a row for each prediction: the `reach` ids before it, the latest first. Those that only pad the
    row weigh 0.
    """

    def __init__(self, config: NgramLmConfig, vocabulary: int) -> None:
        sums = len(config.decay) if config.history else 0
        super().__init__(config, vocabulary, (config.context + sums) * config.embedding.dim)
        self.config = config
        self.reach = max(config.context, config.history, config.direct_order)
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

    def encode(self, vectors: Tensor, inputs: Ragged) -> Tensor:
        assert inputs.weights is not None
        config = self.config
        ids, real = inputs.ids.reshape(-1, self.reach), inputs.weights.reshape(-1, self.reach)
        recent = vectors.index_select(0, on(vectors, ids[:, : config.context].ravel())).view(len(ids), -1)
        older = _rows(ids[:, : config.history])
        sums = []
        for decay in self.decays:
            weights = (real[:, : config.history] * decay).ravel()
            sums.append(bag_sum(vectors, older.weighted(weights).keep(weights > 0)))
        return self(recent, sums)

    def logits(self, inputs: Ragged, tape: Tape | None = None) -> Tensor:
        logits = self.output_layer(self.states_of(inputs, tape))
        order, vocabulary = self.config.direct_order, len(self.bias)
        if not order:
            return logits
        rows = direct_rows(inputs.ids.reshape(-1, self.reach), order, len(self.direct.weight), vocabulary)
        return logits + self.direct.sums(_rows(rows.reshape(-1, order)), tape).view(len(logits), -1)[:, :vocabulary]

    def examples(self, corpus: Ragged) -> int:
        return len(corpus.ids)

    def training_query(self, corpus: Ragged, examples: Array) -> Query:
        config = self.config
        cut = ~survivors(len(examples), config.line_start_rate) if config.across_lines else True
        return Query(_rows(*contexts(corpus, examples, self.reach, cut)), corpus.ids[examples])

    def loss(self, query: Query, tape: Tape, sampler: CandidateSampler | None) -> Tensor:
        config = self.config
        if config.direct_order:
            return F.cross_entropy(self.logits(query.inputs, tape), on(self.bias, query.targets))
        if sampler or config.dropout or config.embedding.dropout or config.history:
            return super().loss(query, tape, sampler)
        # Equal contexts, such as those that start a line, have equal logits, so each is read once.
        keys = query.inputs.ids.view(np.dtype((np.void, self.reach * query.inputs.ids.itemsize)))
        _, firsts, owners, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        targets = Ragged(query.targets[owners.argsort(kind="stable")], offsets_of(counts))
        return self.exact_loss(query.inputs.take(firsts), targets, tape)

    def state_blocks(self, texts: Ragged) -> Iterator[Tensor]:
        return map(self.states_of, self._input_blocks(texts))

    def logit_blocks(self, texts: Ragged) -> Iterator[Tensor]:
        return map(self.logits, self._input_blocks(texts))

    @predicting()
    def step(self, prefixes: Ragged, memory: Array | None) -> tuple[Array, Array, None]:
        texts = with_line_ends(prefixes)  # any id will do as the one to predict
        inputs = self._inputs(texts, texts.offsets[1:] - 1)
        return self.logits(inputs).log_softmax(1).cpu().double().numpy(), self.states_of(inputs).cpu().numpy(), None

    def _input_blocks(self, texts: Ragged) -> Iterator[Ragged]:
        for first in range(0, len(texts.ids), self.most_rows):
            yield self._inputs(texts, np.arange(first, min(first + self.most_rows, len(texts.ids))))

    def _inputs(self, texts: Ragged, places: Array) -> Ragged:
        return _rows(*contexts(texts, places, self.reach, cut=not self.config.across_lines))


def _rows(ids: Array, weights: Array | None = None) -> Ragged:
    """The rows of a matrix."""
    rows = Ragged(ids.ravel(), np.arange(len(ids) + 1) * ids.shape[1])
    return rows if weights is None else rows.weighted(weights.ravel())


class _Graph(nn.Module):
    """From padded contexts to the log-probability of every next token."""

    def __init__(self, model: NgramLM) -> None:
        super().__init__()
        self.model = model
        self.decays = nn.Buffer(torch.from_numpy(model.decays).float())

    def forward(self, contexts: Padded) -> Tensor:
        model, config = self.model, self.model.config
        recent = F.embedding(contexts.ids[:, : config.context], model.words.weight).flatten(1)
        older, real = contexts.ids[:, : config.history], contexts.weights[:, : config.history]
        decays = self.decays.unbind() if config.history else []
        sums = [bag_sum(model.words.weight, Padded(older, real * decay)) for decay in decays]
        return model.output_layer(model(recent, sums)).log_softmax(1)


class NgramLmFamily(NetworkLmFamily):
    def module(self, config: NgramLmConfig, featurizer: Featurizer, outputs: int) -> NgramLM:
        return NgramLM(config, len(featurizer.vocabulary))

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        model = self.loaded(fitted, outputs)
        assert isinstance(model, NgramLM)
        if model.config.direct_order:
            raise TextnnError("ONNX export can't carry model.direct_order. Train without it, or use textnn.load.")
        return _Graph(model)


FAMILY = NgramLmFamily()
