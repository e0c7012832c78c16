"""The kernels against their twins: the Python tokenizer, NumPy's n-grams and the torch modules."""

import sys
import unicodedata
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest

import textnn
from textnn.corpus.counting import frequent_ngrams
from textnn.runs.format import load_run
from textnn.runtime import fasttext, native
from textnn.runtime.classifier import Classifier, Prediction
from textnn.runtime.engine import Engine, covers
from textnn.runtime.heads import Head, Number, OneLabel, SeveralLabels, logit_count
from textnn.runtime.inputs import Columns
from textnn.runtime.ngrams import NgramKind, word_hashes
from textnn.runtime.results import head_results, records
from textnn.runtime.run import FittedPart, Run
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings

pytestmark = pytest.mark.skipif(native.kernels is None, reason="installed without a compiler")

FROZEN = Path(__file__).parents[1] / "runs/format_1"
TOKENIZERS = [
    Tokenizer(TokenizerSettings(kind, lowercase, normalize=normalize))
    for normalize in (False, True)
    for kind in ("word", "whitespace", "character")
    for lowercase in (True, False)
]
# Marks of several classes, joiners, viramas, jamo, flags, emoji, special cases and odd spaces, with things to join.
TRICKY = (
    "aAe<uUnk>. _\t\r\n\0\x1c\x85\xa0\u3000İΣßẞǅ\u212a\u0301\u0323\u0345\u0344\u200d\u200c\ufe0f\u20e3\u0600\u00ad"
    "कष\u094d\u093f\u093cক\u09c7\u09beកម\u17d2\u17b6က\u1039กำ\u0e38\u0e48\u0f73\u1100\u1161\u11a8가각猫か\u3099ｶﾞ🇫🇷👩🏽"
    "ıﬁ\u0307\u200bＡ𝐀ﻻ\u064e\u0653\ufe70ﷺ™"
)
TEXTS = st.lists(st.text() | st.text(TRICKY) | st.lists(st.sampled_from([*TRICKY, "<unk>", "<UNK>"])).map("".join))
AWKWARD = ["", " ", "soup", "Goal, MATCH! <unk> naïve 猫 👩‍👩‍👧", "soup goal " * 400, "x" * 700, "a\nb the the the"]
# A long text is read 256 words at a time, and these have their only windows of two topics around that edge.
AWKWARD += ["the " * before + "soup goal code" for before in range(252, 257)]


def spelt(tokens):
    words, offsets = [tokens.lexicon[i] for i in tokens.texts.ids.tolist()], tokens.texts.offsets.tolist()
    return [words[start:end] for start, end in pairwise(offsets)]


@settings(max_examples=400)
@given(TEXTS, st.sampled_from(TOKENIZERS))
def test_tokens_are_those_of_the_reference(texts, tokenizer):
    assert spelt(tokenizer(texts)) == spelt(tokenizer.plain_tokens(texts)) == list(map(tokenizer.split, texts))


def test_every_character_is_cut_as_the_reference_cuts_it():
    """Each one that is assigned, but only a sample of the ideographs and of the rest, which are all alike."""
    characters = [
        character
        for point, character in enumerate(map(chr, range(sys.maxunicode + 1)))
        if (category := unicodedata.category(character)) != "Cs"
        and (
            point % 97 == 0
            or not (
                category in ("Cn", "Co")
                or (category == "Lo" and 0x3400 < point < 0xD7A4)
                or (point > 0x20000 and category == "Lo")
            )
        )
    ]
    texts = [f"A{c}{c}e 猫{c}\u0301ក" for c in characters]
    for tokenizer in TOKENIZERS[0], TOKENIZERS[5], TOKENIZERS[6]:
        assert spelt(tokenizer(texts)) == list(map(tokenizer.split, texts))


def test_a_word_of_any_length_has_xxhashs_hash():
    draw = np.random.default_rng(0)
    words = [
        "".join(map(chr, draw.integers(1, top, size)))
        for size in [*range(300), 1023, 1024, 1025, 1088, 1089, 5000]
        for top in (128, 2000)
    ]
    assert word_hashes(words).tolist() == [xxh3_64_intdigest(word.encode()) for word in words]


@given(
    st.lists(st.text("ab é猫", max_size=30), min_size=1),
    st.sampled_from([NgramKind(True, (1, 2, 3), (2, 3)), NgramKind(True, (3, 2, 2)), NgramKind(False, (1, 3, 4))]),
)
def test_ngrams_are_counted_as_numpy_counts_them(texts, kind):
    index = frequent_ngrams(kind, [TOKENIZERS[0](texts[::2])], 1, None)
    tokens = TOKENIZERS[0]([*texts, " ".join(texts) * 100])
    compiled = index.counts(tokens)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "kernels", None)
        plain = index.counts(tokens)
    for name in ("ids", "offsets", "weights"):
        np.testing.assert_array_equal(getattr(compiled, name), getattr(plain, name))


def assert_equals_torch(run):
    outputs = logit_count(run.heads)
    for part in filter(covers, run.parts):
        expected, cut = run.backend.forward([part], outputs)({"text": AWKWARD * 5})
        logits, truncated = Engine([part], outputs)({"text": AWKWARD * 5})
        np.testing.assert_allclose(logits, expected, atol=2e-5, rtol=2e-4)
        assert truncated == cut


COVERED = ["linear", "dan", "cnn", "naive_bayes", "mix", "multi_label", "classifier_recipe"]
COVERED += [f"{kind}_tokenizer" for kind in ("character", "whitespace", "bpe", "pretrained")]


@pytest.mark.parametrize("name", COVERED)
def test_a_frozen_run_gives_the_logits_of_its_torch_modules(name, simd_path):
    assert_equals_torch(load_run(FROZEN / name))


BAGS = [
    {"type": "word_ngrams", "weighting": "tfidf", "skips": [2], "scale": 2},
    {"type": "char_ngrams", "weighting": "mean"},
    {"type": "word_ngrams", "weighting": "count", "sizes": [1]},
    {"type": "char_ngrams", "weighting": "tfidf", "sizes": [1, 2]},
]
ACTIVATIONS = ["identity", "tanh", "sigmoid", "elu", "softplus", "gelu", "square"]
OPTIONS = [
    {"type": "linear", "features": BAGS},
    {"type": "naive_bayes", "features": BAGS},
    {"type": "dan", "pooling": ["sum", "mean", "max", "min"], "embedding": {"dim": 91, "subwords": [2, 3]}},
    {"type": "dan", "words": False, "features": BAGS, "hidden": [40, 40], "residual": True, "shortcut": True},
    {"type": "cnn", "widths": [5, 1, 2], "filters": 9, "features": BAGS, "hidden": [7], "bias": False},
    {"type": "cnn", "activation": "tanh", "filters": 3, "embedding": {"dim": 3, "subwords": [3]}},
    {"type": "cnn", "layers": 2, "widths": [3], "filters": 9, "pooling": ["mean", "max"], "embedding": {"dim": 5}},
    *({"type": "dan", "activation": name, "hidden": [5], "embedding": {"dim": 4}} for name in ACTIVATIONS),
]


@pytest.fixture(scope="module", params=["float32", "float16"])
def every_option(request, fit, topics):
    labels = 3 if request.param == "float32" else 40  # naive Bayes is stored in another way for many
    rows = [(text, f"label {number % labels}") for number, (text, _) in enumerate(topics)]
    mix = [{"model": model, "weight": 0.5} for model in OPTIONS]
    return fit("dan", {"mix": mix, "train.table_storage": request.param, "train.epochs": 1}, rows)._run


def test_every_option_gives_the_logits_of_its_torch_module(every_option, simd_path):
    assert all(map(covers, every_option.parts))
    assert_equals_torch(every_option)


def test_parts_that_share_their_ngrams_give_the_sum_of_their_torch_modules(every_option):
    parts, outputs = every_option.parts, logit_count(every_option.heads)
    assert len({part.featurizer.bags[1].index for part in parts if part.featurizer.bags}) == 1
    expected, _ = every_option.backend.forward(parts, outputs)({"text": AWKWARD})
    np.testing.assert_allclose(Engine(parts, outputs)({"text": AWKWARD})[0], expected, atol=1e-4, rtol=2e-4)


def test_a_text_has_the_same_bits_alone_on_threads_and_after_the_cache_has_filled(every_option, monkeypatch):
    engine = Engine(every_option.parts, logit_count(every_option.heads))
    alone = np.concatenate([engine({"text": [text]})[0] for text in AWKWARD])
    monkeypatch.setattr("textnn.runtime.threads.thread_count", lambda: 3)
    rare = [" ".join(f"w{row}x{word}" for word in range(1000)) for row in range(60)]
    logits, _ = engine({"text": [text for stranger in rare for text in (stranger, *AWKWARD)]})
    for after_a_stranger in logits.reshape(len(rare), 1 + len(AWKWARD), -1):
        np.testing.assert_array_equal(after_a_stranger[1:], alone)


HEADS = [
    OneLabel("", "abcd", 0.7),
    OneLabel("", "abcd", 1, [0.4, 0.1, 0.2, 0.3]),
    SeveralLabels("", "abcd"),
    SeveralLabels("", "abcd", 2, [0.9, 0.1, 0.5, 0.3]),
]
LOGITS = st.lists(st.sampled_from([-2000, -3, -0.5, 0, 1, 6, 90, 2000]), min_size=4, max_size=4)


@pytest.mark.parametrize("head", HEADS)
@given(st.lists(LOGITS, min_size=1), st.integers(0, 4), st.sampled_from([None, 0.0, 0.25, 0.5, 1.0]))
def test_a_head_answers_as_numpy_does_with_ties_and_extremes(head, rows, top_k, threshold):
    logits = np.array(rows, np.float32)
    probabilities = head.probabilities(logits)
    np.testing.assert_allclose(probabilities, head.probabilities(logits.astype(np.float64)), rtol=1e-12, atol=1e-300)
    given = native.kernels.answer_logits(native.kernels.head(head), logits, top_k, threshold)
    assert repr(given) == repr(head_results(head, probabilities, top_k or None, threshold))  # in the same order, too


@pytest.mark.parametrize(("ends", "values"), [((None, None), [2.5, 3.5, 4.0]), ((3, 3.75), [3.0, 3.5, 3.75])])
def test_a_number_head_answers_as_numpy_does(ends, values):
    head = Number("", ["stars"], 2.0, mean=3.5, deviation=0.25, low=ends[0], high=ends[1])
    logits = np.array([[-8], [0], [4]], np.float32)
    answers = native.kernels.answer_logits(native.kernels.head(head), logits, 0, None)
    assert answers == head_results(head, head.probabilities(logits), None, None)
    assert answers["value"] == values


def test_the_kernels_know_every_kind_of_head_and_every_field():
    """A new one must reach `make_head` in kernels/python/answers.cpp, or `predict` would ignore it."""
    assert {kind.kind for kind in Head.__subclasses__()} == {"single", "multi", "number"}
    names = {field.name for kind in Head.__subclasses__() for field in fields(kind)}
    read = {"name", "labels", "temperature", "thresholds", "offsets", "mean", "deviation", "low", "high"}
    assert names == read | {"kept_threshold"}  # which `predict` passes on as a threshold


ASKED = [{}, {"top_k": 2}, {"top_k": 10**30, "threshold": 0.6}, {"top_k": np.int8(1), "threshold": np.float32(0)}]


@pytest.mark.parametrize("options", ASKED)
@pytest.mark.parametrize("name", ["classifier_recipe", "multi_label"])
def test_one_call_from_texts_to_answers_gives_what_the_steps_in_python_give(name, options, monkeypatch):
    model, texts = textnn.load(FROZEN / name), AWKWARD * 5  # enough for several threads
    (head,) = model._run.heads
    columns = head_results(head, model.probabilities(texts), options.get("top_k"), options.get("threshold"))
    expected = [Prediction(**row) for row in records(columns)]
    monkeypatch.setattr("textnn.runtime.threads.thread_count", lambda: 3)
    assert model.answers({"text": texts}, **options) == columns
    assert model.predict(texts, **options) == expected
    assert [model.predict(text, **options)[0] for text in AWKWARD] == expected[: len(AWKWARD)]
    assert model.predict([], **options) == []


def tree_model(output, children=None):
    """A hierarchical softmax over a table of 50 buckets, as an import makes it."""
    labels, dim = output.shape
    if children is None:
        children = np.arange(2 * labels - 2, dtype=np.int32).reshape(-1, 2)
    model = {"type": "fasttext", "loss": "hs", "dim": dim, "word_ngrams": 2, "minn": 1, "maxn": 3, "bucket": 50}
    table = np.random.default_rng(0).normal(0, 3, (51, dim)).astype(np.float32)
    arrays = {"table.weight": table, "output.weight": output.astype(np.float32), "tree": children}
    part = FittedPart(model, fasttext.featurizer(model, fasttext.packed([b"</s>"])), arrays)
    return Classifier(Run([part], [OneLabel("label", [str(label) for label in range(labels)])], Columns((), ())))


@pytest.mark.parametrize("top_k", [None, 1, 5, "all"])
@pytest.mark.parametrize("scale", [0, 0.1, 1], ids=["all tie", "unsure", "sure"])
def test_a_search_of_the_tree_finds_the_likeliest_of_all_labels(scale, top_k):
    model = tree_model(np.random.default_rng(1).normal(0, scale, (64, 11)))
    count = 64 if top_k == "all" else top_k
    expected = records(head_results(model._run.heads[0], model.probabilities(AWKWARD), count, 0.03))
    for found, row in zip(model.predict(AWKWARD, top_k=top_k, threshold=0.03), expected, strict=True):
        assert (found.label, found.probability) == (row["label"], pytest.approx(row["probability"], rel=1e-5))
        if top_k:
            assert list(found.probabilities) == list(row["probabilities"])
            assert found.probabilities == pytest.approx(row["probabilities"], rel=1e-5)


def test_the_earlier_label_wins_a_tie_though_it_lies_deeper():
    model = tree_model(np.array([[1e6], [0], [0]]))  # the root is even, and the node below it is certain
    assert model.probabilities("").tolist() == [[0, 0.5, 0.5]]
    assert model.predict("")[0].label == "1"


@pytest.mark.parametrize("children", [[[0, 1], [3, 3]], [[0, 3], [1, 2]], [[0, 1], [2, -1]], [[0, 1]]])
def test_a_tree_that_is_no_tree_is_refused(children):
    with pytest.raises(ValueError, match="the tree"):
        tree_model(np.ones((3, 2)), np.array(children, np.int32))


def damaged(array, draw):
    flat = array.ravel().copy()
    if flat.dtype.kind in "iu" and len(flat):
        flat[draw.integers(len(flat))] = np.iinfo(flat.dtype).max
        yield flat
    yield from (array[1:], array[..., 1:], array[None][:0], array.ravel()[:0])


def test_arrays_of_the_wrong_shape_or_with_wild_ids_are_refused(every_option):
    outputs, draw = logit_count(every_option.heads), np.random.default_rng(0)
    for part in every_option.parts[:7]:
        for name, array in part.arrays.items():
            for wrong in damaged(array, draw):
                with pytest.raises((ValueError, TypeError)):
                    Engine([replace(part, arrays=part.arrays | {name: wrong})], outputs)


def test_without_the_kernels_torch_predicts_and_says_so_once(monkeypatch, capsys):
    expected = textnn.load(FROZEN / "classifier_recipe").probabilities(AWKWARD)
    monkeypatch.setattr(native, "kernels", None)
    native.say_once_that_they_are_missing.cache_clear()
    for _ in range(2):
        model = textnn.load(FROZEN / "classifier_recipe")
        np.testing.assert_allclose(model.probabilities(AWKWARD), expected, atol=1e-4)
    assert capsys.readouterr().err.count("without its compiled kernels") == 1
