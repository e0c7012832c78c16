"""What the two texts of a pair share, and where they differ."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..inputs import Inputs, text_role
from ..ngrams import NgramKind, character_symbols, word_hashes
from ..ragged import Array, Ragged
from ..tokenizer import Tokenizer, TokenizerSettings
from . import Role, as_bags, places_in, ramps

VIEWS = ("words", "bigrams", "characters", "numbers", "codes")
"""The ways in which a text is taken as a set."""
RAMP_WEIGHT = 0.15
_MARKS, _WORD_DROPOUT = 4, 0.5
_WORDS = Tokenizer(TokenizerSettings(normalize=True))
_CHUNKS = Tokenizer(TokenizerSettings("whitespace", normalize=True))
_DIGIT, _PUNCTUATION = re.compile(r"\d"), re.compile(r"[\W_]+")
_SHORTEST_CODE = 3


@dataclass(frozen=True)
class Sets:
    """Under one view, the distinct items of the first texts and then of the second texts, in order."""

    hashes: Array
    texts: Ragged
    """As places among the hashes."""

    def sides(self) -> tuple[Ragged, Ragged, Array, Array]:
        """The first texts and the second, and for each a mask of the items that the other has too."""
        pairs = len(self.texts) // 2
        first, second = self.texts.take(slice(0, pairs)), self.texts.take(slice(pairs, 2 * pairs))
        packed = [side.owners << 32 | side.ids for side in (first, second)]
        both = np.concatenate(packed)
        order = both.argsort(kind="stable")  # which only has to merge two runs
        (twice,) = (np.diff(both[order]) == 0).nonzero()
        is_shared = np.zeros(len(both), bool)
        is_shared[order[twice]] = is_shared[order[twice + 1]] = True
        return first, second, is_shared[: len(first.ids)], is_shared[len(first.ids) :]


def sets_of(inputs: Inputs) -> list[Sets]:
    """For each of the `VIEWS`. A code is a word with a digit, without its punctuation: KX-TG1033 matches kxtg1033."""
    texts = inputs[text_role(0)] + inputs[text_role(1)]
    words, chunks = _WORDS(texts), _CHUNKS(texts)
    hashes = word_hashes(words.lexicon)
    has_digit = np.fromiter(map(bool, map(_DIGIT.search, words.lexicon)), bool, len(hashes))
    codes = [_PUNCTUATION.sub("", chunk) if _DIGIT.search(chunk) else "" for chunk in chunks.lexicon]
    codes = [code if len(code) >= _SHORTEST_CODE else "" for code in codes]
    bigrams = _numbered(NgramKind(True, (2,)).hashes(words.texts.renumber(hashes)))
    characters = _numbered(NgramKind(False, (3, 4)).hashes(character_symbols(words.lexicon)))
    code_pieces = _numbered(NgramKind(False, (4, 5)).hashes(character_symbols(codes)))
    views = [
        (hashes, words.texts),
        (bigrams.hashes, bigrams.texts),
        (characters.hashes, words.texts.expand(characters.texts)),
        (hashes, words.texts.keep(has_digit[words.texts.ids])),
        (code_pieces.hashes, chunks.texts.expand(code_pieces.texts)),
    ]
    return [Sets(items, rows.tallied()) for items, rows in views]


def _numbered(ngrams: Ragged) -> Sets:
    ngrams = ngrams.keep(ngrams.ids != 0)  # the windows that run past the end
    hashes, places = np.unique(ngrams.ids, return_inverse=True)
    return Sets(hashes, Ragged(places.astype(np.int32), ngrams.offsets))


@dataclass(frozen=True, eq=False)
class PairOverlap(Role):
    """A bag of marked words, and for each view the ramps of its `measures`. They work on unknown words too."""

    keys: Array
    """The sorted hashes of the items that training met often, one view after another."""
    rarities: Array
    """Their inverse document frequencies."""
    counts: list[int]
    """How many of the keys each view has."""
    rarest: float
    """The rarity of any other item."""
    knots: Array
    """(views, measures, knots)."""

    kind = "pair"

    @property
    def sizes(self) -> list[int]:
        views, measures, knots = self.knots.shape
        return [_MARKS * self.counts[0], *[measures * (knots - 1)] * views]

    @property
    def dropouts(self) -> list[float]:
        return [_WORD_DROPOUT, *[0.0] * len(VIEWS)]

    @property
    def entries(self) -> int:
        return max(self.counts)

    def cut(self, entries: int | None) -> Self:
        kept = np.concatenate([np.arange(view.start, view.stop)[:entries] for view in self._views])
        counts = [min(count, entries or count) for count in self.counts]
        return replace(self, keys=self.keys[kept], rarities=self.rarities[kept], counts=counts)

    def bags(self, inputs: Inputs) -> list[Ragged]:
        sets = sets_of(inputs)
        coded = [ramps(values, knots) for values, knots in zip(self.measures(sets), self.knots, strict=True)]
        return [self._marked_words(sets[0]), *(as_bags(own, RAMP_WEIGHT) for own in coded)]

    def measures(self, sets: list[Sets]) -> list[Array]:
        """For each view, (pairs, measures)."""
        return [_measures(own, self._known(own, view)[1]) for own, view in zip(sets, self._views, strict=True)]

    @property
    def _views(self) -> list[slice]:
        ends = np.cumsum(self.counts).tolist()
        return [slice(end - count, end) for end, count in zip(ends, self.counts, strict=True)]

    def _known(self, sets: Sets, view: slice) -> tuple[Array, Array]:
        """Each item's place among the view's keys or -1, and its rarity."""
        places = places_in(self.keys[view], sets.hashes)
        return places, np.append(self.rarities[view], self.rarest).astype(np.float32)[places]

    def _marked_words(self, words: Sets) -> Ragged:
        """TF-IDF over four marks: in both texts, in just one, only in the first, and only in the second."""
        places, rarities = self._known(words, self._views[0])
        first, second, first_shared, second_shared = words.sides()
        only_first, only_second = first.keep(~first_shared), second.keep(~second_shared)
        marked = [(0, first.keep(first_shared)), (1, only_first), (1, only_second), (2, only_first), (3, only_second)]
        bags = []
        for mark, side in marked:
            side = side.keep(places[side.ids] >= 0)
            bags.append(Ragged((_MARKS * places[side.ids] + mark).astype(np.int32), side.offsets, rarities[side.ids]))
        bag = bags[0].beside(*bags[1:])
        assert bag.weights is not None
        return bag.weighted(bag.weights / np.sqrt(bag.sums(bag.weights**2)).repeat(bag.lengths))


def _measures(sets: Sets, rarities: Array) -> Array:
    """The cosine, and the share of each text that the other has, by rarity; then the count and the greatest rarity of
    the shared items, of those only in the first, and of those only in the second."""
    first, second, first_shared, second_shared = sets.sides()
    groups = first.keep(first_shared), first.keep(~first_shared), second.keep(~second_shared)
    weights = [rarities[group.ids] for group in groups]
    shared, first_own, second_own = (group.sums(own**2) for group, own in zip(groups, weights, strict=True))
    shares = [shared / np.maximum(shared + own, 1e-9) for own in (first_own, second_own)]
    rarest = [group.greatest(own) for group, own in zip(groups, weights, strict=True)]
    columns = [np.sqrt(shares[0] * shares[1]), *shares, *(group.lengths for group in groups), *rarest]
    return np.stack(columns, axis=1, dtype=np.float32)
