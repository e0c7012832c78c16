"""How near the two texts of a pair are in meaning, by pretrained vectors of their tokens."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..inputs import Inputs, text_role
from ..ngrams import word_hashes
from ..ragged import Array, Ragged
from ..tokenizer import Tokenizer, TokenizerSettings
from . import Role, as_bags, places_in, ramps
from .pair import RAMP_WEIGHT

_MOST_TOKENS = 256  # distinct ones of a text, since each is compared with each of the other's
_PAIRS_TOGETHER = 64
_SAME = 0.999


@dataclass(frozen=True, eq=False)
class PairVectors(Role):
    """One bag: the ramps of its `measures`."""

    definition: str | None
    """The vectors' own `tokenizer.json`, if they have one."""
    keys: Array
    """The sorted hashes of the tokens."""
    vectors: Array
    """Of unit length."""
    rarities: Array
    knots: Array
    """(measures, knots)."""

    kind = "pair_vectors"

    @property
    def sizes(self) -> list[int]:
        return [len(self.knots) * (self.knots.shape[1] - 1)]

    def bags(self, inputs: Inputs) -> list[Ragged]:
        return [as_bags(ramps(self.measures(inputs), self.knots), RAMP_WEIGHT)]

    def tokens(self, texts: list[str]) -> Ragged:
        """Each text's distinct known ones, as places among the keys."""
        tokens = self._tokenizer(texts)
        known = tokens.texts.renumber(places_in(self.keys, word_hashes(tokens.lexicon)).astype(np.int32))
        distinct = known.keep(known.ids >= 0).tallied()
        return distinct.keep(distinct.positions < _MOST_TOKENS)

    def measures(self, inputs: Inputs) -> Array:
        """(pairs, measures). Pairs of like length are compared together, so that little is padded."""
        first, second = (self.tokens(inputs[text_role(place)]) for place in (0, 1))
        order = np.argsort(first.lengths + second.lengths, kind="stable")
        groups = np.array_split(order, max(1, len(order) // _PAIRS_TOGETHER))
        blocks = [_compared(*self._padded(first.take(rows)), *self._padded(second.take(rows))) for rows in groups]
        return np.concatenate(blocks)[order.argsort()]

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        settings = TokenizerSettings("pretrained", False) if self.definition else TokenizerSettings(normalize=True)
        return Tokenizer(settings, self.definition)

    @cached_property
    def _table(self) -> Array:
        return self.vectors.astype(np.float32)

    def _padded(self, texts: Ragged) -> tuple[Array, Array]:
        """(texts, longest, width), and each token's weight, which is 0 for padding."""
        mask = np.arange(texts.lengths.max(initial=1)) < texts.lengths[:, None]
        ids = np.zeros(mask.shape, np.intp)
        ids[mask] = texts.ids
        return self._table[ids] * mask[:, :, None], self.rarities[ids].astype(np.float32) * mask


def _compared(first: Array, first_weights: Array, second: Array, second_weights: Array) -> Array:
    """The cosine of the texts' means, and of the means of their unshared tokens. Then, for each text, how near its
    tokens come to some token of the other: on average, on average for the unshared ones, and at worst."""
    cosines = first @ second.transpose(0, 2, 1)
    columns, means = [], []
    for vectors, weights, axis in ((first, first_weights, 2), (second, second_weights, 1)):
        nearest = cosines.max(axis=axis).clip(min=0)
        unshared = weights * (nearest < _SAME)
        for own in (weights, unshared):
            total = own.sum(axis=1)
            columns.append(np.where(total > 0, (own * nearest).sum(axis=1) / total.clip(min=1e-9), 1))
            mean = (own[:, None] @ vectors)[:, 0]
            means.append(mean / np.linalg.norm(mean, axis=1, keepdims=True).clip(min=1e-9))
        columns.append((weights * (1 - nearest)).max(axis=1))
    alike = [(means[kind] * means[kind + 2]).sum(axis=1) for kind in (0, 1)]
    return np.stack([*alike, *columns], axis=1, dtype=np.float32)
