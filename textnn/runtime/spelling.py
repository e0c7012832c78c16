"""What an unknown word pays for its letters."""

import math
from collections import Counter
from itertools import repeat

import numpy as np

from .ragged import Array
from .tokenizer import UNKNOWN_TOKEN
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

    def log_prob(self, word: str) -> float:
        """`<unk>` itself has no spelling."""
        return 0 if word == UNKNOWN_TOKEN else sum(map(self.characters.get, word, repeat(self.unseen)), self.end)

    def of_unknown(self, words: list[str]) -> Array:
        """0 for those that the vocabulary has."""
        log_probs = np.zeros(len(words))
        for place in np.flatnonzero(self.vocabulary.ids(words) == UNKNOWN).tolist():
            log_probs[place] = self.log_prob(words[place])
        return log_probs
