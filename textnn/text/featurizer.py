"""From tokenised texts to the ids and weights that one model reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from textnn.text.bags import Bag
from textnn.text.ngrams import NgramIndex
from textnn.text.ragged import Array, Ragged, offsets_of
from textnn.text.texts import Texts
from textnn.text.tokenizer import Tokenizer
from textnn.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Fields:
    """Texts as a model reads them: a whole corpus, or one batch of it."""

    words: Ragged
    bags: tuple[Ragged, ...] = ()
    tags: Ragged | None = None
    spellings: Ragged | None = None
    """With subwords, a word's id is a row of this, which is a weighted bag of the table's rows."""

    def __len__(self) -> int:
        return len(self.words)

    def take(self, rows: Array | slice) -> "Fields":
        tags = None if self.tags is None else self.tags.take(rows)
        return Fields(self.words.take(rows), tuple(bag.take(rows) for bag in self.bags), tags, self.spellings)

    def blocks(self, most_ids: int, most_rows: int) -> Iterator[slice]:
        """Consecutive texts, in blocks of so many words; or of so many n-grams, if there are no words."""
        measure = self.words if len(self.words.ids) else max([self.words, *self.bags], key=lambda bag: len(bag.ids))
        return measure.blocks(most_ids, most_rows)


@dataclass(frozen=True)
class Featurizer:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    bags: tuple[Bag, ...] = ()
    tags: Vocabulary | None = None
    subwords: NgramIndex | None = None

    @property
    def table_rows(self) -> int:
        """The word table holds the vocabulary, then the subwords."""
        return len(self.vocabulary) + (len(self.subwords) if self.subwords else 0)

    def __call__(self, texts: Texts) -> Fields:
        tokens = texts.tokens[self.tokenizer]
        counts = tuple(texts.ngram_counts(self.tokenizer, bag.index) for bag in self.bags)
        tags = None
        if self.tags is not None and texts.tags is not None:
            tags = self.tags.encode(texts.tags.head(self.tokenizer.config.max_tokens))
        if self.subwords is None:
            return self.weigh(Fields(self.vocabulary.encode(tokens), counts, tags))
        return self.weigh(Fields(tokens.texts, counts, tags, self.spell(tokens.lexicon)))

    def weigh(self, counted: Fields) -> Fields:
        """From counts of n-grams to their weights."""
        bags = tuple(bag.weigh(counts) for bag, counts in zip(self.bags, counted.bags, strict=True))
        return Fields(counted.words, bags, counted.tags, counted.spellings)

    def spell(self, words: Sequence[str]) -> Ragged:
        """Each word as its own row, plus its subwords' rows over the root of their number."""
        assert self.subwords is not None
        parts = self.subwords.spell(words)
        offsets = offsets_of(parts.lengths + 1)
        ids = np.empty(offsets[-1], np.int32)
        ids[np.arange(len(parts.ids)) + parts.owners + 1] = parts.ids + len(self.vocabulary)
        weights = (np.maximum(parts.lengths, 1) ** -0.5).repeat(parts.lengths + 1)
        ids[offsets[:-1]] = self.vocabulary.ids(words)
        weights[offsets[:-1]] = 1
        return Ragged(ids, offsets).weighted(weights)
