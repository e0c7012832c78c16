"""What an unknown word costs beyond being unknown, so that gibberish does not pass for fluent text."""

import math
from collections import Counter

import numpy as np

from textnn.text.ragged import Array
from textnn.text.tokenizer import UNKNOWN_TOKEN, Tokens
from textnn.text.vocabulary import UNKNOWN, Vocabulary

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
