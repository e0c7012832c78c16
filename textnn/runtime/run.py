"""A trained run in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from textnn.config.schema import Config
from textnn.data.rows import Columns
from textnn.models.counted import CountedModel
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Featurizer
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokenizer

MOST_FINGERPRINTS = 1 << 21


@dataclass(frozen=True)
class FittedPart:
    featurizer: Featurizer
    model: nn.Module
    weight: float
    best_epoch: int | None
    limits: list[float | None]
    """Those that it was trained under."""

    @property
    def parameters(self) -> int:
        if isinstance(self.model, CountedModel):
            return sum(array.size for array in self.model.arrays.values() if array.dtype.kind == "f")
        return sum(parameter.numel() for parameter in self.model.parameters())


@dataclass(frozen=True)
class Run:
    config: Config
    parts: Sequence[FittedPart]
    heads: Sequence[Head]
    """Empty for a language model."""
    columns: Columns
    trained_on: Array
    """The sorted fingerprints of the training texts: the lowest, if there are too many."""
    data_digest: str

    @property
    def tokenizers(self) -> list[Tokenizer]:
        return [part.featurizer.tokenizer for part in self.parts]

    def as_classifier(self, command: str) -> "Run":
        if not self.heads:
            raise TextnnError(f"{command} needs a classifier, and this run is a language model. Use score or sample.")
        return self

    def as_language_model(self, command: str) -> "Run":
        if self.heads:
            raise TextnnError(f"{command} needs a language model, and this run is a classifier. Use predict.")
        return self

    def count_seen(self, fingerprints: Array) -> int:
        """How many of these texts it was trained on. The lowest fingerprints are a fair sample to estimate from."""
        share = float(self.trained_on[-1]) / 2**64 if len(self.trained_on) == MOST_FINGERPRINTS else 1
        nearest = self.trained_on.take(np.searchsorted(self.trained_on, fingerprints), mode="clip")
        return min(len(fingerprints), round(int((nearest == fingerprints).sum()) / share))
