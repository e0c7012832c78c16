"""Each SIMD path against the plain one, NumPy and the frozen runs. These need no torch, so an emulator can run them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import textnn
from textnn.runtime import native
from textnn.runtime.engine import Engine
from textnn.runtime.features import Bag, Featurizer
from textnn.runtime.ngrams import NgramIndex, NgramKind
from textnn.runtime.ragged import Ragged
from textnn.runtime.run import FittedPart
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.runtime.vocabulary import Vocabulary

pytestmark = pytest.mark.skipif(native.kernels is None, reason="installed without a compiler")

RUNS = Path(__file__).parents[1] / "runs"
FROZEN = [
    *(f"format_1/{name}" for name in ("linear", "dan", "cnn", "naive_bayes", "mix", "multi_label")),
    *(f"format_1/{name}" for name in ("classifier_recipe", "character_tokenizer", "whitespace_tokenizer")),
    *(f"format_2/{name}" for name in ("classifier_recipe", "number_recipe", "several_labels_in_8_bits")),
    *(f"format_2/{name}" for name in ("fasttext", "imported_ftz")),
]
# On either side of a whole vector, and of the most vectors that a loop holds, for 4, 8 and 16 lanes.
WIDTHS = [1, 3, 4, 6, 7, 8, 15, 16, 17, 41, 64, 81, 100, 161, 200]
WORDS = [f"{first}{second}{'s' * size}" for first in "abcé" for second in "xyz" for size in range(3)]
TEXTS = [" ".join(np.random.default_rng(size).choice([*WORDS, "unknown"], size)) for size in (*range(16), 300)]
TOKENIZER = Tokenizer(TokenizerSettings())
EMULATED = os.environ.get("TEXTNN_EMULATED")
"""The path that scripts/emulate.sh has come to test."""


def on_the_plain_path(compute):
    path = native.kernels.simd_path()
    native.kernels.choose_simd_path("plain")
    try:
        return compute()
    finally:
        native.kernels.choose_simd_path(path)


def test_the_fastest_path_is_used_unless_another_is_asked_for():
    paths = native.kernels.simd_paths()
    assert paths[-1] == "plain"
    assert EMULATED in (None, paths[0])
    assert native.kernels.simd_path() == (os.environ.get("TEXTNN_SIMD") or paths[0])


@pytest.mark.skipif(EMULATED is not None, reason="an emulated program can't start another")
@pytest.mark.parametrize("asked", ["plain", "sse9"])
def test_the_environment_chooses_a_path(asked):
    command = [sys.executable, "-c", "from textnn.runtime import native; print(native.kernels.simd_path())"]
    ended = subprocess.run(command, env=os.environ | {"TEXTNN_SIMD": asked}, capture_output=True, text=True)
    assert ended.stdout.strip() == ("plain" if asked == "plain" else native.kernels.simd_paths()[0])
    assert ("TEXTNN_SIMD is 'sse9'" in ended.stderr) == (asked == "sse9")


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_run_gives_its_probabilities(name, simd_path):
    model, saved = textnn.load(RUNS / name), json.loads((RUNS / name / "expected.json").read_bytes())
    probabilities = model.probabilities(saved["texts"])
    if "values" in saved:  # of the likeliest labels
        np.testing.assert_allclose(probabilities.max(axis=1), saved["values"], atol=1e-5)
    elif name.startswith("format_1"):
        rows = [[row[label] for label in model.labels] for row in saved["probabilities"]]
        np.testing.assert_allclose(probabilities, rows, atol=1e-5)
    else:
        np.testing.assert_allclose(probabilities, saved["probabilities"], atol=1e-5)


def random_parts(width, storage):
    """A CNN with bags, a linear model and naive Bayes. Every table, layer and set of filters is `width` wide."""
    draw = np.random.default_rng(width)

    def floats(*shape):
        return draw.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)

    kinds = NgramKind(True, (1, 2)), NgramKind(False, (1, 2, 3))
    indexes = [NgramIndex(kind, kind.tally(TOKENIZER(TEXTS[::2]))[0]) for kind in kinds]

    def featurizer(words):
        bags = tuple(Bag(index, "tfidf", 1.0, 1 + np.abs(floats(len(index)))) for index in indexes)
        return Featurizer(TOKENIZER, Vocabulary(words), bags)

    tables = {f"bags.{n}.weight": floats(len(index), width).astype(storage) for n, index in enumerate(indexes)}
    cnn = {"type": "cnn", "widths": [1, 3], "hidden": [width], "activation": "relu"}
    cnn |= {"bias": True, "residual": False, "shortcut": True}
    weights = {
        "words.weight": floats(len(WORDS) + 2, width).astype(storage),
        "encoder.weight": floats(4, width, width),
        "encoder.bias": floats(2 * width),
        "hidden.layers.0.linear.weight": floats(width, 4 * width),
        "hidden.layers.0.linear.bias": floats(width),
        "output.weight": floats(width, 5 * width),
        "output.bias": floats(width),
    }
    counts = {"prior": floats(width), "unseen": floats(width)}
    for n, index in enumerate(indexes):
        seen = Ragged.of([draw.permutation(width)[: draw.integers(30)].tolist() for _ in range(len(index))])
        counts |= {f"{n}.labels": seen.ids, f"{n}.offsets": seen.offsets.astype(np.int32)}
        counts[f"{n}.gains"] = floats(len(seen.ids), 1).ravel()
    return [
        FittedPart(cnn, featurizer(WORDS), tables | weights),
        FittedPart({"type": "linear", "words": False}, featurizer([]), tables | {"bias": floats(width)}),
        FittedPart({"type": "naive_bayes"}, featurizer([]), counts),
    ]


@pytest.mark.parametrize("storage", ["float32", "float16"])
@pytest.mark.parametrize("width", WIDTHS)
def test_a_classifier_gives_the_plain_paths_logits_and_the_same_bits_in_any_batch(width, storage, simd_path):
    parts = random_parts(width, storage)
    logits, _ = Engine(parts, width)({"text": TEXTS})
    np.testing.assert_allclose(
        logits, on_the_plain_path(lambda: Engine(parts, width)({"text": TEXTS})[0]), atol=2e-5, rtol=2e-5
    )
    for size in range(1, 6):  # each has a loop of its own in a product
        engine = Engine(parts, width)
        batches = [engine({"text": TEXTS[first : first + size]})[0] for first in range(0, len(TEXTS), size)]
        np.testing.assert_array_equal(np.concatenate(batches), logits)


BAGS = Ragged.of([[], [19], [0, 19, 18, 19], [*range(20)]])


@pytest.mark.parametrize("storage", ["float32", "float16"])
@pytest.mark.parametrize("width", WIDTHS)
def test_rows_are_summed_as_numpy_sums_them(width, storage, simd_path):
    draw = np.random.default_rng(width)
    table, weights = draw.normal(size=(20, width)).astype(storage), draw.normal(size=len(BAGS.ids)).astype(np.float32)
    given = table.view(np.uint16) if storage == "float16" else table
    sums, expected = np.empty((len(BAGS), width), np.float32), np.zeros((len(BAGS), width))
    native.kernels.sum_bags(given, BAGS.ids, BAGS.offsets, weights, sums)
    np.add.at(expected, BAGS.owners, weights[:, None] * table[BAGS.ids].astype(np.float64))
    np.testing.assert_allclose(sums, expected, atol=1e-5)


@pytest.mark.parametrize("filters", WIDTHS)
def test_the_windows_that_win_are_the_first_that_numpy_finds(filters, simd_path):
    products = np.random.default_rng(filters).integers(-4, 4, (20, 2 * filters)).astype(np.float32)  # with many ties
    best, starts = np.empty((1, filters), np.float32), np.empty((1, filters), np.int32)
    native.kernels.max_windows(products, np.arange(20, dtype=np.int32), np.array([0, 20]), [2], best, starts)
    padded = np.pad(products, ((1, 1), (0, 0)))
    windows = padded[:-1, :filters] + padded[1:, filters:]
    np.testing.assert_array_equal(best[0], windows.max(axis=0))
    np.testing.assert_array_equal(starts[0], windows.argmax(axis=0) - 1)


@pytest.mark.parametrize("rule", ["adagrad", "rowwise", "adam"])
def test_an_optimiser_takes_the_plain_paths_step(rule, simd_path):
    def stepped():
        table, grad, means, squares = np.random.default_rng(0).random((4, 5, 41), np.float32)
        ids = np.array([4, 0, 2, 1, 3], np.int32)
        if rule == "adam":
            native.kernels.adam(table, ids, grad, means, squares, 0.1, 0.01, 0.9, 0.9, 0.99, 1e-8, 3)
        else:
            state = squares[:, :1].copy() if rule == "rowwise" else squares
            native.kernels.adagrad(table, ids, grad, state, rule == "rowwise", 0.1, 0.01, 1e-8)
        return table

    np.testing.assert_allclose(stepped(), on_the_plain_path(stepped), atol=1e-6)
