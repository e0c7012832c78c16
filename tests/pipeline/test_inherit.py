import json
from pathlib import Path

import numpy as np
import pytest

import textnn

RELEASED = Path(__file__).parents[1] / "runs/format_1"
NEW = [(f"{word} w{i}", "art") for i in range(10) for word in ("painting", "sculpture")]
TFIDF = {"model.features": [{"type": "word_ngrams", "weighting": "tfidf", "label_ratio": True}]}


def test_old_ngrams_keep_their_factors_and_the_parents_calibration_stays(fit, topics, tmp_path):
    parent, texts = fit("linear", TFIDF), [text for text, _ in topics]
    start = {"train.init_from": parent.path, "train.optimizer.lr": 1e-12}
    child = textnn.train(topics[:12], tmp_path, overrides=start | {"data.split.valid": 0.25})
    before, after = ([p.probability for p in model.predict(texts)] for model in (parent, child))
    assert after == pytest.approx(before, rel=1e-3)


def test_naive_bayes_adds_to_its_counts(fit, topics, tmp_path):
    whole = {"data.split.valid": 0}
    parent, together = (fit("naive_bayes", whole, rows) for rows in (topics, topics + NEW + topics[:3]))
    child = textnn.train(NEW + topics[:3], tmp_path, overrides=whole | {"train.init_from": parent.path})
    found, expected = (m.predict(["soup painting goal"], top_k="all")[0].probabilities for m in (child, together))
    assert found == pytest.approx(expected, rel=0.02)


def test_few_rows_train_at_a_lower_rate_unless_one_is_given(fit, topics, tmp_path):
    start = {"train.init_from": fit("dan").path}
    for name, keys, rate in (("kept", {}, 0.006), ("given", {"train.optimizer.lr": 0.05}, 0.05)):
        textnn.train(topics[:20], tmp_path / name, overrides=start | keys)
        assert json.loads((tmp_path / name / "metrics.jsonl").read_text().splitlines()[0])["lr"] == pytest.approx(rate)


def test_a_recipe_of_format_1_learns_a_label_and_keeps_its_own(topics, tmp_path):
    start = {"train.init_from": RELEASED / "classifier_recipe", "train.epochs": 3, "mix.0.train.epochs": 3}
    child = textnn.train(NEW + topics[:9], tmp_path, overrides=start)
    assert np.mean([child.predict([text])[0].label == label for text, label in NEW + topics]) > 0.95


@pytest.mark.parametrize("key", ["train.init_from", "train.teacher"])
def test_a_run_that_builds_on_another_reads_its_columns(topics, tmp_path, key):
    priorities = {"food": "low", "sport": "high", "tech": "high"}
    rows = [
        {"subject": text, "text": "see above", "label": label, "priority": priorities[label], "w": 1 + n % 3}
        for n, (text, label) in enumerate(topics)
    ]
    columns = {"data.text": "subject", "data.label": "priority", "data.weight": "w"}
    textnn.train(rows[:60], tmp_path / "first", overrides=columns | {"model.type": "linear"})
    later = [row | {"priority": row["priority"].upper()} for row in rows[60:]]
    keys = {key: tmp_path / "first", "model.type": "linear"}
    told, untold = (textnn.train(later, tmp_path / str(len(more)), overrides=keys | more) for more in (columns, {}))
    assert untold.labels == ["high", "low"]
    assert untold.predict(["soup", "a goal"]) == told.predict(["soup", "a goal"])


def test_a_parents_normalising_is_kept(fit, topics, tmp_path):
    child = textnn.train(topics, tmp_path, overrides={"train.init_from": RELEASED / "dan"})
    assert (child.tokenize("ﬁn"), fit("dan").tokenize("ﬁn"), fit("kneser_ney").tokenize("ﬁn")) == (
        ["ﬁn"],
        ["fin"],
        ["ﬁn"],
    )
