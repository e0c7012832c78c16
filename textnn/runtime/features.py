"""From tokenised texts to the ids and weights that one model reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .errors import TextnnError
from .ngrams import NgramIndex, Settings
from .ragged import Array, Ragged, offsets_of
from .tokenizer import Tokenizer, TokenizerSettings, Tokens
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class Bag:
    index: NgramIndex
    weighting: str
    scale: float
    importance: Array | None
    """With `tfidf`, each n-gram's own factor."""

    @staticmethod
    def of(config: Settings, index: NgramIndex, importance: Array | None) -> "Bag":
        settings = dict(config)
        return Bag(index, settings["weighting"], settings["scale"], importance)

    def cut(self, count: int | None) -> "Bag":
        """With at most so many n-grams."""
        importance = None if self.importance is None else self.importance[:count]
        return replace(self, index=self.index.cut(count), importance=importance)

    def weigh(self, counts: Ragged) -> Ragged:
        assert counts.weights is not None
        weights = counts.weights
        scales = np.full(len(counts), self.scale, np.float32)
        if self.importance is not None:
            weights = np.log(weights)
            weights += 1
            weights *= self.importance.take(counts.ids)
            scales /= np.maximum(np.sqrt(counts.sums(weights * weights)), 1e-12)
        elif self.weighting == "mean":
            scales /= np.maximum(counts.sums(weights), 1)
        return counts.weighted(weights * scales.repeat(counts.lengths))


_TAGS = Tokenizer(TokenizerSettings(type="whitespace", lowercase=False))


@dataclass(frozen=True)
class Tokenized:
    """Some texts under each tokenizer of a mix. Parts that share an index of n-grams count them once."""

    tokens: dict[Tokenizer, Tokens]
    tags: Tokens | None = None
    truncated: int = 0
    """How many texts passed `tokenizer.max_tokens`."""
    _counts: dict[object, Ragged] = field(default_factory=dict)

    @staticmethod
    def of(tokenizers: Iterable[Tokenizer], text: Sequence[str], tags: Sequence[str] | None = None) -> "Tokenized":
        whole = {tokenizer: tokenizer(text) for tokenizer in dict.fromkeys(tokenizers)}
        read = {tokenizer: tokens.head(tokenizer.config.max_tokens) for tokenizer, tokens in whole.items()}
        cut = max(np.count_nonzero(read[key].texts.lengths < whole[key].texts.lengths) for key in whole)
        if tags is None:
            return Tokenized(read, None, int(cut))
        tagged = _TAGS(tags)
        for tokens in whole.values():
            _check_alignment(tokens, tagged)
        return Tokenized(read, tagged, int(cut))

    def __len__(self) -> int:
        return len(next(iter(self.tokens.values())))

    def ngram_counts(self, by: Tokenizer, index: NgramIndex) -> Ragged:
        if (by, index) not in self._counts:
            self._counts[by, index] = index.counts(self.tokens[by])
        return self._counts[by, index]


@dataclass(frozen=True)
class Texts:
    """Some texts as they were typed, and as tokens."""

    strings: list[str]
    tokenized: Tokenized


class MisalignedTags(TextnnError):
    def __init__(self, row: int, words: int, tags: int) -> None:
        self.row, self.counts = row, (words, tags)
        self.problem = (
            f"{tags} tags for {words} words. Give each word one tag; "
            "tokenizer.type=whitespace keeps words as they are spaced."
        )
        super().__init__(f"text {row + 1}: {self.problem}")


def _check_alignment(words: Tokens, tags: Tokens) -> None:
    wrong: Array = np.flatnonzero(words.texts.lengths != tags.texts.lengths)
    if len(wrong):
        raise MisalignedTags(int(wrong[0]), words.texts.lengths[wrong[0]], tags.texts.lengths[wrong[0]])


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

    def __call__(self, texts: Tokenized) -> Fields:
        tokens = texts.tokens[self.tokenizer]
        counts = tuple(texts.ngram_counts(self.tokenizer, bag.index) for bag in self.bags)
        tags = None
        if self.tags is not None and texts.tags is not None:
            tags = self.tags.encode(texts.tags.head(self.tokenizer.config.max_tokens))
        if self.subwords is None:
            return self.weigh(Fields(self.vocabulary.encode(tokens), counts, tags))
        return self.weigh(Fields(tokens.texts, counts, tags, self.spell(tokens.lexicon)))

    def without_ngrams(self) -> "Featurizer":
        return replace(self, bags=tuple(bag.cut(0) for bag in self.bags))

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
