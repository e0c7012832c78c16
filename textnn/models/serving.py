"""Finished parts through their torch modules, for whatever the runtime does not cover."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from textnn.config.models import ModelConfig
from textnn.models.build import build
from textnn.models.ops.devices import choose_device, predicting
from textnn.models.table import tables_of
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Fields, Tokenized
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart

MOST_TOKENS, MOST_ROWS = 16_384, 512
"""The size of a batch outside training."""


def arrays_of(model: nn.Module, halved: bool = False) -> dict[str, Array]:
    """Its weights as a run holds them. With `halved`, the tables are in float16."""
    tables = tables_of(model) if halved else {}
    return {name: (w.half() if name in tables else w).cpu().numpy() for name, w in model.state_dict().items()}


def config_of(part: FittedPart) -> ModelConfig:
    return _configs().validate_python(part.model)


@cache
def _configs() -> TypeAdapter[ModelConfig]:
    return TypeAdapter(ModelConfig)


def module_of(part: FittedPart, outputs: int, device: str = "cpu") -> nn.Module:
    weights = {name: torch.tensor(array) for name, array in part.arrays.items()}
    try:
        with torch.device("meta"):  # draws no random numbers, and takes no memory on a manifest's word alone
            model = build(config_of(part), part.featurizer, outputs)
        model.load_state_dict({k: w.float() if w.is_floating_point() else w for k, w in weights.items()}, assign=True)
    except RuntimeError as error:  # the weights don't fit the model
        raise ValueError(error) from None
    return model.to(choose_device(device)).eval().requires_grad_(False)


class Modules:
    """Some parts of a classifier. They share their tokens and their counts of n-grams."""

    def __init__(self, parts: Sequence[FittedPart], outputs: int, device: str) -> None:
        self.parts = parts
        self.models = [module_of(part, outputs, device) for part in parts]

    def logits(self, texts: list[str], tags: list[str] | None) -> tuple[Array, int]:
        def summed(batch: list[Fields]) -> Tensor:
            terms = [p.weight * m(fields).cpu() for p, m, fields in zip(self.parts, self.models, batch, strict=True)]
            return sum(terms[1:], terms[0])

        return self._by_batch(summed, texts, tags)

    def embed(self, texts: list[str], tags: list[str] | None) -> tuple[Array, int]:
        def joined(batch: list[Fields]) -> Tensor:
            return torch.hstack([m.embed(fields).cpu() for m, fields in zip(self.models, batch, strict=True)])  # type: ignore[operator]

        return self._by_batch(joined, texts, tags)

    def _by_batch(
        self, answer: Callable[[list[Fields]], Tensor], texts: list[str], tags: list[str] | None
    ) -> tuple[Array, int]:
        if tags is None and any(part.featurizer.tags is not None for part in self.parts):
            raise TextnnError(
                "this model reads a tag for each word, and these texts have none. "
                "Give a file with a column of tags, or tags= in Python."
            )
        tokens = Tokenized.of([part.featurizer.tokenizer for part in self.parts], texts, tags)
        fields = [part.featurizer(tokens) for part in self.parts]
        batches = fields[0].words.blocks(MOST_TOKENS, MOST_ROWS)
        with predicting():
            blocks = [answer([whole.take(rows) for whole in fields]).numpy() for rows in batches]
        return np.concatenate(blocks), tokens.truncated
