"""What trained language models share: word vectors in, hidden layers, and a softmax over the vocabulary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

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
from textnn.runtime.context import with_line_ends
from textnn.runtime.ragged import Array, Ragged

_MOST_LOGITS = 2_000_000  # at a time, outside training


@dataclass(frozen=True)
class Query:
    """A model's plan for some predictions."""

    targets: Array
    words: Array
    """The ids whose vectors it needs."""
    finish: Callable[[Tensor, Array], Tensor]
    """From those words' distinct rows, and each one's place in them, to the output layer's input."""
    direct: Ragged | None = None
    """The rows of `NgramLM.direct` to add to the logits."""
    offsets: Array | None = None
    """For the exact softmax, one input may serve several targets. This is where each one's start."""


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

    def queries(self, texts: Ragged, places: Array, most: int) -> Iterator[Query]:
        """Plans that predict the ids at these places, in order, and at most so many each."""
        raise NotImplementedError

    def next_query(self, prefixes: Ragged, memory: Array | None) -> tuple[Query, Array | None]:
        """The plan that predicts what follows each row, and the memory that the next call may be given."""
        texts = with_line_ends(prefixes)  # any id will do as the one to predict
        return next(self.queries(texts, texts.offsets[1:] - 1, len(texts))), None

    @property
    def output_table(self) -> Table:
        return self.words if self.tied else self.output

    def loss(self, query: Query, tape: Tape, sampler: CandidateSampler | None) -> Tensor:
        if query.direct is not None:
            return F.cross_entropy(self.logits(query, tape), on(self.bias, query.targets))
        if sampler is None:
            offsets = np.arange(len(query.targets) + 1) if query.offsets is None else query.offsets
            with tape.workspace.precision(self.bias):
                hidden = self._states_of(query, tape).to(self.bias)
            targets = Ragged(query.targets, offsets)
            return softmax_loss(hidden, self.output_table.weight, self.bias, targets, tape.workspace)
        chosen = sampler(query.targets)
        if self.tied:  # one table, so one gather
            rows, places = self.words.gather(np.concatenate([query.words, chosen.ids]), tape)
            weight = rows.index_select(0, on(rows, places[len(query.words) :]))
        else:
            rows, places = self.words.gather(query.words, tape)
            weight, _ = self.output.gather(chosen.ids, tape)
        bias = self.bias.index_select(0, on(rows, chosen.ids)) + on(rows, chosen.correction)
        with tape.workspace.precision(rows):
            logits = F.linear(self._finish(query, rows, places[: len(query.words)]), weight, bias)
        return F.cross_entropy(logits.to(rows), on(rows, chosen.targets))  # too small to gain by fusing

    def logits(self, query: Query, tape: Tape | None = None) -> Tensor:
        return F.linear(self._states_of(query, tape), self.output_table.weight, self.bias)

    @predicting()
    def log_probs(self, texts: Ragged) -> Array:
        queries = self.queries(texts, np.arange(len(texts.ids)), self._most_rows)
        found = [target_log_probs(self.logits(q), on(self.bias, q.targets)).cpu().numpy() for q in queries]
        return np.concatenate(found, dtype=np.float64)

    def states(self, texts: Ragged) -> Iterator[Array]:
        queries = self.queries(texts, np.arange(len(texts.ids)), self._most_rows)
        while query := predicting()(next)(queries, None):  # a `with` would stay in force across the yield
            yield predicting()(self._states_of)(query).cpu().numpy()

    @predicting()
    def step(self, prefixes: Ragged, memory: Array | None) -> tuple[Array, Array, Array | None]:
        query, memory = self.next_query(prefixes, memory)
        return self.logits(query).log_softmax(1).cpu().double().numpy(), self._states_of(query).cpu().numpy(), memory

    @property
    def _most_rows(self) -> int:
        return min(4096, max(32, _MOST_LOGITS // len(self.bias)))

    def _states_of(self, query: Query, tape: Tape | None = None) -> Tensor:
        return self._finish(query, *self.words.gather(query.words, tape))

    def _finish(self, query: Query, rows: Tensor, places: Array) -> Tensor:
        return query.finish(*vector_dropout(rows, places, self.embedding, self.training))
