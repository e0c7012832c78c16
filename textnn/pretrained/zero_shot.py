"""A linear head from the labels' names alone: each text gets the label whose description is nearest to it."""

import numpy as np

from textnn.runtime.ragged import Array

SHARPNESS = 20.0
"""Multiplies a cosine, to make a logit."""
_ROUNDS, _BALANCING_STEPS = 8, 10
_LOOSE, _TIGHT = 0.3, 0.55
"""The mean cosine of texts to the centre of their label, where they don't cluster by label and where they do."""
_NAME_ROWS = 4.0
"""A name counts for as much as this many labelled rows."""
_FEWEST_TO_CENTRE_ON = 20
_PENALTY, _ROW_FACTOR = 3.0, 3.0
"""Of self-training: its ridge penalty over the features' mean square, and what a labelled row is multiplied by."""
_EVEN_TRUST = 150
"""With this many unlabelled texts for each label, the self-trained head counts as much as the nearest name."""


def head_from_names(names: Array, pool: Array, rows: Array, shares: Array, layers: int) -> tuple[Array, Array]:
    """The (labels, width) weight and the bias.

    The first three are vectors, with `layers` side by side: of the labels' descriptions, of unlabelled texts and of
    labelled rows. `shares` are those rows' (rows, labels) probabilities.
    """
    last = slice(-names.shape[1] // layers, None)  # the layer that an encoder was trained to compare texts by
    weight = np.zeros(names.shape, np.float32)
    weight[:, last], bias = _nearest_name(names[:, last], pool[:, last], rows[:, last], shares)
    if len(pool) < max(len(names), _FEWEST_TO_CENTRE_ON):
        return weight, bias
    own_weight, own_bias = _self_trained(pool, pool @ weight.T + bias, rows, shares)
    texts_a_label = len(pool) / len(names)
    trust = texts_a_label / (texts_a_label + _EVEN_TRUST)
    return trust * own_weight + (1 - trust) * weight, trust * own_bias + (1 - trust) * bias


def _self_trained(pool: Array, logits: Array, rows: Array, shares: Array) -> tuple[Array, Array]:
    """Ridge regression on all the layers, from the rows and from the surer half of the texts that each label gets.

    The middle layers hold what the last has dropped, such as a text's tone. Its logits spread as widely as these.
    """
    labels, given = logits.shape[1], logits.argmax(axis=1)
    runner_up, best = np.sort(logits, axis=1)[:, -2:].T
    margins, sure = best - runner_up, np.zeros(len(pool), bool)
    for label in np.unique(given):
        sure |= (given == label) & (margins >= np.median(margins[given == label]))

    mean, deviation = pool.mean(axis=0), pool.std(axis=0)
    deviation = deviation.clip(min=0.1 * np.median(deviation) + 1e-6)  # some features are constant
    features = np.concatenate([pool[sure] - mean, _ROW_FACTOR * (rows - mean)]) / deviation
    centred_shares = shares - shares.mean(axis=1, keepdims=True)
    targets = np.concatenate([np.eye(labels)[given[sure]] - 1 / labels, _ROW_FACTOR * centred_shares])
    products = features.T @ features
    products[np.diag_indices_from(products)] += _PENALTY * products.diagonal().mean() + 1e-6
    weight = np.linalg.solve(products, features.T @ targets.astype(np.float32)).T / deviation

    spread = (logits - logits.mean(axis=1, keepdims=True)).std()
    weight *= spread / ((pool @ weight.T - weight @ mean).std() or 1.0)
    return weight, -weight @ mean


def _nearest_name(names: Array, pool: Array, rows: Array, shares: Array) -> tuple[Array, Array]:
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
