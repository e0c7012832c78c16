"""From tokenised texts to the ids and weights that one model reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textnn.config.layers import BagConfig
from textnn.config.models import embedding_of, features_of, reads_words
from textnn.config.schema import Part
from textnn.text.bags import Bag
from textnn.text.ngrams import NgramIndex, NgramKind
from textnn.text.ragged import Array, Ragged, offsets_of
from textnn.text.texts import Texts
from textnn.text.tokenizer import Tokenizer, Tokens
from textnn.text.vocabulary import Vocabulary, frequent_words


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


@dataclass(frozen=True)
class Featurizer:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    bags: tuple[Bag, ...] = ()
    tags: Vocabulary | None = None
    subwords: NgramIndex | None = None

    @staticmethod
    def fit(
        part: Part,
        tokenizer: Tokenizer,
        texts: Texts,
        labels: Ragged,
        extra_words: Sequence[str] = (),
        earlier: "Featurizer | None" = None,
    ) -> "Featurizer":
        """Learn from the training texts and their label ids, keeping all that an `earlier` one knew."""
        known = earlier or Featurizer(tokenizer, Vocabulary([]))
        bags = tuple(
            _fit_bag(config, tokenizer, texts, labels, known.bags[place] if earlier else None)
            for place, config in enumerate(features_of(part.model))
        )
        if not reads_words(part.model):
            return replace(known, bags=bags)
        seen = frequent_words(texts.tokens[tokenizer], part.tokenizer.min_count, part.tokenizer.max_size)
        vocabulary = Vocabulary([*known.vocabulary.words, *seen, *tokenizer.pieces, *extra_words])
        tags = subwords = None
        if texts.tags is not None:
            tags = Vocabulary([*(known.tags.words if known.tags else ()), *frequent_words(texts.tags)])
        if (embedding := embedding_of(part.model)) and embedding.subwords:
            each_once = Tokens(seen, Ragged.of([range(len(seen))]))
            kind = NgramKind(False, embedding.subwords)
            subwords = _union(NgramIndex.fit(kind, each_once, 2, embedding.max_subwords), known.subwords)
        return Featurizer(tokenizer, vocabulary, bags, tags, subwords)

    @property
    def table_rows(self) -> int:
        """The word table holds the vocabulary, then the subwords."""
        return len(self.vocabulary) + (len(self.subwords) if self.subwords else 0)

    def __call__(self, texts: Texts) -> Fields:
        tokens = texts.tokens[self.tokenizer]
        bags = tuple(bag.weigh(texts.ngram_counts(self.tokenizer, bag.index)) for bag in self.bags)
        tags = None
        if self.tags is not None and texts.tags is not None:
            tags = self.tags.encode(texts.tags.head(self.tokenizer.config.max_tokens))
        if self.subwords is None:
            return Fields(self.vocabulary.encode(tokens), bags, tags)
        return Fields(tokens.texts, bags, tags, self.spell(tokens.lexicon))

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


def _fit_bag(config: BagConfig, by: Tokenizer, texts: Texts, labels: Ragged, earlier: Bag | None) -> Bag:
    index = texts.ngram_index(by, NgramKind.of(config), config.min_count, config.max_size)
    index = _union(index, earlier.index if earlier else None)
    return Bag.fit(config, index, texts.ngram_counts(by, index), labels)


def _union(index: NgramIndex, earlier: NgramIndex | None) -> NgramIndex:
    return index if earlier is None else NgramIndex(index.kind, np.union1d(index.keys, earlier.keys))
