"""A run's language models as one: their probabilities averaged, and text in place of ids."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from .context import with_line_ends
from .ragged import Array, Ragged
from .run import Run
from .tokenizer import UNKNOWN_TOKEN, Tokens
from .vocabulary import UNKNOWN, Vocabulary

_UNSEEN_CHARACTERS = 2**16


class Spelling:
    """Spells a word a character at a time, and then ends it, with the frequencies of the vocabulary's words."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        counts = Counter("".join(vocabulary.words))
        total = counts.total() + len(vocabulary) + 1
        self.characters = {character: math.log(count / total) for character, count in counts.items()}
        self.end = math.log(len(vocabulary) / total)
        self.unseen = -math.log(total * _UNSEEN_CHARACTERS)

    def log_probs(self, tokens: Tokens) -> Array:
        """For each text, the log-probability of its unknown words' spellings. `<unk>` itself has none."""
        costs = np.zeros(len(tokens.lexicon))
        for place in np.flatnonzero(self.vocabulary.ids(tokens.lexicon) == UNKNOWN):
            if (word := tokens.lexicon[place]) != UNKNOWN_TOKEN:
                costs[place] = self.end + sum(self.characters.get(character, self.unseen) for character in word)
        return tokens.texts.sums(costs[tokens.texts.ids])


class Predictor(Protocol):
    """A language model. It reads rows of ids: each row starts with an empty context, and holds its line ends."""

    def log_probs(self, texts: Ragged) -> Array:
        """The log-probability of each id, given those before it in its row."""

    def next_log_probs(self, prefixes: Ragged) -> Array:
        """(rows, vocabulary): the log-probability of every id that could follow each row."""


@dataclass(frozen=True)
class LineScores:
    """An entry for each line. Its end counts as a token."""

    log_probs: Array
    """Of the tokens, with every unknown word as the one unknown token."""
    spelling: Array
    """The log-probability of how the unknown words are spelt."""
    tokens: Array
    unknown: Array


class Mixture:
    def __init__(self, run: Run) -> None:
        self.parts = run.parts
        self.tokenizer = run.tokenizers[0]
        self.vocabulary = run.parts[0].featurizer.vocabulary
        self.across_lines = any(part.model.get("across_lines") for part in run.parts)
        self.models: list[Predictor] = [run.require_backend(part.type).module(part) for part in run.parts]

    def log_probs(self, texts: Ragged) -> Array:
        return self._averaged(lambda model: model.log_probs(texts))

    def next_log_probs(self, prefixes: Ragged) -> Array:
        return self._averaged(lambda model: model.next_log_probs(prefixes))

    def score_lines(self, lines: list[str], running: bool) -> LineScores:
        """Score each line alone, or all as running text."""
        tokens = self.tokenizer(lines)
        ids = with_line_ends(self.vocabulary.encode(tokens))
        log_probs = self.log_probs(Ragged(ids.ids, ids.offsets[[0, -1]]) if running else ids)
        unknown = ids.sums((ids.ids == UNKNOWN).astype(np.int64))
        return LineScores(ids.sums(log_probs), self._spelling.log_probs(tokens), ids.lengths, unknown)

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.vocabulary)

    def _averaged(self, ask: Callable[[Predictor], Array]) -> Array:
        terms = [ask(model) + np.log(part.weight) for model, part in zip(self.models, self.parts, strict=True)]
        return terms[0] if len(terms) == 1 else np.logaddexp.reduce(terms)
