"""Learning what the roles of a pair and of fields need to know, from the training rows and from no others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textnn.corpus.examples import Examples
from textnn.runtime.inputs import Field, Inputs, field_role, text_role
from textnn.runtime.ngrams import word_hashes
from textnn.runtime.ragged import Array
from textnn.runtime.roles import Role
from textnn.runtime.roles.field import FieldValue, numbers_of
from textnn.runtime.roles.pair import PairOverlap, sets_of
from textnn.runtime.roles.pair_vectors import PairVectors

_RAMPS = 12
_SAMPLED_PAIRS, _SAMPLED_CHARACTERS = 50_000, 10_000_000
_RARE_TEXTS = 3
"""An item in fewer texts counts as unknown, so that one which a single pair shares is as rare as a new one will be."""
_MOST_ITEMS = 50_000
_VALUE_WEIGHT = 0.5
_COMMON_NUMBER = 0.01  # the share of the rows from which a number has an id of its own, beside its ramps
_VECTOR_WIDTH = 192


def fit_field(place: int, field: Field, rows: Examples, most: int | None, earlier: Role | None) -> FieldValue:
    """It keeps all that an `earlier` one knew. A value that only one row has is left out."""
    role = field_role(place)
    hashed, read = [], []
    for piece in rows.pieces("Counting values"):
        cells = piece.table[role].to_pylist()
        hashed.append(word_hashes(cells))
        read.append(numbers_of(cells) if field.decimal_mark else np.full(len(cells), np.nan))
    hashes, numbers = np.concatenate(hashed), np.concatenate(read)
    is_first = np.zeros(len(rows), bool)
    is_first[np.unique(rows.keys(), return_index=True)[1]] = True
    values, counts = np.unique(hashes[is_first & ~rows.marked("made_up")], return_counts=True)
    least = np.where(np.isin(values, hashes[np.isnan(numbers)]), 2, max(2, _COMMON_NUMBER * len(rows)))
    order = np.argsort(-counts, kind="stable")
    order = order[(counts >= least)[order]][:most]
    values, weights = values[order], np.full(len(order), _VALUE_WEIGHT, np.float32)
    if isinstance(earlier, FieldValue):
        new = ~np.isin(values, earlier.values)
        return replace(
            earlier, values=np.append(earlier.values, values[new]), weights=np.append(earlier.weights, weights[new])
        )
    numbers = numbers[~np.isnan(numbers)]
    knots = _rounded(_knots(numbers[:, None])[0]) if len(numbers) else np.zeros(0)
    return FieldValue(role, knots, values, weights)


def fit_pair(rows: Examples, most: int | None) -> PairOverlap:
    sets = sets_of(_sample(rows))
    keys, rarities = [], []
    for own in sets:
        counts = own.texts.counts(len(own.hashes))
        commonest = np.lexsort([own.hashes, -counts])[
            : min(most or _MOST_ITEMS, np.count_nonzero(counts >= _RARE_TEXTS))
        ]
        kept = commonest[own.hashes[commonest].argsort()]
        keys.append(own.hashes[kept])
        rarities.append(_rarity(counts[kept], len(own.texts)))
    rarest = float(_rarity(np.array(_RARE_TEXTS - 1), len(sets[0].texts)))
    pair = PairOverlap(np.concatenate(keys), np.concatenate(rarities), list(map(len, keys)), rarest, np.zeros(0))
    return replace(pair, knots=np.array(list(map(_knots, pair.measures(sets)))))


def fit_pair_vectors(rows: Examples, definition: str | None, words: Sequence[str], table: Array) -> PairVectors:
    """The vectors are centred, and cut to their principal components."""
    keys, places = np.unique(word_hashes(words), return_index=True)
    vectors = table[places].astype(np.float32)
    vectors -= vectors.mean(axis=0)
    vectors = vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, -_VECTOR_WIDTH:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    pair, sample = PairVectors(definition, keys, vectors.astype(np.float16), np.zeros(0), np.zeros(0)), _sample(rows)
    texts = pair.tokens(sample[text_role(0)] + sample[text_role(1)])
    pair = replace(pair, rarities=_rarity(texts.counts(len(keys)).clip(min=_RARE_TEXTS - 1), len(texts)))
    return replace(pair, knots=_knots(pair.measures(sample)))


def _sample(rows: Examples) -> Inputs:
    """The pairs of the lowest fingerprints: a fair sample that the order of the rows does not change."""
    places = np.argsort(rows.keys(), kind="stable")[:_SAMPLED_PAIRS]
    usual_length = np.mean([len(text) + 1 for text in rows.texts_at(places[:1000])])
    return rows.inputs_at(places[: max(1, int(_SAMPLED_CHARACTERS / usual_length))])


def _rarity(counts: Array, texts: int) -> Array:
    return (1 + np.log((_RARE_TEXTS + texts) / (1 + counts))).astype(np.float16)


def _knots(values: Array) -> Array:
    """For each column, quantiles. They lie halfway between those of the rows and those of the distinct values, so that
    a value which most rows have does not take them all."""
    knots = []
    for column in values.T:
        distinct, counts = np.unique(column, return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / len(column) + (np.arange(len(distinct)) + 0.5) / len(distinct)
        levels = np.linspace(ranks[0], ranks[-1], _RAMPS + 1).clip(0.01, 1.99)
        knots.append(distinct[np.abs(ranks - levels[:, None]).argmin(axis=1)])
    return np.array(knots, values.dtype)


def _rounded(knots: Array) -> Array:
    """To one figure of the way to the nearest other, so that none quotes a row's own number."""
    distinct, places = np.unique(knots, return_inverse=True)
    if len(distinct) < 2:
        return np.zeros(0)
    gaps = np.diff(distinct)
    steps = 10.0 ** np.floor(np.log10(np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])) / 2))
    return ((distinct / steps).round() * steps)[places]
