"""What the trainer sees of a problem."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.training import TrainConfig
from textnn.corpus.encoded import Encoded
from textnn.corpus.targets import Targets
from textnn.metrics.ranking import RANKING_METRICS
from textnn.objectives import objective_of
from textnn.objectives.tallies import mean_metrics, tally
from textnn.ops.table import Table, Tape
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, usual_metric
from textnn.runtime.ragged import Array

MOST_TOKENS, MOST_ROWS = 16_384, 512
"""The size of a batch outside training."""


class Task(Protocol):
    model: nn.Module
    examples: int
    """How many an epoch has."""
    batch_size: int
    """How many of them a step takes."""
    metric: str
    """The validation metric that `auto` stands for."""
    whole_tables: list[Table]
    """The tables that every step reads in full."""

    def loss(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        """The mean loss of these training examples, and how many texts or tokens it is the mean of."""

    def validate(self) -> dict[str, float] | None:
        """The metrics on the validation rows, if there are any."""


@dataclass(frozen=True)
class Labelled:
    fields: Encoded
    targets: Sequence[Targets]
    """For each head."""


class Classification:
    def __init__(
        self, model: nn.Module, config: TrainConfig, heads: Sequence[Head], train: Labelled, valid: Labelled | None
    ) -> None:
        self.model = model
        self.config = config
        self.heads = [head.uncalibrated() for head in heads]  # a part is judged alone
        self.train = train
        self.valid = valid
        self.examples = len(train.fields)
        self.batch_size = config.batch_size
        self.metric = usual_metric(heads)
        self.whole_tables: list[Table] = []
        self.objectives = list(map(objective_of, self.heads))
        self.class_weights = [
            objective.class_weights(config, column)
            for objective, column in zip(self.objectives, train.targets, strict=True)
        ]
        self.mean_weight = _mean_weight(train.targets)

    def loss(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        logits = self.model(self.train.fields.take(examples), tape)
        by_head = logits.split([len(head.labels) for head in self.heads], dim=1) if self.heads[1:] else [logits]
        losses = [
            objective.loss(scores, column.take(examples), self.config, weights)
            for objective, scores, column, weights in zip(
                self.objectives, by_head, self.train.targets, self.class_weights, strict=True
            )
        ]
        return sum(losses[1:], losses[0]) / (len(examples) * self.mean_weight), len(examples)

    def validate(self) -> dict[str, float] | None:
        if self.valid is None:
            return None
        ranked = self.config.metric in RANKING_METRICS
        metrics = mean_metrics(tally(self._logits(self.valid.fields), self.valid.targets, self.heads, ranked))
        if ranked and self.config.metric not in metrics:
            raise TextnnError(f"the validation rows have one label, so no {self.config.metric}. Hold out more rows.")
        return metrics

    @torch.inference_mode()
    def _logits(self, fields: Encoded) -> Iterator[Array]:
        for rows in fields.blocks(MOST_TOKENS, MOST_ROWS):
            yield self.model(fields.take(rows)).cpu().numpy()


def _mean_weight(targets: Sequence[Targets]) -> float:
    """Dividing by it makes the step's size the same in whatever unit the weights are."""
    total = sum(column.row_weights.sum(dtype=np.float64) for column in targets)
    return float(total / sum(np.count_nonzero(column.row_weights) for column in targets))
