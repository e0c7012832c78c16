"""From tokenised texts to the ids and weights that one model reads."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .inputs import BadInput, Inputs
from .ngrams import NgramIndex, Settings
from .ragged import Array, Ragged, offsets_of
from .roles import Role
from .tokenizer import Tokenizer, TokenizerSettings, Tokens
from .vocabulary import Vocabulary

_WEIGHED = 1 << 16  # n-grams at a time: their arrays stay in the processor's cache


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
        if len(counts.ids) <= _WEIGHED:
            return counts.weighted(self._weights(counts))
        weights = np.empty(len(counts.ids), np.float32)
        for rows in counts.blocks(_WEIGHED):
            weights[counts.offsets[rows.start] : counts.offsets[rows.stop]] = self._weights(counts.take(rows))
        return counts.weighted(weights)

    def _weights(self, counts: Ragged) -> Array:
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
        return weights * scales.repeat(counts.lengths)


_TAGS = Tokenizer(TokenizerSettings(type="whitespace", lowercase=False))


@dataclass(frozen=True)
class Tokenized:
    """Some rows under each tokenizer of a mix. What its parts share, such as an index of n-grams, is read once."""

    inputs: Inputs
    tokens: dict[Tokenizer, Tokens]
    tags: Tokens | None = None
    truncated: int = 0
    """How many texts passed `tokenizer.max_tokens`."""
    _counts: dict[object, Ragged] = field(default_factory=dict)
    _bags: dict[Role, list[Ragged]] = field(default_factory=dict)

    @staticmethod
    def of(tokenizers: Iterable[Tokenizer], inputs: Inputs) -> "Tokenized":
        whole = {tokenizer: tokenizer(inputs["text"]) for tokenizer in dict.fromkeys(tokenizers)}
        read = {tokenizer: tokens.head(tokenizer.config.max_tokens) for tokenizer, tokens in whole.items()}
        cut = max(np.count_nonzero(read[key].texts.lengths < whole[key].texts.lengths) for key in whole)
        if "tags" not in inputs:
            return Tokenized(inputs, read, None, int(cut))
        tagged = _TAGS(inputs["tags"])
        for tokens in whole.values():
            _check_alignment(tokens, tagged)
        return Tokenized(inputs, read, tagged, int(cut))

    def __len__(self) -> int:
        return len(next(iter(self.tokens.values())))

    def ngram_counts(self, by: Tokenizer, index: NgramIndex) -> Ragged:
        if (by, index) not in self._counts:
            self._counts[by, index] = index.counts(self.tokens[by])
        return self._counts[by, index]

    def role_bags(self, role: Role) -> list[Ragged]:
        if role not in self._bags:
            self._bags[role] = role.bags(self.inputs)
        return self._bags[role]


def _check_alignment(words: Tokens, tags: Tokens) -> None:
    for row in np.flatnonzero(words.texts.lengths != tags.texts.lengths).tolist():
        raise BadInput(
            row,
            f"{tags.texts.lengths[row]} tags for {words.texts.lengths[row]} words. Give each word one tag; "
            "tokenizer.type=whitespace keeps words as they are spaced.",
        )


@dataclass(frozen=True)
class Features:
    """Rows as a model reads them: a whole corpus, or one batch of it."""

    words: Ragged
    bags: tuple[Ragged, ...] = ()
    tags: Ragged | None = None
    spellings: Ragged | None = None
    """With subwords, a word's id is a row of this, which is a weighted bag of the table's rows."""
    roles: tuple[Ragged, ...] = ()
    """The bags of a pair and of fields."""

    def __len__(self) -> int:
        return len(self.words)

    def take(self, rows: Array | slice) -> "Features":
        tags = None if self.tags is None else self.tags.take(rows)
        bags, roles = (tuple(bag.take(rows) for bag in bags) for bags in (self.bags, self.roles))
        return Features(self.words.take(rows), bags, tags, self.spellings, roles)

    def blocks(self, most_ids: int, most_rows: int) -> Iterator[slice]:
        """Consecutive texts, in blocks of so many words; or of so many n-grams, if there are no words."""
        bags = [self.words, *self.bags, *self.roles]
        measure = self.words if len(self.words.ids) else max(bags, key=lambda bag: len(bag.ids))
        return measure.blocks(most_ids, most_rows)


@dataclass(frozen=True)
class Featurizer:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    bags: tuple[Bag, ...] = ()
    tags: Vocabulary | None = None
    subwords: NgramIndex | None = None
    roles: tuple[Role, ...] = ()

    @property
    def role_sizes(self) -> list[int]:
        """How many ids each bag of its roles has."""
        return [size for role in self.roles for size in role.sizes]

    @property
    def table_rows(self) -> int:
        """The word table holds the vocabulary, then the subwords."""
        return len(self.vocabulary) + (len(self.subwords) if self.subwords else 0)

    def __call__(self, texts: Tokenized) -> Features:
        tokens = texts.tokens[self.tokenizer]
        counts = tuple(texts.ngram_counts(self.tokenizer, bag.index) for bag in self.bags)
        tags = None
        if self.tags is not None and texts.tags is not None:
            tags = self.tags.encode(texts.tags.head(self.tokenizer.config.max_tokens))
        roles = tuple(bag for role in self.roles for bag in texts.role_bags(role))
        if self.subwords is None:
            return self.weigh(Features(self.vocabulary.encode(tokens), counts, tags, None, roles))
        return self.weigh(Features(tokens.texts, counts, tags, self.spell(tokens.lexicon), roles))

    def without_ngrams(self) -> "Featurizer":
        return replace(self, bags=tuple(bag.cut(0) for bag in self.bags))

    def weigh(self, counted: Features) -> Features:
        """From counts of n-grams to their weights."""
        bags = tuple(bag.weigh(counts) for bag, counts in zip(self.bags, counted.bags, strict=True))
        return replace(counted, bags=bags)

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
