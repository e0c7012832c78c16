"""Texts that are made up for a teacher to label, where real ones are few (after Tang et al. 2019)."""

import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from textnn.corpus.examples import Examples, made_up
from textnn.runtime.inputs import joined
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings

NEIGHBOURS = 20
_MOST_SOURCES, _MOST_WORDS = 50_000, 48
_SHORTEST_CROP, _LONGEST_CROP = 3, 14
_WORDS = Tokenizer(TokenizerSettings(lowercase=False))

Words = list[str]


def transfer_texts(
    rows: Examples, count: int, neighbours_of: Callable[[Sequence[str]], Mapping[str, Words]] | None, seed: int
) -> Examples:
    """From these rows alone, whose other inputs they keep. A word is swapped for one of its neighbours, or if there are
    none for any word of the rows."""
    draw = random.Random(seed)
    sources = dict(rows.inputs_at(np.argsort(rows.keys(), kind="stable")[:_MOST_SOURCES]))
    picks = [draw.randrange(len(sources["text"])) for _ in range(count)]
    inputs = {role: [cells[row] for row in picks] for role, cells in sources.items()}
    roles = [role for role in sources if role.startswith("text.")] or ["text"]
    for role in roles:
        tokens = _WORDS(sources[role])
        words = np.array(tokens.lexicon, object)[tokens.texts.ids]
        texts = [own.tolist() for own in np.split(words, tokens.texts.offsets[1:-1])]
        variants = _Variants(texts, neighbours_of(tokens.lexicon) if neighbours_of else None, draw)
        inputs[role] = [_WORDS.join(variants.of(texts[row], number % 4)) for number, row in enumerate(picks)]
    inputs["text"] = list(map(joined, zip(*(inputs[role] for role in roles), strict=True)))
    return made_up(inputs)


class _Variants:
    def __init__(self, texts: list[Words], neighbours: Mapping[str, Words] | None, draw: random.Random) -> None:
        self._texts, self._neighbours, self._draw = texts, neighbours, draw

    def of(self, text: Words, kind: int) -> Words:
        """The text with words swapped; a crop with many swapped; one with few; or its start and another's end."""
        text, length = self._crop(text, _MOST_WORDS), self._draw.randint(_SHORTEST_CROP, _LONGEST_CROP)
        if kind < 3:
            return self._swapped(self._crop(text, length) if kind else text, (0.35, 0.5, 0.1)[kind])
        other = self._crop(self._draw.choice(self._texts), _MOST_WORDS)
        return text[: self._draw.randint(1, len(text) or 1)] + other[self._draw.randrange(len(other) or 1) :]

    def _crop(self, text: Words, length: int) -> Words:
        start = self._draw.randint(0, max(0, len(text) - length))
        return text[start : start + length]

    def _swapped(self, text: Words, share: float) -> Words:
        return [self._other(word) if self._draw.random() < share else word for word in text]

    def _other(self, word: str) -> str:
        others = self._draw.choice(self._texts) if self._neighbours is None else self._neighbours.get(word)
        return self._draw.choice(others) if others else word
