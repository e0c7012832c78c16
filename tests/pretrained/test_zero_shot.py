import numpy as np
import pytest

from textnn.pretrained.zero_shot import head_from_names

WIDTH = 8


def texts_and_names(count):
    """Two layers. The first tells the labels apart clearly, and the last, which the names are compared by, faintly."""
    draw = np.random.default_rng(0)
    labels = np.arange(count) % 2
    texts = draw.normal(size=(count, 2 * WIDTH)).astype(np.float32)
    texts[:, 0] += 3 * (2 * labels - 1)
    texts[:, WIDTH] += 0.7 * (2 * labels - 1)
    names = np.zeros((2, 2 * WIDTH), np.float32)
    names[:, WIDTH] = -1, 1
    return texts, labels, names


def accuracy(pool_size):
    texts, labels, names = texts_and_names(4000)
    weight, bias = head_from_names(names, texts[:pool_size], texts[:0], np.zeros((0, 2)), layers=2)
    return ((texts[3000:] @ weight.T + bias).argmax(axis=1) == labels[3000:]).mean()


def test_a_pool_brings_in_what_the_other_layers_know():
    assert accuracy(0) == pytest.approx(0.76, abs=0.04)  # the most that the last layer allows
    assert accuracy(3000) > 0.88


def test_a_pool_of_equal_texts_gives_a_finite_head():
    texts, _, names = texts_and_names(2)
    weight, bias = head_from_names(names, texts[[0] * 50], texts[:0], np.zeros((0, 2)), layers=2)
    assert np.isfinite(weight).all() and np.isfinite(bias).all()
