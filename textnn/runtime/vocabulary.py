"""Which tokens a model knows, and their ids."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from .ragged import Array, Ragged
from .tokenizer import UNKNOWN_TOKEN, Tokens

UNKNOWN, LINE_END = 0, 1
RESERVED = 2


class Vocabulary:
    """The reserved ids have no spelling, so no text can pose as a line end. Only `<unk>` is the unknown word."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = [word for word in dict.fromkeys(words) if word != UNKNOWN_TOKEN]
        self._ids = {word: number for number, word in enumerate(self.words, RESERVED)}

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    def ids(self, words: Sequence[str]) -> Array:
        return np.fromiter(map(self._ids.get, words, repeat(UNKNOWN)), np.int32, len(words))

    def encode(self, tokens: Tokens) -> Ragged:
        return tokens.texts.renumber(self.ids(tokens.lexicon))

    def spell(self, number: int) -> str:
        return self.words[number - RESERVED] if number >= RESERVED else (UNKNOWN_TOKEN, "\n")[number]
