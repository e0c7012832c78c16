"""Finished parts through torch, for whatever the runtime does not cover."""

from collections.abc import Sequence

import numpy as np

from textnn.models import family_of
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Texts, Tokenized
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart


class Predictors:
    """Some parts of a classifier. They share their tokens and their counts of n-grams."""

    def __init__(self, parts: Sequence[FittedPart], outputs: int, device: str) -> None:
        self._parts = parts
        self._predictors = [family_of(part.type).predictor(part, outputs, device) for part in parts]

    def logits(self, texts: list[str], tags: list[str] | None) -> tuple[Array, int]:
        read = self._read(texts, tags)
        terms = [part.weight * own.logits(read) for part, own in zip(self._parts, self._predictors, strict=True)]
        return sum(terms[1:], terms[0]), read.tokenized.truncated

    def embed(self, texts: list[str], tags: list[str] | None) -> tuple[Array, int]:
        read = self._read(texts, tags)
        return np.hstack([own.embed(read) for own in self._predictors]), read.tokenized.truncated

    def _read(self, texts: list[str], tags: list[str] | None) -> Texts:
        if tags is None and any(part.featurizer.tags is not None for part in self._parts):
            raise TextnnError(
                "this model reads a tag for each word, and these texts have none. "
                "Give a file with a column of tags, or tags= in Python."
            )
        return Texts(texts, Tokenized.of([part.featurizer.tokenizer for part in self._parts], texts, tags))
