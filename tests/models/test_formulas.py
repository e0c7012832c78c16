"""The formulas of docs/techniques.md, written out again in NumPy a word at a time, against what textnn computes."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from textnn.config.classifiers import LinearConfig
from textnn.config.layers import FeedForwardConfig
from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.models.layers import Layer
from textnn.models.network import with_dropout
from textnn.objectives import objective_of
from textnn.ops.table import Tape
from textnn.runtime.features import Features
from textnn.runtime.heads import OneLabel
from textnn.runtime.ragged import Ragged
from textnn.trainer.loop import update
from textnn.trainer.optimizer import Optimizer

WORDS = ["soup", "the", "unheard", "goal", "soup"]
ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(0, x),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(),
    "elu": lambda x: np.where(x > 0, x, np.exp(x) - 1),
    "softplus": lambda x: np.log(1 + np.exp(x)),
    "gelu": lambda x: x * norm.cdf(x),
    "square": lambda x: x**2,
}


class Weights:
    """A trained part's arrays, in float64."""

    def __init__(self, model, number=0):
        self.part = model._run.parts[number]

    def __getitem__(self, name):
        return self.part.arrays[name].astype(np.float64)

    def ids(self, words=WORDS):
        known = self.part.featurizer.vocabulary.words
        return [2 + known.index(word) if word in known else 0 for word in words]

    def vectors(self, words=WORDS):
        return self["words.weight"][self.ids(words)]

    def layer(self, name, x):
        return self[f"{name}.weight"] @ x + self[f"{name}.bias"]

    def normalised(self, name, x):
        return self[f"{name}.weight"] * (x - x.mean()) / np.sqrt(x.var() + 1e-5) + self[f"{name}.bias"]


def assert_scores(model, scores):
    expected = softmax(scores / model._run.heads[0].temperature)
    assert_allclose(model.probabilities(" ".join(WORDS))[0], expected, rtol=2e-4)
    assert np.ptp(expected) > 1e-3


def test_a_perceptron_and_a_mix(fit):
    model = fit("linear", {"mix": [{"model": {"type": "linear"}, "weight": 0.3, "train": {"epochs": 1}}]})
    first, second = (w.vectors().sum(0) + w["bias"] for w in (Weights(model), Weights(model, 1)))
    assert_scores(model, first + 0.3 * second)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_poolings_depth_and_activations(fit, name):
    model = fit("dan", {"model.pooling": ["mean", "max", "min"], "model.hidden": [6, 5], "model.activation": name})
    w, f = Weights(model), ACTIVATIONS[name]
    x = np.concatenate([w.vectors().mean(0), w.vectors().max(0), w.vectors().min(0)])
    h = f(w.layer("hidden.layers.1.linear", f(w.layer("hidden.layers.0.linear", x))))
    assert_scores(model, w.layer("output", h))


def test_residuals_and_a_shortcut(fit):
    model = fit("dan", {"model.hidden": [8, 5], "model.residual": True, "model.shortcut": True})
    w, f = Weights(model), ACTIVATIONS["relu"]
    x = w.vectors().mean(0)
    h = f(w.layer("hidden.layers.1.linear", x + f(w.layer("hidden.layers.0.linear", x))))
    assert_scores(model, w.layer("output", np.concatenate([h, x])))


def test_gating_and_layer_normalisation(fit):
    model = fit("dan", {"model.hidden": [8], "model.gated": True, "model.layer_norm": True})
    w = Weights(model)
    a, b = np.split(w.layer("hidden.layers.0.linear", w.normalised("hidden.layers.0.norm", w.vectors().mean(0))), 2)
    h = w.layer("hidden.layers.0.merge", ACTIVATIONS["relu"](a) * b)
    assert_scores(model, w.layer("output", w.normalised("hidden.norm", h)))


def test_convolution(fit):
    model = fit("cnn", {"model.widths": [3], "model.activation": "tanh"})
    w = Weights(model)
    x = np.pad(w.vectors(), ((2, 2), (0, 0)))
    windows = [sum(w["encoder.weight"][j] @ x[i + j] for j in range(3)) for i in range(len(x) - 2)]
    assert_scores(model, w.layer("output", np.tanh(windows + w["encoder.bias"]).max(0)))


def test_recurrence_in_both_directions(fit):
    model = fit("rnn", {"model.cell": "elman", "model.bidirectional": True})
    w = Weights(model)

    def last_state(cell, vectors):
        h = np.zeros(6)
        for x in vectors:
            biases = w[f"{cell}.bias_ih_l0"] + w[f"{cell}.bias_hh_l0"]
            h = np.tanh(w[f"{cell}.weight_ih_l0"] @ x + w[f"{cell}.weight_hh_l0"] @ h + biases)
        return h

    states = last_state("encoder.cells.0", w.vectors()), last_state("encoder.cells.1", w.vectors()[::-1])
    assert_scores(model, w.layer("output", np.concatenate(states)))


def test_attention(fit):
    model = fit("attention", {"model.queries": 2})
    w = Weights(model)
    keys = np.array([np.tanh(w.layer("encoder.keys", x)) for x in w.vectors()])
    averages = [softmax(keys @ query) @ w.vectors() for query in w["encoder.queries.weight"]]
    assert_scores(model, w.layer("output", np.concatenate(averages)))


def test_subwords(fit):
    model = fit("dan", {"model.embedding.subwords": [2], "model.hidden": []})
    w = Weights(model)
    features = w.part.featurizer
    vectors = []
    for word, own in zip(WORDS, w.vectors(), strict=True):
        rows = w["words.weight"][len(features.vocabulary) + features.subwords.spell([word]).ids]
        vectors.append(own + rows.sum(0) / math.sqrt(len(rows)))
    assert_scores(model, w.layer("output", np.mean(vectors, 0)))


def test_tfidf_with_the_label_ratio(fit, topics):
    bag = {"type": "word_ngrams", "sizes": [1], "weighting": "tfidf", "label_ratio": True, "idf_power": 0.5, "scale": 2}
    model = fit("linear", {"model.features": [bag], "model.words": False, "data.split.valid": 0})
    w = Weights(model)
    texts_with = {
        label: Counter(word for t, own in topics if own == label for word in set(t.split())) for label in model.labels
    }
    shares = np.array([counts.total() for counts in texts_with.values()]) / sum(c.total() for c in texts_with.values())
    values, rows = [], []
    for word, count in Counter(word for word in WORDS if word != "unheard").items():
        n = np.array([counts[word] for counts in texts_with.values()])
        idf = 1 + math.log((1 + len(topics)) / (1 + n.sum()))
        values.append((1 + math.log(count)) * idf**0.5 * (0.25 + np.ptp(np.log(1 + n / (3 * shares)))))
        features = w.part.featurizer
        rows.append(w["bags.0.weight"][features.bags[0].index.counts(features.tokenizer([word])).ids[0]])
    assert_scores(model, 2 * np.array(values) / np.linalg.norm(values) @ rows + w["bias"])


def test_dropout_on_nodes_and_on_connections():
    torch.manual_seed(0)
    for key, spread in (("dropout", 40), ("drop_connect", 40 / math.sqrt(40))):  # of a sum of 40 ones, as one or apart
        layer = Layer(40, 4000, FeedForwardConfig(hidden=[1], bias=False, **{key: 0.2}))
        torch.nn.init.ones_(layer.linear.weight)
        first, second = layer(torch.ones(2, 40)).detach()
        assert first.mean() == pytest.approx(40, rel=0.03)
        assert first.std() == pytest.approx(spread * math.sqrt(0.2 / 0.8), rel=0.06)
        assert torch.equal(first, second) == (key == "drop_connect")


def test_dropout_on_words_and_on_ngrams():
    torch.manual_seed(0)
    text = Ragged.of([range(20_000)])
    config = LinearConfig(word_dropout=0.3, features=[{"type": "word_ngrams", "dropout": 0.6}])
    kept = with_dropout(Features(text, (text.weighted(np.ones(20_000)),)), config)
    assert [len(kept.words.ids), len(kept.bags[0].ids)] == pytest.approx([14_000, 8_000], rel=0.03)
    assert_allclose(kept.bags[0].weights, 1 / 0.4)


def test_label_smoothing_with_class_weights():
    scores = np.array([1.0, -0.5, 0.25])
    target = 0.9 * np.array([0, 1, 0]) + 0.1 / 3
    targets, config = Targets(list("abc"), Ragged.of([[1]]), np.ones(1), 3), TrainConfig(label_smoothing=0.1)
    loss = objective_of(OneLabel("", "abc")).loss(torch.tensor(scores[None]), targets, config, np.array([2.0, 5, 7]))
    assert loss == pytest.approx(5 * target @ (logsumexp(scores) - scores))


def sgd(gamma=0.0, nesterov=False):
    def rule(g, theta, state, step):
        v = state["v"] = gamma * state.get("v", 0) + g
        return g + gamma * v if nesterov else v

    return rule


def adagrad(g, theta, state, step):
    state["G"] = state.get("G", 0) + g**2
    return g / (np.sqrt(state["G"]) + 0.1)


def rowwise(g, theta, state, step):
    state["G"] = state.get("G", 0) + (g**2).mean(axis=1, keepdims=True)
    return g / (np.sqrt(state["G"]) + 0.1)


def decayed(state, name, value, rho):
    state[name] = rho * state.get(name, 0) + (1 - rho) * value
    return state[name]


def rmsprop(g, theta, state, step):
    return g / (np.sqrt(decayed(state, "G", g**2, 0.7)) + 0.1)


def adadelta(g, theta, state, step):
    delta = g * np.sqrt(state.get("D", 0) + 0.1) / np.sqrt(decayed(state, "G", g**2, 0.7) + 0.1)
    decayed(state, "D", delta**2, 0.7)
    return delta


def adam(g, theta, state, step):
    m, v = decayed(state, "m", g, 0.6) / (1 - 0.6**step), decayed(state, "v", g**2, 0.8) / (1 - 0.8**step)
    return m / (np.sqrt(v) + 0.1)


ADAM = {"betas": [0.6, 0.8], "eps": 0.1, "weight_decay": 0.3}
STEPS = {
    "sgd": ({"type": "sgd"}, {}, sgd()),
    "momentum": ({"type": "sgd", "momentum": 0.5}, {}, sgd(0.5)),
    "nesterov": ({"type": "sgd", "momentum": 0.5, "nesterov": True}, {}, sgd(0.5, True)),
    "adagrad": ({"type": "adagrad", "eps": 0.1}, {}, adagrad),
    "rowwise": ({"type": "adagrad", "eps": 0.1, "rowwise": True}, {}, rowwise),
    "rmsprop": ({"type": "rmsprop", "rho": 0.7, "eps": 0.1}, {}, rmsprop),
    "adadelta": ({"type": "adadelta", "rho": 0.7, "eps": 0.1}, {}, adadelta),
    "adam": ({"type": "adam", **ADAM}, {}, lambda g, theta, *rest: adam(g + 0.3 * theta, theta, *rest)),
    "adamw": ({"type": "adamw", **ADAM}, {}, lambda g, theta, *rest: adam(g, theta, *rest) + 0.3 * theta),
    "l2": ({"type": "sgd"}, {"l2": 0.2}, lambda g, theta, *_: g + 2 * 0.2 * theta),
    "clip_norm": ({"type": "sgd"}, {"clip_norm": 2.5}, lambda g, *_: g * min(1, 2.5 / np.linalg.norm(g))),
    "clip_value": ({"type": "sgd"}, {"clip_value": 0.5}, lambda g, *_: g.clip(-0.5, 0.5)),
}


@pytest.mark.parametrize("name", STEPS)
def test_four_steps_of_an_optimiser(name):
    rule, keys, change = STEPS[name]
    layer, draw, state = torch.nn.Linear(3, 2, bias=False), np.random.default_rng(0), {}
    optimizer = Optimizer(layer, TrainConfig(optimizer=rule | {"lr": 0.2}, **keys), [])
    theta = layer.weight.detach().double().numpy()
    for step in range(4):
        g = draw.normal(size=(2, 3))
        layer.weight.grad = torch.tensor(g).float()
        update(optimizer, Tape(), 0.5, step)
        theta = theta - 0.2 * 0.5 * change(g, theta, state, step + 1)
    assert_allclose(layer.weight.detach(), theta, atol=1e-5)


def following(model, prefix):
    found = dict(model.next_words(prefix, None))
    return np.array([found[token] for token in ["<unk>", "\n", *model._run.parts[0].featurizer.vocabulary.words]])


def test_tied_embeddings_and_older_words(fit):
    keys = {"model.hidden": [8], "model.context": 1, "model.history": 3, "model.decay": 0.5, "model.tied": True}
    model = fit("ngram_lm", keys)
    w = Weights(model)
    latest_first = w.vectors(["chased", "cat", "old"])
    older = np.array([1, 0.5, 0.25]) / math.sqrt(1 + 0.25 + 0.0625) @ latest_first
    h = np.tanh(w.layer("hidden.layers.0.linear", np.concatenate([latest_first[0], older]))) + w["recall"] * older
    assert_allclose(following(model, "the old cat chased"), softmax(w["words.weight"] @ h + w["bias"]), rtol=2e-4)


def test_latent_classes_and_interpolation(fit):
    model = fit("class_lm", {"mix": [{"model": {"type": "class_lm", "classes": 2}, "weight": 0.3}]})
    first, second = (w["emissions"] @ w["classes"][w.ids(["cat"])[0]] for w in (Weights(model), Weights(model, 1)))
    assert_allclose(following(model, "the old cat"), 0.7 * first + 0.3 * second, rtol=2e-4)


def test_several_labels_have_a_sigmoid_each(fit, topics):
    model = fit("linear", rows=[(text, [label, "any"] if len(text) % 2 else [label]) for text, label in topics])
    w = Weights(model)
    expected = expit((w.vectors().sum(0) + w["bias"]) / model._run.heads[0].temperature)
    assert_allclose(model.probabilities(" ".join(WORDS))[0], expected, rtol=2e-4)
