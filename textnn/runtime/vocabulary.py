"""Which tokens a model knows, and their ids."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, repeat

import numpy as np

from .ngrams import word_hashes
from .ragged import Array, Ragged
from .tokenizer import UNKNOWN_TOKEN, Tokens

UNKNOWN, LINE_END = 0, 1
RESERVED = 2
_HASH_MARK = "# "  # no token holds a space after another character


def by_hash(words: Sequence[str]) -> list[str]:
    """What stands in a vocabulary for words that it knows and must not spell."""
    return [f"{_HASH_MARK}{key:016x}" for key in word_hashes(words).tolist()]


def is_spelt(word: str) -> bool:
    return not word.startswith(_HASH_MARK)


class Vocabulary:
    """The reserved ids have no spelling, so no text can pose as a line end. Only `<unk>` is the unknown word."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = [word for word in dict.fromkeys(words) if word != UNKNOWN_TOKEN]
        """In the order of their ids. Some of a classifier's may be `by_hash`."""

    def __len__(self) -> int:
        return RESERVED + len(self.words)

    @cached_property
    def hashes(self) -> Array:
        """Of each word."""
        hashes = word_hashes(self.words)
        for place, word in enumerate(self.words):
            if word.startswith(_HASH_MARK):
                hashes[place] = int(word.removeprefix(_HASH_MARK), 16)
        return hashes

    def ids(self, words: Sequence[str]) -> Array:
        return np.fromiter(map(self._ids.get, word_hashes(words).tolist(), repeat(UNKNOWN)), np.int32, len(words))

    def encode(self, tokens: Tokens) -> Ragged:
        return tokens.texts.renumber(self.ids(tokens.lexicon))

    def spell(self, number: int) -> str:
        return self.words[number - RESERVED] if number >= RESERVED else (UNKNOWN_TOKEN, "\n")[number]

    @cached_property
    def _ids(self) -> dict[int, int]:
        return dict(zip(self.hashes.tolist(), count(RESERVED)))
