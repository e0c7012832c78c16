"""The models against their equations, and against what they can and can't learn."""

import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from torch.nn import functional as F
from torch.testing import assert_close

from textnn.config.layers import FeedForwardConfig
from textnn.config.training import Sgd, TrainConfig
from textnn.models import naive_bayes, rnn_lm
from textnn.models.layers import FeedForward, initialise, linear
from textnn.ops.table import Tape
from textnn.runtime.features import Tokenized
from textnn.runtime.ragged import Ragged
from textnn.trainer.loop import update
from textnn.trainer.optimizer import Optimizer

ALL_ROWS = {"data.split.valid": 0, "train.epochs": 40}


def test_a_dan_that_sums_is_one_hot_input_times_a_matrix(fit):
    model = fit("dan", {"model.pooling": "sum"})
    (part,) = model._run.parts
    texts, table = ["soup soup goal unheard", ""], torch.from_numpy(part.arrays["words.weight"])
    batch = part.featurizer(Tokenized.of(model._run.tokenizers, {"text": texts}))
    counts = torch.from_numpy(batch.words.matrix(len(table)).toarray())
    assert counts.sum() == 4
    assert_close(torch.from_numpy(model.embed(texts)), counts @ table)


def test_gradients_equal_the_closed_form():
    """y = (Wx)², o = σ(u·y) and L = -log o + λ(‖W‖² + ‖u‖²). A step of SGD at rate 1 subtracts the gradient."""
    config, penalty = FeedForwardConfig(hidden=[3], activation="square", bias=False), 0.1
    network = torch.nn.Sequential(FeedForward(4, config), linear(3, 1, config)).double()
    w, u = (parameter.detach().clone().squeeze() for parameter in network.parameters())
    x = torch.tensor([1.0, -2.0, 0.5, 3.0], dtype=torch.float64)
    (-F.logsigmoid(network(x))).backward()
    update(Optimizer(network, TrainConfig(optimizer=Sgd(lr=1), l2=penalty), []), Tape(), 1.0, 0)
    new_w, new_u = (parameter.detach().squeeze() for parameter in network.parameters())
    y = (w @ x) ** 2
    o = torch.sigmoid(u @ y)
    assert_close(u - new_u, -(1 - o) * y + 2 * penalty * u)
    assert_close(w - new_w, torch.outer(-(1 - o) * u * 2 * (w @ x), x) + 2 * penalty * w)


def test_xor_needs_a_hidden_layer(fit):
    rows = [(f"{a} {b}", str((a == "on") != (b == "up"))) for a in ("on", "off") for b in ("up", "down")] * 8
    assert fit("linear", ALL_ROWS, rows).evaluate(rows)["accuracy"] <= 0.75
    assert fit("dan", ALL_ROWS, rows).evaluate(rows)["accuracy"] == 1


def test_word_order_needs_a_convolution(fit):
    pairs = itertools.product(["dog bites man", "man bites dog"], ["today", "again", "now"])
    rows = [(f"{news} {when}", news[:3]) for news, when in pairs] * 6
    assert fit("dan", ALL_ROWS, rows).evaluate(rows)["accuracy"] <= 0.67
    assert fit("cnn", ALL_ROWS, rows).evaluate(rows)["accuracy"] == 1


def test_twenty_layers_train_with_residuals_and_layer_normalisation(fit, topics):
    deep = {"model.hidden": [16] * 20, "train.epochs": 8, "train.optimizer.lr": 0.01}
    assert fit("dan", deep).evaluate(topics)["accuracy"] < 0.8
    assert fit("dan", deep | {"model.residual": True, "model.layer_norm": True}).evaluate(topics)["accuracy"] > 0.95


@pytest.mark.parametrize("scheme", ["xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"])
def test_initialisation_is_torchs(scheme):
    ours, theirs = torch.empty(2, 30, 50)
    torch.manual_seed(0)
    initialise(ours, scheme, 50, 30)
    torch.manual_seed(0)
    assert_close(ours, getattr(torch.nn.init, f"{scheme}_")(theirs))


def test_the_ngram_model_is_bengios_equation(fit):
    model = fit("ngram_lm", {"model.shortcut": True, "model.context": 2})
    network, vocabulary = model._run.backend.module(model._run.parts[0], 0), model._model.vocabulary
    x = network.words.weight[vocabulary.ids(["old", "the"])].flatten()
    layer, (u, w) = network.hidden.layers[0].linear, network.output.weight.split([12, 16], dim=1)
    y = network.bias + w @ x + u @ torch.tanh(layer.bias + layer.weight @ x)
    assert dict(model.next_words("the old"))["cat"] == pytest.approx(y.softmax(0)[vocabulary.ids(["cat"])], rel=1e-4)


def test_an_rnn_carries_its_state_across_the_pieces_of_a_long_text(fit, stories, monkeypatch):
    model = fit("rnn_lm", {"model.across_lines": True})
    whole = model.evaluate(stories)
    monkeypatch.setattr(rnn_lm, "_PIECE", 5)
    assert model.evaluate(stories)["loss"] == pytest.approx(whole["loss"], rel=1e-5)


@pytest.mark.parametrize("most_dense", [0, 10**6])
def test_naive_bayes_is_scikit_learns(fit, topics, monkeypatch, most_dense):
    monkeypatch.setattr(naive_bayes, "_MOST_DENSE", most_dense)
    model = fit("naive_bayes", {"data.split.valid": 0, "model.alpha": 0.3})
    (texts, labels), counter = zip(*topics, strict=True), CountVectorizer(analyzer=str.split)
    theirs = MultinomialNB(alpha=0.3).fit(counter.fit_transform(texts), labels)
    new = ["soup goal the the", "", "unheard code"]
    ours = [[p.probabilities[label] for label in theirs.classes_] for p in model.predict(new, top_k="all")]
    np.testing.assert_allclose(ours, theirs.predict_proba(counter.transform(new)), atol=1e-5)


def textbook_kneser_ney(lines, order, vocabulary):
    """Chen and Goodman's equations, on dictionaries."""
    padded = [("<s>", *line.split(), "\n") for line in lines]
    raw = Counter(p[i : i + n] for p in padded for n in range(1, order + 1) for i in range(len(p) - n + 1))
    before = Counter(ngram[1:] for ngram in raw)
    counts = {g: c if len(g) == order or g[0] == "<s>" else before[g] for g, c in raw.items() if g != ("<s>",)}
    following = defaultdict(dict)
    for ngram, count in counts.items():
        following[ngram[:-1]][ngram[-1]] = count

    def discount(n, count):
        times, k = Counter(c for g, c in counts.items() if len(g) == n), min(count, 3)
        return k and k - (k + 1) * times[1] / (times[1] + 2 * times[2]) * times[k + 1] / times[k]

    def probability(context, word):
        lower = probability(context[1:], word) if context else 1 / vocabulary
        seen, n = following[context], len(context) + 1
        left = sum(discount(n, count) * times for count, times in Counter(seen.values()).items())
        return (
            (seen.get(word, 0) - discount(n, seen.get(word, 0)) + left * lower) / sum(seen.values()) if seen else lower
        )

    return probability


def test_kneser_ney_is_the_textbooks(fit, capsys):
    draw, words = random.Random(0), [f"w{i}" for i in range(400)]
    lines = [" ".join(draw.choices(words, 1 / np.arange(1, 401), k=draw.randint(1, 9))) for _ in range(500)]
    model = fit("kneser_ney", {"model.order": 3, "data.split.valid": 0}, lines)
    assert "falling back" not in capsys.readouterr().err
    probability = textbook_kneser_ney(lines, 3, len(model._model.vocabulary))
    text = ("<s>", "w0", "w1", "w0", "unheard", "w2", "w0", "w0", "\n")
    ours = model._model.log_probs(Ragged.of([model._encode(" ".join(text[1:]))]))
    assert np.exp(ours) == pytest.approx([probability(text[max(0, i - 2) : i], text[i]) for i in range(1, 9)], rel=1e-5)


@pytest.mark.parametrize("tokens", ["word", "character"])
@pytest.mark.parametrize("lines", [["a b"], ["a b c", "a b", "c"]], ids=["one line", "three lines"])
def test_kneser_ney_on_a_tiny_corpus_names_its_discounts_and_sums_to_one(fit, capsys, lines, tokens):
    model = fit("kneser_ney", {"tokenizer.type": tokens, "model.order": 7}, lines)
    assert "falling back to 0.5, 1.0, 1.5" in capsys.readouterr().err
    assert sum(p for _, p in model.next_words("a b", top_k=None)) == pytest.approx(1)
