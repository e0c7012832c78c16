"""Tokenised texts, shared by the parts of a run so that nothing is tokenised or counted twice."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from textnn.config.tokenizer import TokenizerConfig
from textnn.errors import TextnnError
from textnn.text.ngrams import NgramIndex
from textnn.text.ragged import Array, Ragged
from textnn.text.tokenizer import Tokenizer, Tokens

_MOST_BYTES = 48 << 20
_TAGS = Tokenizer(TokenizerConfig(type="whitespace", lowercase=False))


@dataclass(frozen=True)
class Texts:
    tokens: dict[Tokenizer, Tokens]
    tags: Tokens | None = None
    truncated: int = 0
    """How many texts passed `tokenizer.max_tokens`."""
    _counts: dict[object, Ragged] = field(default_factory=dict)

    @staticmethod
    def tokenize(tokenizers: Iterable[Tokenizer], text: pa.Array, tags: pa.Array | None = None) -> "Texts":
        whole = {tokenizer: _in_chunks(tokenizer, text) for tokenizer in dict.fromkeys(tokenizers)}
        tokens = {tokenizer: found.head(tokenizer.config.max_tokens) for tokenizer, found in whole.items()}
        cut = max(np.count_nonzero(tokens[key].texts.lengths < whole[key].texts.lengths) for key in whole)
        tagged = None if tags is None else _in_chunks(_TAGS, tags)
        if tagged is not None:
            for found in whole.values():
                _check_alignment(found, tagged)
        return Texts(tokens, tagged, int(cut))

    def __len__(self) -> int:
        return len(next(iter(self.tokens.values())))

    def ngram_counts(self, by: Tokenizer, index: NgramIndex) -> Ragged:
        if (by, index) not in self._counts:
            self._counts[by, index] = index.counts(self.tokens[by])
        return self._counts[by, index]


class MisalignedTags(TextnnError):
    def __init__(self, row: int, words: int, tags: int) -> None:
        self.row = row
        self.problem = (
            f"{tags} tags for {words} words. Give each word one tag; "
            "tokenizer.type=whitespace keeps words as they are spaced."
        )
        super().__init__(f"text {row + 1}: {self.problem}")


def _in_chunks(tokenizer: Tokenizer, strings: pa.Array | pa.ChunkedArray) -> Tokens:
    """The more text a tokenizer is given at once, the fewer times it meets each word."""
    if isinstance(strings, pa.Array):
        return tokenizer(strings)
    if tokenizer.config.type != "character" and strings.nbytes < _MOST_BYTES:
        return tokenizer(strings.combine_chunks())
    return Tokens.join([tokenizer(chunk) for chunk in strings.chunks])


def _check_alignment(words: Tokens, tags: Tokens) -> None:
    wrong: Array = np.flatnonzero(words.texts.lengths != tags.texts.lengths)
    if len(wrong):
        raise MisalignedTags(int(wrong[0]), words.texts.lengths[wrong[0]], tags.texts.lengths[wrong[0]])
