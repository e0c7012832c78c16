"""A linear head from the labels' names alone: each text gets the label whose description is nearest to it."""

import numpy as np

from textnn.runtime.ragged import Array

SHARPNESS = 20.0
"""Multiplies a cosine, to make a logit."""
_ROUNDS, _BALANCING_STEPS = 8, 10
_LOOSE, _TIGHT = 0.3, 0.55
"""The mean cosine of texts to the centre of their label, where they don't cluster by label and where they do."""
_NAME_ROWS = 2.0
"""A name counts for as much as this many labelled rows."""
_FEWEST_TO_CENTRE_ON = 20


def head_from_names(names: Array, pool: Array, rows: Array, shares: Array) -> tuple[Array, Array]:
    """The (labels, width) weight and the bias. Its arguments are vectors: of the labels' descriptions, of unlabelled
    texts and of labelled rows; and then those rows' (rows, labels) probabilities."""
    texts = np.concatenate([pool, rows])
    centre = (texts if len(texts) >= _FEWEST_TO_CENTRE_ON else np.concatenate([texts, names])).mean(axis=0)
    length = float(np.linalg.norm((texts if len(texts) else names) - centre, axis=1).mean()) or 1.0
    starts = _unit(_NAME_ROWS * _unit(names - names.mean(axis=0)) + shares.T @ _unit(rows - centre))
    vectors, bias = starts, np.zeros(len(names))
    if len(pool) >= len(names):
        vectors, bias = _refined(starts, _unit(pool - centre))
    weight = SHARPNESS * vectors / length
    return weight.astype(np.float32), (bias - weight @ centre).astype(np.float32)


def _refined(starts: Array, pool: Array) -> tuple[Array, Array]:
    """Moves each label's vector towards the texts that it gets, and half balances the labels.

    That gains much where texts cluster by their labels, as requests do, and loses where they cluster by something else,
    as opinions do by their subject. So it counts only as far as the clusters that it finds are tight.
    """
    vectors, bias = starts, np.zeros(len(starts))
    for _ in range(_ROUNDS):
        logits = SHARPNESS * pool @ vectors.T
        bias = _balancing_bias(logits) / 2
        shares = _softmax(logits + bias)
        sums = shares.T @ pool
        vectors = _unit(starts + _unit(sums))
    tightness = np.linalg.norm(sums, axis=1).sum() / len(pool)
    trust = float(np.clip((tightness - _LOOSE) / (_TIGHT - _LOOSE), 0, 1))
    return trust * vectors + (1 - trust) * starts, trust * bias


def _balancing_bias(logits: Array) -> Array:
    bias = np.zeros(logits.shape[1], logits.dtype)
    for _ in range(_BALANCING_STEPS):
        bias -= np.log(_softmax(logits + bias).mean(axis=0) * len(bias) + 1e-9)
    return bias


def _softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
