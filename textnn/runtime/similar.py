"""A run's word vectors, and the words nearest to one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from . import fasttext
from .errors import TextnnError
from .inputs import one_string
from .ragged import Array, Ragged
from .run import FittedPart, Run
from .tokenizer import Tokens
from .vocabulary import UNKNOWN, is_spelt

_BLOCK_WORDS = 2048


class _NetworkTable:
    def __init__(self, part: FittedPart) -> None:
        self._featurizer, self._table = part.featurizer, part.arrays["words.weight"]
        self.words, self.width = list(filter(is_spelt, part.featurizer.vocabulary.words)), self._table.shape[1]

    def terms(self, words: Sequence[str]) -> tuple[Ragged, Array]:
        """The rows that add up to each word's vector, and their numbers. An unknown word has only its subwords'."""
        if self._featurizer.subwords:
            rows = self._featurizer.spell(words)
        else:
            rows = Ragged(self._featurizer.vocabulary.ids(words), np.arange(len(words) + 1))
        rows = rows.keep(rows.ids != UNKNOWN)
        return rows, self._table[rows.ids].astype(np.float32)


class _FastTextTable:
    def __init__(self, part: FittedPart, run: Run) -> None:
        self._model = model = fasttext.FastText(part, run)
        self._dictionary = replace(model.dictionary, kind=replace(model.dictionary.kind, word_ngrams=1))
        words = (word.decode(errors="replace") for word in fasttext.unpacked(model.dictionary.keys))
        self.words, self.width = [word for word in words if word != fasttext.END], len(model.output)

    def terms(self, words: Sequence[str]) -> tuple[Ragged, Array]:
        rows = self._dictionary.counts(Tokens(list(words), Ragged.of([[place] for place in range(len(words))])))
        rows = rows.keep(~np.isin(rows.ids, self._dictionary.rows("")))  # without the text's end
        counts = np.asarray(rows.weights)
        return rows.weighted(counts / rows.sums(counts)[rows.owners]), self._model.vectors(rows.ids)


class WordVectors:
    """Those of the run's first model that has any, with their subwords added in."""

    def __init__(self, run: Run, name: str = "this model") -> None:
        for part in run.parts:
            if part.type == "fasttext" or ("words.weight" in part.arrays and "embedding" in part.model):
                break
        else:
            raise TextnnError(
                f"{name} has no word vectors. Use a run of a network that reads words, such as cnn or ngram_lm."
            )
        self._source = _FastTextTable(part, run) if part.type == "fasttext" else _NetworkTable(part)
        self._tokenizer, self.words = part.featurizer.tokenizer, self._source.words
        self.unspelt = sum(not is_spelt(word) for word in part.featurizer.vocabulary.words)
        """How many more words the model knows only by their hashes."""
        self.table = self._vectors(self.words)
        self._lengths = np.linalg.norm(self.table, axis=1)

    def nearest(self, word: str, top_k: int | None) -> list[tuple[str, float]]:
        """Several tokens, such as a word's pieces, count as their sum."""
        tokens = [word] if word in self.words else self._tokenizer.read(word)
        query = self._vectors(tokens).sum(axis=0)
        if not query.any():
            raise TextnnError(f"this model has no vector for {word!r:.60}. Try a word of its training texts.")
        cosines = self.table @ (query / np.linalg.norm(query)) / np.where(self._lengths > 0, self._lengths, 1)
        ranked = np.argsort(-cosines, kind="stable")[: top_k and top_k + len(tokens)].tolist()
        return [(self.words[i], min(1.0, float(cosines[i]))) for i in ranked if self.words[i] not in tokens][:top_k]

    def _vectors(self, words: Sequence[str]) -> Array:
        vectors = np.zeros((len(words), self._source.width), np.float32)
        for start in range(0, len(words), _BLOCK_WORDS):
            rows, numbers = self._source.terms(words[start : start + _BLOCK_WORDS])
            if len(filled := np.flatnonzero(rows.lengths)):
                weighted = numbers if rows.weights is None else numbers * rows.weights[:, None]
                vectors[start + filled] = np.add.reduceat(weighted, rows.offsets[filled])
        return vectors


class SimilarWords:
    """What a classifier and a language model share."""

    _run: Run

    def similar_words(self, word: str, top_k: int | None = 10) -> list[tuple[str, float]]:
        """The words whose vectors are nearest to this one's, each with its cosine; all with `top_k=None`."""
        if not (top_k is None or (isinstance(top_k, int | np.integer) and top_k >= 1)):
            raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or None for all.")
        return self._word_vectors.nearest(one_string(word, self._run.max_text_chars), top_k)

    @cached_property
    def _word_vectors(self) -> WordVectors:
        return WordVectors(self._run)
