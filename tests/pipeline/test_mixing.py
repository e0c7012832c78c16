import json

import numpy as np
import pytest
from scipy.special import softmax

import textnn
from textnn.corpus.examples import LabelColumn
from textnn.objectives import objective_of
from textnn.pipeline.mixing import fit_factors
from textnn.runtime.heads import Number, OneLabel, SeveralLabels
from textnn.runtime.ragged import Ragged

LABELS = ["a", "b", "c"]
USELESS = {"type": "naive_bayes", "features": [{"type": "word_ngrams", "sizes": [11], "weighting": "count"}]}


def problem(kind, rows):
    """Three parts' logits, and targets drawn from 1, 3 and 0 times those."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(3, rows, 1 if kind is Number else 3))
    truth = np.tensordot([0.5, 1.5, 0], logits, 1)
    if kind is Number:
        labels = Ragged(np.zeros(rows, np.int32), np.arange(rows + 1), truth[:, 0] + random.normal(size=rows))
    elif kind is OneLabel:
        labels = Ragged.of([[random.choice(3, p=row)] for row in softmax(truth, axis=1)])
    else:
        labels = Ragged.of([np.flatnonzero(row) for row in truth > random.logistic(size=truth.shape)])
    names = LABELS[: logits.shape[2]]
    head, column = kind("label", names), LabelColumn([] if kind is Number else names, labels)
    return logits, [head], [objective_of(head).targets(column, np.ones(rows))]


@pytest.mark.parametrize("kind", [OneLabel, SeveralLabels, Number])
def test_many_rows_recover_the_true_weights_and_drop_the_part_that_adds_nothing(kind):
    factors = fit_factors(*problem(kind, 4000))
    assert factors == pytest.approx([0.75, 2.25, 0], abs=0.15)
    assert factors[2] == 0


def test_a_handful_of_rows_leaves_the_safe_weights_nearly_alone():
    assert fit_factors(*problem(OneLabel, 4)) == pytest.approx([1, 1, 1], abs=0.25)


def mixed(fit, rows, *mix, **keys):
    return fit("dan", {"mix": list(mix), "data.split.valid": 0.5, "train.epochs": 4, **keys}, rows)


@pytest.fixture(scope="module")
def noisy(topics):
    """Enough rows to fit weights on, with one label in eight wrong."""
    rows = [(f"{text} n{place}", label) for place, (text, label) in enumerate(topics * 8)]
    return [(text, rows[place - 1][1] if place % 8 == 0 else label) for place, (text, label) in enumerate(rows)]


def test_a_part_that_adds_nothing_is_neither_refitted_nor_stored_and_a_network_keeps_its_vectors(fit, noisy):
    blind = {"model": {"type": "dan"}, "tokenizer": {"max_size": 1}, "train": {"epochs": 2}, "weight": "fitted"}
    model = mixed(fit, noisy, blind, {"model": USELESS, "weight": "fitted"}, **{"train.refit": True})
    loaded = textnn.load(model.path)
    assert [part.weight > 0 for part in loaded._run.parts] == [True, False, False]
    assert len(loaded._run.parts[2].featurizer.bags[0].index) == 0
    records = map(json.loads, (model.path / "metrics.jsonl").read_text().splitlines())
    assert {record["part"] for record in records if record["phase"] == "refit"} == {0}
    assert loaded.embed("soup").shape == (1, 8 + 128)
    assert loaded.predict("cheese soup")[0].label == "food"


def test_given_and_omitted_weights_stay_beside_a_fitted_one(fit, noisy):
    bayes = {"model": {"type": "naive_bayes"}}
    model = mixed(fit, noisy, bayes, bayes | {"weight": 0.2}, bayes | {"weight": "fitted"})
    weights = [part.weight for part in model._run.parts]
    assert weights[:3] == [1, 1, 0.2]
    assert weights[3] != 0.35


def test_with_no_validation_rows_the_safe_weights_stand(fit, topics, capsys):
    model = mixed(fit, topics, {"model": {"type": "naive_bayes"}, "weight": "fitted"}, **{"data.split.valid": 0})
    assert [part.weight for part in model._run.parts] == [1, 0.35]
    assert "no fitting of the mixture's weights" in capsys.readouterr().err
