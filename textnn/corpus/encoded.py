"""Examples as tokens, and as the ids that a model trains on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from textnn.config.models import ModelConfig, reads_words
from textnn.corpus.cache import Cache, as_row, from_row
from textnn.corpus.counting import frequent_ngrams, frequent_words
from textnn.corpus.examples import Examples
from textnn.runtime import progress
from textnn.runtime.context import with_line_ends
from textnn.runtime.features import Features, Featurizer, Tokenized
from textnn.runtime.ngrams import NgramIndex, NgramKind
from textnn.runtime.ragged import Array, Ragged, offsets_of
from textnn.runtime.roles import Role
from textnn.runtime.tokenizer import Tokenizer, Tokens
from textnn.runtime.vocabulary import Vocabulary

_ROWS_FOR_A_ROLE = 8192  # at a time

T = TypeVar("T")
Layer = Tokenizer | Literal["tags"]
"""Which tokens of the rows: a tokenizer's, or their tags."""


@dataclass(frozen=True)
class CachedFeatures:
    """The cache holds counts of n-grams, which serve any weighting, so each batch is weighed as it is taken."""

    counted: Features
    features: Featurizer

    def __len__(self) -> int:
        return len(self.counted)

    def take(self, rows: Array | slice) -> Features:
        return self.features.weigh(self.counted.take(rows))

    def blocks(self, most_ids: int, most_rows: int) -> Iterator[slice]:
        return self.counted.blocks(most_ids, most_rows)


Encoded = Features | CachedFeatures


@dataclass(frozen=True)
class RunningText:
    """Texts for a language model."""

    ids: Ragged
    """All the lines, with their ends, as one row."""
    counts: Array
    """How often each id occurs."""


class Corpus:
    """Tokenised rows. What is made from them serves every part, and if they are cached, every later run."""

    def __init__(self, rows: Examples, tokenizers: Sequence[Tokenizer]) -> None:
        self.rows = rows
        self._tokenizers = list(dict.fromkeys(tokenizers))
        self._cache = rows.cache.at("tokens", *self._tokenizers)
        self._pieces = self._cache.table(self._tokenize)
        self._remembered: dict[object, Any] = {}
        self._whole_indexes: dict[object, NgramIndex] = {}
        """Those that no limit cut. Parts with other limits share them, and so their counts."""
        self.truncated, self.size = np.sum(self._pieces["sizes"].to_pylist(), axis=0).tolist()
        """How many texts `max_tokens` cut short, and how many tokens the tokenizer that gives most has given."""

    def is_of(self, rows: Examples, tokenizers: Sequence[Tokenizer]) -> bool:
        return self._tokenizers == list(dict.fromkeys(tokenizers)) and self.rows.table.equals(rows.table)

    def cache(self, *description: object) -> Cache:
        return self._cache.at(*description)

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """What several parts need is made once, and held for as long as the corpus is."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def tokens(self, by: Layer, task: str) -> Iterator[Tokens]:
        """Consecutive rows, each piece over a lexicon of its own."""
        columns = self._pieces.select(self._columns(by))
        with progress.bar(task, "rows", len(self.rows)) as bar:
            for row in range(len(columns)):
                lexicon, ids, offsets = from_row(columns, row)
                yield Tokens(lexicon, Ragged(ids, offsets))
                bar.update(len(offsets) - 1)

    def alphabet(self) -> str:
        """The characters outside ASCII that the rows hold."""

        def make() -> str:
            pieces = self.tokens(self._tokenizers[0], "Counting characters")
            characters = set[str]().union(*("".join(filterfalse(str.isascii, piece.lexicon)) for piece in pieces))
            return "".join(sorted(filterfalse(str.isascii, characters)))

        return self.cache("alphabet").value(make)

    def frequent_words(self, by: Layer, min_count: int = 1, max_size: int | None = None) -> dict[str, int]:
        cache = self.cache("words", by, min_count, max_size)
        return cache.value(
            lambda: frequent_words(lambda: self.tokens(by, "Counting words"), min_count, max_size, cache.folder)
        )

    def words_of_one_text(self, by: Layer, words: Sequence[str]) -> set[str]:
        """Those of the words that no two texts have, and that may therefore be private. Copies count as one text."""

        def make() -> Array:
            keys, is_real, start = self.rows.keys(), ~self.rows.marked("made_up"), 0
            lowest, highest = np.full(len(vocabulary), 2**64 - 1, np.uint64), np.zeros(len(vocabulary), np.uint64)
            for tokens in self.tokens(by, "Counting texts"):
                rows = start + tokens.texts.owners
                ids, texts = vocabulary.encode(tokens).ids[is_real[rows]], keys[rows[is_real[rows]]]
                np.minimum.at(lowest, ids, texts)
                np.maximum.at(highest, ids, texts)
                start += len(tokens)
            return np.flatnonzero(lowest >= highest)

        vocabulary = Vocabulary(words)
        return set(map(vocabulary.spell, self.cache("words of one text", by, words).array(make).tolist())) & set(words)

    def ngram_index(self, by: Tokenizer, kind: NgramKind, min_count: int, max_size: int | None) -> NgramIndex:
        def make() -> Array:
            return frequent_ngrams(kind, self.tokens(by, "Counting n-grams"), min_count, max_size, cache.folder).keys

        whole = self._whole_indexes.get((by, kind, min_count))
        if whole is not None and (max_size is None or len(whole) <= max_size):
            return whole
        key = (by, kind, min_count, max_size)
        cache = self.cache("index", *key)
        index = self.remembered(key, lambda: NgramIndex(kind, cache.array(make)))
        if max_size is None or len(index) < max_size:
            self._whole_indexes[by, kind, min_count] = index
        return index

    def ngram_counts(self, by: Tokenizer, index: NgramIndex) -> Ragged:
        def make() -> Ragged:
            cache = self.cache("counts", by, index.kind, index.keys)
            return cache.ragged(lambda: map(index.counts, self.tokens(by, "Encoding n-grams")))

        return self.remembered((by, index), make)

    def role_bags(self, role: Role) -> list[Ragged]:
        def pieces() -> Iterator[list[Array]]:
            for piece in self.rows.pieces("Encoding"):
                for first in range(0, len(piece), _ROWS_FOR_A_ROLE):
                    with Examples(piece.table.slice(first, _ROWS_FOR_A_ROLE)).inputs() as inputs:
                        bags = role.bags(inputs)
                    yield [np.asarray(array) for bag in bags for array in (bag.ids, bag.lengths, bag.weights)]

        def make() -> list[Ragged]:
            description = role.saved(lambda array: xxh3_64_hexdigest(array.tobytes()))
            arrays = self.cache("role", description).arrays(pieces)
            triples = zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True)
            return [Ragged(ids, offsets_of(lengths), weights) for ids, lengths, weights in triples]

        return self.remembered(role, make)

    def encoded(self, model: ModelConfig, features: Featurizer) -> Encoded:
        by, spellings = features.tokenizer, None
        if features.subwords is not None:
            words, spellings = self._spelt(features)
        elif reads_words(model):
            words = self._ids(by, features.vocabulary)
        else:
            words = Ragged.empty(len(self.rows))
        tags = None
        if features.tags is not None and self.rows.has_tags:
            tags = self._ids("tags", features.tags, by.config.max_tokens)
        counts = tuple(self.ngram_counts(by, bag.index) for bag in features.bags)
        roles = tuple(bag for role in features.roles for bag in self.role_bags(role))
        counted = Features(words, counts, tags, spellings, roles)
        return CachedFeatures(counted, features) if self.rows.is_cached else features.weigh(counted)

    def running_text(self, features: Featurizer) -> RunningText:
        by, vocabulary = features.tokenizer, features.vocabulary

        def lines() -> Iterator[list[Array]]:
            for tokens in self.tokens(by, "Encoding"):
                yield [with_line_ends(vocabulary.encode(tokens)).ids]

        def make() -> RunningText:
            cache = self.cache("running text", by, vocabulary.words)
            (ids,) = cache.arrays(lines)
            text = Ragged(ids, np.array([0, len(ids)]))
            counts = cache.at("counts").array(lambda: text.counts(len(vocabulary)))
            return RunningText(text, counts)

        return self.remembered((by, vocabulary), make)

    def _tokenize(self) -> Iterator[pa.Table]:
        """A row for each piece."""
        for piece in self.rows.pieces("Tokenising"):
            with piece.inputs() as inputs:
                texts = Tokenized.of(self._tokenizers, inputs)
            most = max(len(each.texts.ids) for each in texts.tokens.values())
            cells: dict[str, Array | list[str]] = {"sizes": np.array([texts.truncated, most])}
            layers: list[tuple[Layer, Tokens | None]] = [*texts.tokens.items(), ("tags", texts.tags)]
            for by, tokens in layers:
                if tokens is not None:
                    arrays = tokens.lexicon, tokens.texts.ids, tokens.texts.offsets
                    cells.update(zip(self._columns(by), arrays, strict=True))
            yield as_row(cells)

    def _columns(self, by: Layer) -> list[str]:
        name = by if by == "tags" else self._tokenizers.index(by)
        return [f"{name}.lexicon", f"{name}.ids", f"{name}.offsets"]

    def _ids(self, by: Layer, vocabulary: Vocabulary, most: int | None = None) -> Ragged:
        cache = self.cache("ids", by, vocabulary.words, most)
        return cache.ragged(lambda: (vocabulary.encode(tokens.head(most)) for tokens in self.tokens(by, "Encoding")))

    def _spelt(self, features: Featurizer) -> tuple[Ragged, Ragged]:
        """The pieces' lexicons as spellings, end to end, and the texts as places among those."""
        assert features.subwords is not None
        by = features.tokenizer

        def places() -> Iterator[Ragged]:
            first = 0
            for tokens in self.tokens(by, "Encoding"):
                yield Ragged(tokens.texts.ids + first, tokens.texts.offsets)
                first += len(tokens.lexicon)

        spelt = self.cache("spellings", by, features.vocabulary.words, features.subwords.kind, features.subwords.keys)
        spellings = spelt.ragged(lambda: (features.spell(tokens.lexicon) for tokens in self.tokens(by, "Spelling")))
        return self.cache("places", by).ragged(places), spellings
