import numpy as np
from torch import Tensor, nn

from textnn.config.training import TrainConfig
from textnn.models.language.network import NetworkLM
from textnn.models.table import Tape
from textnn.ops.candidates import CandidateSampler
from textnn.text.context import with_line_ends
from textnn.text.ragged import Array, Ragged


class LanguageModelling:
    metric = "perplexity"

    def __init__(self, model: NetworkLM, config: TrainConfig, train: Ragged, valid: Ragged | None) -> None:
        self.model: nn.Module = model
        self.network, self.train, self.valid = model, train, valid
        self.examples = model.examples(train)
        self.batch_size = max(1, round(config.batch_size * self.examples / len(train.ids)))
        self.sampler = None
        if config.softmax == "sampled":
            self.sampler = CandidateSampler(np.bincount(train.ids, minlength=len(model.bias)), config.negatives)
        self.whole_tables = [] if self.sampler else [model.output_table]

    def loss(self, examples: Array, tape: Tape) -> Tensor:
        return self.network.loss(self.network.training_query(self.train, examples), tape, self.sampler)

    def validate(self) -> dict[str, float] | None:
        if self.valid is None:
            return None
        loss = -float(self.network.log_probs(self.valid).mean())
        return {"perplexity": float(perplexity(loss)), "loss": loss}


def as_corpus(lines: Ragged) -> Ragged:
    """Lines as one row of running text."""
    ids = with_line_ends(lines).ids
    return Ragged(ids, np.array([0, len(ids)]))


def perplexity(loss: float | Array) -> Array:
    return np.exp(np.minimum(loss, 700))  # stays a finite number, which JSON can hold
