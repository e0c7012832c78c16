"""Options have their stated effect, and any of them together give a model, or an error that names a key."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textnn import TextnnError
from textnn.config import keys as schema
from textnn.config.schema import Config

TFIDF = {"model.features": [{"type": "word_ngrams", "weighting": "tfidf"}]}
DEEP = {"model.hidden": [8, 8]}
LAST = {"train.metric": "last"}


def optimizer(kind, **more):
    return {"train.optimizer.type": kind} | {f"train.optimizer.{key}": value for key, value in more.items()}


# A type, the keys that an option needs, the option, and some of its values.
OPTIONS = [
    ("dan", {}, "seed", [1]),
    ("dan", {}, "tokenizer.type", ["character", "bpe"]),
    ("dan", {}, "tokenizer.lowercase", [False]),
    ("dan", {}, "tokenizer.min_count", [20]),
    ("dan", {}, "tokenizer.max_size", [10]),
    ("dan", {}, "tokenizer.max_tokens", [2]),
    ("dan", {}, "model.embedding.dim", [9]),
    ("dan", {}, "model.embedding.init", ["normal"]),
    ("dan", {}, "model.embedding.scale", [0.5]),
    ("dan", {}, "model.embedding.dropout", [0.5]),
    ("dan", {"model.embedding.dropout": 0.5}, "model.embedding.dropout_per", ["token"]),
    ("dan", {}, "model.embedding.subwords", [[2], [3]]),
    ("dan", {"model.embedding.subwords": [2]}, "model.embedding.max_subwords", [3]),
    ("dan", {}, "model.embedding.freeze", [True]),
    ("dan", {}, "model.pooling", ["sum", "max", "min", ["mean", "max"]]),
    ("dan", {}, "model.hidden", [[], [5, 5]]),
    ("dan", {}, "model.activation", ["identity", "tanh", "sigmoid", "softmax", "elu", "softplus", "gelu", "square"]),
    ("dan", {}, "model.init", ["xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"]),
    *[("dan", DEEP, f"model.{key}", [0.5]) for key in ("dropout", "drop_connect", "word_dropout")],
    *[("dan", DEEP, f"model.{key}", [True]) for key in ("residual", "layer_norm", "gated", "shortcut")],
    ("dan", {}, "model.bias", [False]),
    ("dan", {}, "model.features", [[{"type": "word_ngrams"}], [{"type": "char_ngrams"}]]),
    *[(kind, TFIDF, "model.words", [False]) for kind in ("dan", "linear")],
    ("linear", TFIDF, "model.features.0.sizes", [[1, 3]]),
    ("linear", TFIDF, "model.features.0.skips", [[2]]),
    ("linear", TFIDF, "model.features.0.min_count", [3]),
    ("linear", TFIDF, "model.features.0.max_size", [9]),
    ("linear", TFIDF, "model.features.0.weighting", ["count", "mean"]),
    ("linear", TFIDF, "model.features.0.label_ratio", [True]),
    *[("linear", TFIDF, f"model.features.0.{key}", [0.5]) for key in ("idf_power", "scale", "dropout")],
    ("linear", {}, "model.word_dropout", [0.99]),
    ("naive_bayes", {}, "model.alpha", [0.1]),
    *[
        ("fasttext", {}, f"model.{key}", [value])
        for key, value in (("word_ngrams", 1), ("bucket", 9), ("max_words", 9))
    ],
    *[("fasttext", {"model.minn": 2, "model.maxn": 4}, f"model.{key}", [3]) for key in ("minn", "maxn")],
    ("cnn", {}, "model.widths", [[2]]),
    ("cnn", {}, "model.filters", [3]),
    ("cnn", {}, "model.pooling", ["sum", "mean", "min"]),
    ("cnn", {}, "model.activation", ["tanh"]),
    ("cnn", {}, "model.word_dropout", [0.99]),
    ("cnn", {}, "train.precision", ["bfloat16"]),
    ("rnn", {}, "model.cell", ["elman", "gru"]),
    ("rnn", {}, "model.pooling", ["mean"]),
    *[("rnn", {}, f"model.{key}", [value]) for key, value in (("state", 3), ("layers", 2), ("bidirectional", True))],
    *[("attention", {}, f"model.{key}", [3]) for key in ("queries", "key_dim")],
    *[("ngram_lm", {}, f"model.{key}", [True]) for key in ("tied", "unigram_bias", "across_lines", "shortcut")],
    *[("ngram_lm", {}, f"model.{key}", [2, 3]) for key in ("context", "history", "direct_order")],
    ("ngram_lm", {}, "model.embedding.dropout", [0.5]),
    ("ngram_lm", {"model.across_lines": True}, "model.line_start_rate", [0.9]),
    ("ngram_lm", {"model.history": 5}, "model.decay", [0.5]),
    ("ngram_lm", {"model.direct_order": 2}, "model.direct_size", [128]),
    ("ngram_lm", {}, "train.softmax", ["sampled"]),
    ("ngram_lm", {"train.softmax": "sampled"}, "train.negatives", [1]),
    ("ngram_lm", {}, "train.precision", ["bfloat16"]),
    ("rnn_lm", {}, "model.cell", ["elman", "gru"]),
    *[("rnn_lm", {}, f"model.{key}", [value]) for key, value in (("span", 9), ("layers", 2), ("across_lines", True))],
    *[("class_lm", {}, f"model.{key}", [2]) for key in ("classes", "iterations")],
    ("kneser_ney", {}, "model.order", [1, 2]),
    ("kneser_ney", {"mix": [{"model": {"type": "class_lm"}}]}, "mix.0.weight", [0.3, 0.6]),
    ("dan", {"mix": [{"model": {"type": "naive_bayes"}}]}, "mix.0.weight", [0.3]),
    ("dan", LAST, "train.epochs", [1]),
    ("dan", {}, "train.batch_size", [107]),
    ("dan", {}, "train.optimizer.type", ["sgd", "adagrad", "rmsprop", "adadelta"]),
    ("dan", optimizer("adam", weight_decay=0.1), "train.optimizer.type", ["adamw"]),
    *[("dan", {}, f"train.optimizer.{key}", [0.1]) for key in ("lr", "weight_decay", "eps")],
    ("dan", {}, "train.optimizer.betas", [[0.5, 0.5]]),
    ("dan", optimizer("sgd"), "train.optimizer.momentum", [0.9]),
    ("dan", optimizer("sgd", momentum=0.9), "train.optimizer.nesterov", [True]),
    ("dan", optimizer("adagrad"), "train.optimizer.rowwise", [True]),
    *[("dan", optimizer(kind), "train.optimizer.rho", [0.5]) for kind in ("rmsprop", "adadelta")],
    ("dan", {}, "train.table_optimizer", [{"type": "sgd"}]),
    ("dan", {"train.batch_size": 4}, "train.sparse_updates", [False]),
    ("dan", LAST, "train.schedule.type", ["step", "exponential", "inverse_time", "linear", "cosine"]),
    ("dan", {}, "train.schedule.warmup_steps", [5]),
    *[("dan", {}, f"train.{key}", [1e-3]) for key in ("clip_norm", "clip_value", "l2", "max_norm")],
    ("dan", {}, "train.loss", ["hinge", "squared_hinge", "perceptron"]),
    ("dan", {}, "train.label_smoothing", [0.2]),
    ("dan", {}, "train.class_weights", [{"food": 5}]),
    ("dan", {}, "train.max_steps", [3]),
    ("dan", {}, "train.max_minutes", [1e-9]),
    ("dan", {}, "train.refit", [True]),
    ("dan", {}, "train.table_storage", ["float16", "int8"]),
    ("dan", {}, "predict.calibrate", [False]),
]


def shape(name):
    return lambda model: model._run.parts[0].arrays[name].shape


def featurizer(model):
    return model._run.parts[0].featurizer


def words(model):
    return sorted(featurizer(model).vocabulary.words)


def ngrams(model):
    return len(featurizer(model).bags[0].index)


def history(key):
    return lambda model: [json.loads(line)[key] for line in (model.path / "metrics.jsonl").read_text().splitlines()]


def tokens(model):
    return model.tokenize("Aa b")


ROWS = [("a b c", "x"), ("a b d", "y"), ("a c c", "x"), ("a d b", "y")]
UNIGRAMS = {"model.features": [{"type": "word_ngrams", "sizes": [1], "min_count": 1}]}
# A type, its keys, something to observe of the model, and what that must be. Formulas are in test_formulas.py.
EFFECTS = [
    ("dan", {}, tokens, ["aa", "b"]),
    ("dan", {"tokenizer.lowercase": False}, tokens, ["Aa", "b"]),
    ("dan", {"tokenizer.type": "character"}, tokens, ["a", "a", " ", "b"]),
    ("dan", {"tokenizer.max_tokens": 1}, tokens, ["aa"]),
    ("dan", {}, words, ["a", "b", "c", "d"]),
    ("dan", {"tokenizer.min_count": 3}, words, ["a", "b", "c"]),
    ("dan", {"tokenizer.max_size": 1}, words, ["a"]),
    ("dan", {"model.embedding.dim": 9}, shape("words.weight"), (6, 9)),
    ("dan", {"model.hidden": [5, 7]}, shape("output.weight"), (2, 7)),
    ("dan", {"model.bias": False}, lambda model: [n for n in model._run.parts[0].arrays if "bias" in n], []),
    ("dan", {"model.words": False, **UNIGRAMS}, words, []),
    ("linear", UNIGRAMS, ngrams, 4),
    ("linear", UNIGRAMS | {"model.features.0.max_size": 3}, ngrams, 3),
    ("linear", UNIGRAMS | {"model.features.0.min_count": 4}, ngrams, 1),
    ("cnn", {"model.widths": [2, 5], "model.filters": 3}, shape("encoder.weight"), (7, 3, 8)),
    ("rnn", {"model.cell": "gru", "model.state": 5}, shape("encoder.cells.0.weight_hh_l0"), (15, 5)),
    ("rnn", {"model.cell": "lstm", "model.state": 5}, shape("encoder.cells.0.weight_hh_l0"), (20, 5)),
    ("attention", {"model.queries": 3, "model.key_dim": 5}, shape("encoder.queries.weight"), (3, 5)),
    ("dan", {"train.epochs": 3, "train.batch_size": 3}, history("step"), [2, 4, 6]),
    ("dan", {"train.batch_size": 1, "train.max_steps": 6}, history("step"), [4, 6]),
    ("dan", {"train.batch_size": 1, "train.max_minutes": 1e-9}, history("step"), [1]),
    ("dan", {"train.schedule.warmup_steps": 4}, history("lr"), pytest.approx([0.005, 0.01])),
    ("dan", {"train.table_storage": "float16"}, lambda model: model._run.parts[0].arrays["words.weight"].dtype, "f2"),
]


@pytest.mark.parametrize(
    ("kind", "keys", "observe", "expected"), EFFECTS, ids=[f"{e[0]}-{[*e[1]][-1:]}" for e in EFFECTS]
)
def test_an_option_has_its_effect(fit, kind, keys, observe, expected):
    assert observe(fit(kind, {"data.split.valid": 0, **keys}, ROWS)) == expected


@pytest.mark.parametrize(("init", "deviation"), [("uniform", 0.5 / 3**0.5), ("normal", 0.5)])
def test_a_frozen_table_keeps_its_starting_spread(fit, init, deviation):
    embedding = {"dim": 400, "init": init, "scale": 0.5, "freeze": True}
    table = fit("dan", {"model.embedding": embedding})._run.parts[0].arrays["words.weight"]
    assert table[2:].std() == pytest.approx(deviation, rel=0.05)


def test_a_language_model_reads_as_many_words_as_its_context(fit):
    for context, is_heard in ((1, False), (2, True)):
        model = fit("ngram_lm", {"model.context": context})
        assert (model.next_words("cat the") != model.next_words("dog the")) == is_heard


def behaviour(model):
    texts = ["The old CAT sang .", "the small dog buried a bone .", "Soup goal laptop bread the very new cheeses"]
    if hasattr(model, "score"):
        return tuple(score.log_prob for score in model.score(texts))
    return tuple(p for prediction in model.predict(texts, top_k="all") for p in prediction.probabilities.values())


@pytest.mark.parametrize("kind", ["dan", "cnn", "rnn", "attention", "ngram_lm", "rnn_lm", "class_lm"])
def test_the_same_seed_gives_the_same_model(fit, kind):
    keys = {} if kind == "class_lm" else {"model.dropout": 0.3}
    assert behaviour(fit(kind, keys)) == behaviour(fit(kind, keys)) != behaviour(fit(kind, keys | {"seed": 1}))


def test_no_option_is_left_without_a_test():
    dotted = [key for key in schema.dotted_keys([Config]) if not key.startswith(("data", "sweep", "mix"))]
    leaves = {key.split(".")[-1] for key in dotted if not any(other.startswith(f"{key}.") for other in dotted)}
    tests = " ".join(path.read_text("utf-8") for path in Path(__file__).parents[1].rglob("test_*.py"))
    assert leaves - set(re.findall(r"\w+", tests)) == set()


def changes(kind):
    language = kind.endswith("_lm")
    shared = ("ngram_lm" if language else "linear", "dan", kind)
    own = [st.sampled_from([base | {key: v} for v in values]) for k, base, key, values in OPTIONS if k in shared]
    return st.tuples(st.just(kind), st.lists(st.one_of(own), max_size=5))


@settings(max_examples=120)
@given(st.sampled_from(["linear", "dan", "cnn", "rnn", "attention", "ngram_lm", "rnn_lm"]).flatmap(changes))
def test_any_config_gives_a_model_or_a_config_error(fit, case):
    kind, chosen = case
    with tempfile.TemporaryDirectory() as out:
        try:
            model = fit(kind, {key: value for change in chosen for key, value in change.items()}, out=out)
        except TextnnError as error:
            assert len(chosen) > 1 or kind not in ("dan", "cnn")  # for these, each option is valid alone
            assert re.search(r"(model|train|tokenizer|mix)\b", str(error)) and "\n" not in str(error)
        else:
            assert np.isfinite(behaviour(model)).all()
