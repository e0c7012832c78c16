"""Labels as they come: missing, rare, unseen, several to a row and in several columns."""

import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from textnn import TextnnError
from textnn.objectives import objective_of
from textnn.runtime.heads import SeveralLabels

LONGER = {"train.epochs": 15}


def test_figures_are_scikit_learns_and_an_unseen_label_counts_as_wrong(fit, topics, capsys):
    model = fit("dan", {"train.max_steps": 4})
    rows = [*topics, ("soup", "drink"), ("goal", "")]
    figures = model.evaluate(rows)
    warnings = capsys.readouterr().err
    assert all(words in warnings for words in ("count as wrong: drink", "1 row with no label", "was trained on"))
    texts, truth = zip(*rows[:-1], strict=True)
    predictions = model.predict(texts, top_k="all")
    given = [prediction.label for prediction in predictions]
    assert figures["rows"] == len(truth)
    assert 0.3 < figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, given))
    assert figures["macro_f1"] == pytest.approx(metrics.f1_score(truth, given, average="macro"))
    probabilities = [[p.probabilities[label] for label in model.labels] for p in predictions[:-1]]
    assert figures["loss"] == pytest.approx(metrics.log_loss(truth[:-1], probabilities), rel=1e-5)
    theirs = metrics.classification_report(truth, given, output_dict=True, zero_division=0)
    for label, own in figures["per_label"].items():
        assert list(own.values())[:4] == pytest.approx(list(theirs[label].values()))


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (["same"] * 60, {}, "'label' has only one label"),
        ([f"id{i}" for i in range(60)], {}, "'label' has 60 distinct values in 60 rows"),
        (list("abc") * 20, {"data.max_labels": 2}, "raise data.max_labels"),
        (list("ab") * 30, {"train.class_weights": {"c": 2}}, "names c, which no training row has"),
    ],
)
def test_labels_that_cannot_be_learned_are_refused(fit, labels, keys, message):
    with pytest.raises(TextnnError, match=message):
        fit("dan", keys, [(f"text {i}", label) for i, label in enumerate(labels)])


def test_rare_missing_and_empty_rows_are_reported(fit, topics, capsys):
    rows = [*topics, ("a lone poem", "art"), ("no label", ""), ("", "food"), ("soup " * 50, " food ")]
    model = fit("dan", {"tokenizer.max_tokens": 20}, rows)
    warnings = capsys.readouterr().err
    assert model.labels == ["art", "food", "sport", "tech"]
    assert all(w in warnings for w in ("stays in training: art", "1 row has no label", "an empty text", "cut 1 text"))


def test_a_file_sorted_by_label_trains_as_well(fit, topics):
    assert fit("dan", LONGER, sorted(topics, key=lambda row: row[1])).evaluate(topics)["accuracy"] > 0.95


def test_balanced_weights_undo_a_skew(fit):
    rows, keys = ([("same", "common")] * 90 + [("same", "rare")] * 10, {"train.epochs": 60, "train.batch_size": 100})
    plain, balanced = (
        fit("linear", keys | {"train.class_weights": w}, rows).predict("same")[0] for w in (None, "balanced")
    )
    assert (plain.probability, balanced.probability) == pytest.approx((0.9, 0.5), abs=0.04)


def test_each_label_column_has_a_head_and_a_row_may_lack_one(fit, topics):
    rows = [
        {
            "text": f"{text} {'!?'[i % 2]}",
            "topic": label if i % 5 else "",
            "mood": ["loud", "curious"][i % 2] if i % 7 else "",
        }
        for i, (text, label) in enumerate(topics)
    ]
    model = fit("cnn", LONGER | {"data.label": ["topic", "mood"], "mix": [{"model": {"type": "naive_bayes"}}]}, rows)
    heads = model.predict(["the soup dinner ?"])[0].heads
    assert {name: head.label for name, head in heads.items()} == {"topic": "food", "mood": "curious"}
    assert {name: head["rows"] for name, head in model.evaluate(rows)["heads"].items()} == {"topic": 96, "mood": 102}


def test_a_few_rows_do_not_decide_a_rare_labels_threshold():
    """Under true probabilities the best threshold is half the best F1 (Lipton et al. 2014), which is near 0.22 here."""
    draw, labels = np.random.default_rng(0), list("abcdefghijklmnopqrst")
    head, logits = SeveralLabels("label", labels), draw.normal(-6, 2.5, (1000, len(labels)))
    truth = draw.random(logits.shape) < head.probabilities(logits)
    targets = SimpleNamespace(truth=lambda: truth, row_weights=np.ones(len(truth)))
    thresholds = np.array(objective_of(head).best_thresholds(head.probabilities(logits), targets))
    assert np.sqrt(np.square(thresholds - 0.22).mean()) < 0.08  # the rows alone give 0.11


@pytest.mark.parametrize("tune", [False, True])
def test_a_row_may_have_several_labels(fit, topics, tune):
    rows = [*topics, *((f"{a} {b}", [x, y]) for (a, x), (b, y) in pairwise(topics))]
    model = fit("dan", LONGER | {"predict.tune_thresholds": tune, "model.pooling": "max"}, rows)
    both, one = model.predict(["soup bread and goal match", "laptop server"])
    assert (sorted(both.labels), one.labels) == (["food", "sport"], ["tech"])
    assert model.evaluate(rows)["macro_f1"] > 0.9
    assert (json.loads((model.path / "model.json").read_text())["heads"][0]["thresholds"] is not None) == tune


@pytest.mark.parametrize("kind", ["linear", "cnn"])
def test_tags_are_read_beside_their_words(fit, kind):
    rows = [{"text": f"we book w{i}", "pos": f"P {tag} N", "label": tag} for i in range(20) for tag in "NV"]
    model = fit(kind, LONGER | {"data.tags": "pos"} | ({"model.tag_dim": 3} if kind == "cnn" else {}), rows)
    assert [p.label for p in model.predict(["we book it"] * 2, tags=["P V N", "P N N"], explain=True)] == ["V", "N"]
    assert kind == "linear" or model._run.parts[0].arrays["tags.weight"].shape[1] == 3
    with pytest.raises(TextnnError, match="a tag for each word"):
        model.predict(["we book it"])
    with pytest.raises(TextnnError, match="line 41: 2 tags for 3 words"):
        fit(kind, {"data.tags": "pos"}, [*rows, {"text": "we book it", "pos": "P V", "label": "V"}])


def test_calibration_finds_the_true_odds(fit, capsys):
    random = np.random.default_rng(0)
    rows = [(f"{'ab'[i % 2]} w{i}", "ab"[(i + (random.random() < 0.25)) % 2]) for i in range(2000)]
    keys = {"data.split.valid": 0.4, "train.batch_size": 100, "train.label_smoothing": 0.7, "tokenizer.min_count": 2}
    raw, fitted = (fit("linear", keys | {"predict.calibrate": on}, rows).predict("a w")[0] for on in (False, True))
    assert raw.probability < 0.65
    assert fitted.probability == pytest.approx(0.75, abs=0.05)
    assert "calibration are rough" not in capsys.readouterr().err
    assert fit("dan", LONGER)._run.heads[0].temperature >= 0.8
    assert "calibration are rough" in capsys.readouterr().err
