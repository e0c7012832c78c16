from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.training import TrainConfig
from textnn.corpus.encoded import Encoded
from textnn.corpus.heads import Head, usual_metric
from textnn.models.table import Table, Tape
from textnn.tasks.losses import multi_label_loss, single_label_loss
from textnn.tasks.scores import mean_metrics, tally
from textnn.text.featurizer import Fields
from textnn.text.ragged import Array
from textnn.text.tokenizer import Tokens

MOST_TOKENS, MOST_ROWS = 16_384, 512
"""The size of a batch outside training."""


@dataclass(frozen=True)
class Labelled:
    fields: Encoded
    targets: Sequence[Tokens]
    """For each head, the rows' label ids."""


class Classification:
    def __init__(
        self, model: nn.Module, config: TrainConfig, heads: Sequence[Head], train: Labelled, valid: Labelled | None
    ) -> None:
        self.model = model
        self.config = config
        self.heads = heads
        self.train = train
        self.valid = valid
        self.examples = len(train.fields)
        self.batch_size = config.batch_size
        self.metric = usual_metric(heads)
        self.whole_tables: list[Table] = []
        self.weights = [_class_weights(config, column) for column in train.targets]

    def loss(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        logits = self.model(self.train.fields.take(examples), tape)
        by_head = logits.split([len(head.labels) for head in self.heads], dim=1) if self.heads[1:] else [logits]
        losses = []
        for head, scores, column, weights in zip(self.heads, by_head, self.train.targets, self.weights, strict=True):
            head_loss = multi_label_loss if head.multi_label else single_label_loss
            losses.append(head_loss(scores, column.texts.take(examples), self.config, weights))
        return sum(losses[1:], losses[0]) / len(examples), len(examples)

    def validate(self) -> dict[str, float] | None:
        if self.valid is None:
            return None
        return mean_metrics(tally(self._logits(self.valid.fields), self.valid.targets, self.heads))

    def _logits(self, fields: Encoded) -> Iterator[Array]:
        for rows in fields.blocks(MOST_TOKENS, MOST_ROWS):
            yield logits_of(self.model, fields.take(rows))


@torch.inference_mode()
def logits_of(model: nn.Module, batch: Fields) -> Array:
    return model(batch).cpu().numpy()


def _class_weights(config: TrainConfig, column: Tokens) -> Array:
    if config.class_weights == "balanced":
        counts = column.counts()
        return counts.sum() / ((counts > 0).sum() * counts.clip(min=1))
    return np.array([(config.class_weights or {}).get(label, 1.0) for label in column.lexicon])
