"""Finished parts through torch, for whatever the runtime does not cover."""

from collections.abc import Sequence

import numpy as np

from textnn.models import family_of
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Tokenized
from textnn.runtime.inputs import Inputs
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart


class Predictors:
    """Some parts of a classifier. They share their tokens and their counts of n-grams."""

    def __init__(self, parts: Sequence[FittedPart], outputs: int, device: str) -> None:
        self._parts = parts
        self._predictors = [family_of(part.type).predictor(part, outputs, device) for part in parts]

    @staticmethod
    def with_encoders(parts: Sequence[FittedPart], outputs: int, device: str) -> "Predictors":
        if encoders := [part for part in parts if family_of(part.type).has_encoder]:
            return Predictors(encoders, outputs, device)
        raise TextnnError(f"a {parts[0].type} model has no encoder. Train a dan or a cnn for vectors.")

    def logits(self, inputs: Inputs) -> tuple[Array, int]:
        read = self._read(inputs)
        terms = [part.weight * own.logits(read) for part, own in zip(self._parts, self._predictors, strict=True)]
        return sum(terms[1:], terms[0]), read.truncated

    def embed(self, inputs: Inputs) -> tuple[Array, int]:
        read = self._read(inputs)
        return np.hstack([own.embed(read) for own in self._predictors]), read.truncated

    def _read(self, inputs: Inputs) -> Tokenized:
        if "tags" not in inputs and any(part.featurizer.tags is not None for part in self._parts):
            raise TextnnError(
                "this model reads a tag for each word, and these texts have none. "
                "Give a file with a column of tags, or tags= in Python."
            )
        return Tokenized.of([part.featurizer.tokenizer for part in self._parts], inputs)
