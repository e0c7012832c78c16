"""A run's word vectors, and the words nearest to one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .errors import TextnnError
from .inputs import one_string
from .ragged import Array
from .run import Run
from .vocabulary import UNKNOWN

_BLOCK_WORDS = 2048


class WordVectors:
    """Those of the run's first model that has any."""

    def __init__(self, run: Run, name: str = "this model") -> None:
        part = next((part for part in run.parts if "words.weight" in part.arrays and "embedding" in part.model), None)
        if part is None:
            raise TextnnError(
                f"{name} has no word vectors. Use a run of a network that reads words, such as cnn or ngram_lm."
            )
        self._featurizer, self._table, self._most_chars = (
            part.featurizer,
            part.arrays["words.weight"],
            run.max_text_chars,
        )
        self.words = part.featurizer.vocabulary.words
        starts = range(0, max(1, len(self.words)), _BLOCK_WORDS)
        self.table = np.concatenate([self._vectors(self.words[start : start + _BLOCK_WORDS]) for start in starts])
        """(words, width), with their subwords added in."""
        self._lengths = np.linalg.norm(self.table, axis=1)

    def nearest(self, word: str, top_k: int | None) -> list[tuple[str, float]]:
        if not (top_k is None or (isinstance(top_k, int | np.integer) and top_k >= 1)):
            raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or None for all.")
        vocabulary = self._featurizer.vocabulary
        listed = vocabulary.ids([one_string(word, self._most_chars)])[0] != UNKNOWN
        tokens = [word] if listed else self._featurizer.tokenizer.read(word)
        query = self._vectors(tokens).sum(axis=0)
        if not query.any():
            raise TextnnError(f"this model has no vector for {word!r:.60}. Try a word of its training texts.")
        cosines = self.table @ (query / np.linalg.norm(query)) / np.where(self._lengths > 0, self._lengths, 1)
        ranked = np.argsort(-cosines, kind="stable")[: top_k and top_k + len(tokens)].tolist()
        return [(self.words[i], float(cosines[i].clip(-1, 1))) for i in ranked if self.words[i] not in tokens][:top_k]

    def _vectors(self, words: Sequence[str]) -> Array:
        """A word outside the vocabulary has its subwords alone, if the model has those."""
        if self._featurizer.subwords is None or not words:
            ids = self._featurizer.vocabulary.ids(words)
            return self._table[ids].astype(np.float32) * (ids != UNKNOWN)[:, None]
        spelt = self._featurizer.spell(words)
        weights = spelt.weights * (spelt.ids != UNKNOWN)
        return np.add.reduceat(self._table[spelt.ids].astype(np.float32) * weights[:, None], spelt.offsets[:-1])


class SimilarWords:
    """What a classifier and a language model share."""

    _run: Run

    def similar_words(self, word: str, top_k: int | None = 10) -> list[tuple[str, float]]:
        """The words whose vectors are nearest to this one's, each with its cosine; all with `top_k=None`."""
        return self._word_vectors.nearest(word, top_k)

    @cached_property
    def _word_vectors(self) -> WordVectors:
        return WordVectors(self._run)
