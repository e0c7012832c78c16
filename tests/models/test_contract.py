"""What every type of model must do. The types come from the config's union, so a new one is checked too."""

import json
import pickle
from collections import Counter
from typing import get_args

import numpy as np
import pytest
from scipy.stats import chisquare

import textnn
from textnn.config.classifiers import ClassifierConfig
from textnn.config.keys import type_names
from textnn.config.language_models import LanguageConfig
from textnn.runtime.heads import logit_count
from textnn.runtime.ragged import Ragged

BAGS = [{"type": "word_ngrams", "weighting": "tfidf"}, {"type": "char_ngrams"}]
CLASSIFIERS = [(type_names(config)[0], {}) for config in get_args(ClassifierConfig)] + [
    ("cnn", {"model.embedding.subwords": [3], "model.features": BAGS, "model.pooling": ["mean", "min"]}),
    ("dan", {"model.words": False, "model.features": BAGS}),
    ("rnn", {"model.bidirectional": True, "model.layers": 2, "model.pooling": ["last", "max"]}),
    ("dan", {"mix": [{"model": {"type": "cnn"}}, {"model": {"type": "naive_bayes"}}], "train.refit": True}),
]
LANGUAGE_MODELS = [(type_names(config)[0], {}) for config in get_args(LanguageConfig)] + [
    ("ngram_lm", {"model.hidden": [], "model.direct_order": 2, "model.direct_size": 6400}),
    ("ngram_lm", {"model.history": 9, "model.decay": [0.5, 0.9], "model.tied": True, "model.across_lines": True}),
    ("ngram_lm", {"train.softmax": "sampled", "model.tied": True, "mix": [{"model": {"type": "kneser_ney"}}]}),
    ("rnn_lm", {"model.across_lines": True, "model.span": 16, "train.softmax": "sampled", "model.cell": "gru"}),
]
AWKWARD = ["", " ", "soup", "unheard of", "goal " * 3000, "<pad> </s> 🙂", "a\nb"]


def trained(request, fit):
    kind, keys = request.param
    return fit(
        kind,
        keys
        | ({} if kind in ("naive_bayes", "class_lm", "kneser_ney") else {"train.epochs": 12, "train.metric": "last"}),
    )


@pytest.fixture(scope="module", params=CLASSIFIERS, ids=lambda case: f"{case[0]}{len(case[1])}")
def classifier(request, fit):
    return trained(request, fit)


@pytest.fixture(scope="module", params=LANGUAGE_MODELS, ids=lambda case: f"{case[0]}{len(case[1])}")
def language_model(request, fit):
    return trained(request, fit)


def probabilities(model, texts):
    return np.array([[p.probabilities[name] for name in model.labels] for p in model.predict(texts, top_k="all")])


def assert_every_parameter_had_a_gradient(model):
    records = [json.loads(line) for line in (model.path / "metrics.jsonl").read_text().splitlines()]
    for number, part in enumerate(model._run.parts):
        moved = {name for r in records if r["part"] == number for name, norm in r["gradient_norms"].items() if norm}
        assert moved == dict(model._run.backend.module(part, logit_count(model._run.heads)).named_parameters()).keys()


def test_a_classifier_learns(classifier, topics):
    assert classifier.evaluate(topics)["accuracy"] > 0.95
    assert_every_parameter_had_a_gradient(classifier)


def test_a_prediction_is_finite_and_does_not_depend_on_its_batch(classifier):
    together = probabilities(classifier, AWKWARD)
    np.testing.assert_allclose(together.sum(axis=1), 1)
    np.testing.assert_allclose(together, [probabilities(classifier, [text])[0] for text in AWKWARD], atol=1e-5)
    np.testing.assert_allclose(probabilities(classifier, ["", ""]), together[[0, 0]], atol=1e-5)
    assert classifier.predict([]) == []


def test_copies_of_a_classifier_agree(classifier):
    for copy in (textnn.load(classifier.path), pickle.loads(pickle.dumps(classifier))):
        assert copy.predict(AWKWARD, top_k="all") == classifier.predict(AWKWARD, top_k="all")


def test_the_telling_word_explains_the_label(classifier):
    words = {"soup": "food", "goal": "sport", "code": "tech", "apple": "food", "coach": "sport", "laptop": "tech"}
    texts = [f"the  {word} new" for word in words]
    for text, word, prediction in zip(texts, words, classifier.predict(texts, explain=True), strict=True):
        first = prediction.explanation[0]
        assert (prediction.label, first.text, text[first.start : first.end]) == (words[word], word, word)
        assert first.weight > 0
    assert classifier.predict([""], explain=True)[0].explanation == []


def test_a_language_model_learns(language_model, stories):
    assert language_model.evaluate(stories)["perplexity"] < 2.5
    assert_every_parameter_had_a_gradient(language_model)
    real, shuffled, gibberish = language_model.score(["the old cat sang .", "cat . sang old the", "xq zzv kk wq jj"])
    assert real.perplexity < shuffled.perplexity < gibberish.perplexity


def test_next_tokens_sum_to_one_and_agree_with_scores(language_model):
    model = language_model._model
    ids = language_model._encode("the old unheard cat sang .\n\nthe dog buried a bone")
    following = model.next_log_probs(Ragged.of([ids[:length] for length in range(len(ids))]))
    np.testing.assert_allclose(np.exp(following).sum(axis=1), 1, atol=1e-5)
    # Each of those saw a prefix alone, so a score that equals it has seen neither its future nor another row.
    scores = model.log_probs(Ragged.of([ids[::-1], ids, [], ids[:2]]))[len(ids) : 2 * len(ids)]
    np.testing.assert_allclose(scores, following[np.arange(len(ids)), ids], atol=1e-4)


def test_samples_follow_the_probabilities(language_model):
    expected = dict(language_model.next_words("the", top_k=None))
    drawn = Counter(text[4:] or "\n" for text in language_model.sample("the", n=3000, max_tokens=1, seed=1))
    common = [word for word, p in expected.items() if p > 0.01 and word != "<unk>"]
    observed, shares = (np.array([drawn[word] for word in common]), np.array([expected[word] for word in common]))
    assert chisquare(observed, shares / shares.sum() * observed.sum()).pvalue > 0.001
    assert "<unk>" not in drawn


def test_a_score_does_not_depend_on_its_batch_and_copies_agree(language_model):
    together = [score.log_prob for score in language_model.score(AWKWARD)]
    assert np.isfinite(together).all()
    for copy in (textnn.load(language_model.path), pickle.loads(pickle.dumps(language_model))):
        assert [copy.score(text)[0].log_prob for text in AWKWARD] == pytest.approx(together, rel=1e-5)
    assert language_model.sample("Qwerty zxcv", seed=0)[0].startswith("Qwerty zxcv")
