"""What trained language models share: word vectors in, hidden layers, and a softmax over the vocabulary."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.language_models import NetworkLmConfig
from textnn.config.layers import EmbeddingConfig
from textnn.models.feed_forward import FeedForward, initialise, linear
from textnn.models.ops.bags import on
from textnn.models.ops.devices import predicting
from textnn.models.ops.softmax import CandidateSampler, softmax_loss, target_log_probs
from textnn.models.table import Table, Tape, vector_dropout
from textnn.runtime.ragged import Array, Ragged

_MOST_LOGITS = 2_000_000  # at a time, outside training


@dataclass(frozen=True)
class Query:
    """The predictions of a training step."""

    inputs: Ragged
    """The ids that they read, laid out as the model's `encode` takes them."""
    targets: Array


class NetworkLM(nn.Module):
    def __init__(self, config: NetworkLmConfig, vocabulary: int, encoded: int) -> None:
        super().__init__()
        self.words = Table(vocabulary, config.embedding)
        self.embedding, self.tied = config.embedding, config.tied
        self.hidden = FeedForward(encoded, config)
        dim, width = config.embedding.dim, self.hidden.width
        self.project = linear(width, dim, config) if config.tied and width != dim else nn.Identity()
        if not config.tied:
            self.output = Table(vocabulary, EmbeddingConfig(dim=width, scale=0))
            initialise(self.output.weight, config.init, width, vocabulary)
        self.bias = nn.Parameter(torch.zeros(vocabulary), requires_grad=config.bias)

    def examples(self, corpus: Ragged) -> int:
        """How many training examples the corpus, which is one row, is cut into."""
        raise NotImplementedError

    def training_query(self, corpus: Ragged, examples: Array) -> Query:
        raise NotImplementedError

    def encode(self, vectors: Tensor, inputs: Ragged) -> Tensor:
        """A state for each prediction: the output layer's input. The inputs' ids are rows of `vectors`."""
        raise NotImplementedError

    def state_blocks(self, texts: Ragged) -> Iterator[Tensor]:
        """The states that predict all the ids, at most `most_rows` at a time."""
        raise NotImplementedError

    @property
    def output_table(self) -> Table:
        return self.words if self.tied else self.output

    @property
    def most_rows(self) -> int:
        return min(4096, max(32, _MOST_LOGITS // len(self.bias)))

    def loss(self, query: Query, tape: Tape, sampler: CandidateSampler | None) -> Tensor:
        if sampler is not None:
            return self._sampled_loss(query, tape, sampler)
        return self.exact_loss(query.inputs, Ragged(query.targets, np.arange(len(query.targets) + 1)), tape)

    def exact_loss(self, inputs: Ragged, targets: Ragged, tape: Tape) -> Tensor:
        """Each state predicts every id in its row of `targets`."""
        with tape.workspace.precision(self.bias):
            states = self.states_of(inputs, tape).to(self.bias)
        return softmax_loss(states, self.output_table.weight, self.bias, targets, tape.workspace)

    def states_of(self, inputs: Ragged, tape: Tape | None = None) -> Tensor:
        return self._encode_rows(inputs, *self.words.gather(inputs.ids, tape))

    def output_layer(self, states: Tensor) -> Tensor:
        return F.linear(states, self.output_table.weight, self.bias)

    def logit_blocks(self, texts: Ragged) -> Iterator[Tensor]:
        return map(self.output_layer, self.state_blocks(texts))

    @predicting()
    def log_probs(self, texts: Ragged) -> Array:
        log_probs, done = np.empty(len(texts.ids)), 0
        for logits in self.logit_blocks(texts):
            places = slice(done, done + len(logits))
            log_probs[places] = target_log_probs(logits, on(logits, texts.ids[places])).cpu().numpy()
            done = places.stop
        return log_probs

    def states(self, texts: Ragged) -> Iterator[Array]:
        blocks = self.state_blocks(texts)
        while True:
            with predicting():  # which must not stay in force across the yield
                states = next(blocks, None)
            if states is None:
                return
            yield states.cpu().numpy()

    def _sampled_loss(self, query: Query, tape: Tape, sampler: CandidateSampler) -> Tensor:
        chosen, read = sampler(query.targets), query.inputs.ids
        if self.tied:  # one table, so one gather
            rows, places = self.words.gather(np.concatenate([read, chosen.ids]), tape)
            weight = rows.index_select(0, on(rows, places[len(read) :]))
        else:
            rows, places = self.words.gather(read, tape)
            weight, _ = self.output.gather(chosen.ids, tape)
        bias = self.bias.index_select(0, on(rows, chosen.ids)) + on(rows, chosen.correction)
        with tape.workspace.precision(rows):
            logits = F.linear(self._encode_rows(query.inputs, rows, places[: len(read)]), weight, bias)
        return F.cross_entropy(logits.to(rows), on(rows, chosen.targets))  # too small to gain by fusing

    def _encode_rows(self, inputs: Ragged, rows: Tensor, places: Array) -> Tensor:
        vectors, places = vector_dropout(rows, places, self.embedding, self.training)
        return self.encode(vectors, replace(inputs, ids=places))
