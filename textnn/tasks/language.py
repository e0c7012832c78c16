import numpy as np
from torch import Tensor, nn

from textnn.config.training import TrainConfig
from textnn.corpus.encoded import RunningText
from textnn.models.language.network import NetworkLM
from textnn.models.table import Tape
from textnn.ops.candidates import CandidateSampler
from textnn.text.ragged import Array, Ragged

_MOST_TOKENS = 1 << 22  # that are validated as one text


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
        pieces = np.split(self.valid.ids, range(_MOST_TOKENS, len(self.valid.ids), _MOST_TOKENS))
        total = sum(self.network.log_probs(Ragged(ids, np.array([0, len(ids)]))).sum() for ids in pieces)
        loss = -float(total) / len(self.valid.ids)
        return {"perplexity": float(perplexity(loss)), "loss": loss}


def perplexity(loss: float | Array) -> Array:
    return np.exp(np.minimum(loss, 700))  # stays a finite number, which JSON can hold
