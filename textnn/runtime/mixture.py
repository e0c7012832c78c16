"""A run's language models as one: their probabilities averaged, and text in place of ids."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa

from textnn.models.language import Predictor
from textnn.runtime.context import with_line_ends
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import Run
from textnn.runtime.tokenizer import UNKNOWN_TOKEN, Tokens
from textnn.runtime.vocabulary import UNKNOWN, Vocabulary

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
        self.across_lines = any(getattr(part.model, "across_lines", False) for part in run.config.parts)

    def log_probs(self, texts: Ragged) -> Array:
        return self._averaged(lambda model: model.log_probs(texts))

    def next_log_probs(self, prefixes: Ragged) -> Array:
        return self._averaged(lambda model: model.next_log_probs(prefixes))

    def score_lines(self, lines: pa.Array, running: bool) -> LineScores:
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
        terms = [ask(cast(Predictor, part.model)) + np.log(part.weight) for part in self.parts]
        return terms[0] if len(terms) == 1 else np.logaddexp.reduce(terms)
