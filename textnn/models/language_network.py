"""What trained language models share: word vectors in, hidden layers, and a softmax over the vocabulary.

All language models read rows of ids: each row starts with an empty context, and holds its line ends.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.language_models import NetworkLmConfig
from textnn.config.layers import EmbeddingConfig
from textnn.config.schema import Part
from textnn.config.training import TrainConfig
from textnn.corpus.encoded import RunningText
from textnn.models.family import BYTES_PER_ARRAY, Family, Learned, arrays_of
from textnn.models.layers import FeedForward, initialise, linear
from textnn.models.parent import start_weights
from textnn.ops.bags import on
from textnn.ops.devices import choose_device, predicting
from textnn.ops.softmax import CandidateSampler, softmax_loss, target_log_probs
from textnn.ops.table import Table, Tape, vector_dropout
from textnn.runtime.language_model import perplexity
from textnn.runtime.ragged import Array, Ragged
from textnn.trainer import loop
from textnn.trainer.context import Context, PartData

_MOST_LOGITS = 2_000_000  # at a time, outside training
_LONGEST_VALIDATED = 1 << 22  # tokens that are scored as one text
NORMALISER_WIDTH, LEAST_NORMALISED_WORDS = 128, 1000
"""Of a language model's normaliser. A smaller softmax costs about what that does."""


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


class LanguageModelling:
    metric = "perplexity"

    def __init__(self, model: NetworkLM, config: TrainConfig, text: RunningText, valid: Ragged | None) -> None:
        train = text.ids
        self.model: nn.Module = model
        self.network, self.train, self.valid = model, train, valid
        self.examples = model.examples(train)
        self.batch_size = max(1, round(config.batch_size * self.examples / len(train.ids)))
        self.sampler = None
        if config.softmax == "sampled":
            self.sampler = CandidateSampler(text.counts, config.negatives)
        self.whole_tables = [] if self.sampler else [model.output_table]

    def loss(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        query = self.network.training_query(self.train, examples)
        return self.network.loss(query, tape, self.sampler), len(query.targets)

    def validate(self) -> dict[str, float] | None:
        if self.valid is None:
            return None
        pieces = np.split(self.valid.ids, range(_LONGEST_VALIDATED, len(self.valid.ids), _LONGEST_VALIDATED))
        total = sum(self.network.log_probs(Ragged(ids, np.array([0, len(ids)]))).sum() for ids in pieces)
        loss = -float(total) / len(self.valid.ids)
        return {"perplexity": float(perplexity(loss)), "loss": loss}


class NetworkLmFamily(Family):
    def other_bytes(self, part: Part, data: PartData, context: Context) -> int:
        """With the words' frequencies, the cache's centre and the normaliser."""
        size = self.size(part, data, context)
        words, width = size.shapes.get("output.weight", size.shapes["words.weight"])
        units = NORMALISER_WIDTH if words >= LEAST_NORMALISED_WORDS else 0
        return 4 * (words + (units + 1) * (width + 2)) + 10 * BYTES_PER_ARRAY

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model, text = self.module(part.model, data.featurizer, 0), data.corpus.running_text(data.featurizer)
        assert isinstance(model, NetworkLM) and isinstance(part.model, NetworkLmConfig)
        if part.model.unigram_bias:
            counts = text.counts + 0.5
            model.bias.detach().copy_(torch.from_numpy(np.log(counts / counts.sum())))
        start_weights(model, part, data, context)
        valid = context.valid_corpus.running_text(data.featurizer).ids if context.valid_corpus else None
        task = LanguageModelling(model.to(choose_device(part.train.device)), part.train, text, valid)
        best_epoch = loop.train(task, part, context)
        return Learned(arrays_of(model, halved=part.train.table_storage != "float32"), best_epoch)
