"""Labels beyond one name a row: numbers, probabilities, weights and rare classes."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

import textnn
from textnn import TextnnError

WORTH = {"awful": -200, "poor": -100, "fine": 0, "good": 100, "superb": 200}
NUMBER = {"data.label_type": "number", "train.epochs": 12}


@pytest.fixture(scope="module")
def prices():
    draw = random.Random(0)
    pairs = (draw.choices(list(WORTH), k=2) for _ in range(300))
    return [
        (f"{a} and {b} w{i}", round(5000 + WORTH[a] + WORTH[b] + draw.gauss(0, 10), 2))
        for i, (a, b) in enumerate(pairs)
    ]


@pytest.fixture(scope="module")
def priced(fit, prices):
    return fit("dan", NUMBER | {"mix": [{"model": {"type": "linear"}}], "predict.calibrate": False}, prices)


def test_a_number_is_predicted_explained_and_reported_in_its_own_units(priced, prices, cli):
    model = textnn.load(priced.path)
    (found,) = model.predict("superb and good", explain=True)
    assert (found.label, found.value) == (None, pytest.approx(5300, abs=60))
    assert (found.explanation[0].text, found.explanation[0].weight > 50) == ("superb", True)
    assert model.probabilities(["superb and good"])[0, 0] == pytest.approx(found.value)
    figures = cli("eval", priced.path, "--json").json
    assert figures["rows"] == 30
    assert figures["mae"] < figures["rmse"] < 40 < figures["baseline_rmse"]
    assert min(figures["pearson"], figures["spearman"]) > 0.95
    assert "Spearman" in cli("eval", priced.path).out
    cli("report", priced.path)
    assert "The greatest errors" in (priced.path / "report.html").read_text()
    cli("eval", priced.path, "--target-precision", 0.9).refused("gives labels")
    with pytest.raises(TextnnError, match="'high'"):
        model.evaluate([("good", "high")])


def test_an_onnx_export_gives_the_number(priced, cli):
    pytest.importorskip("onnxscript")
    from textnn.runtime.onnx import Model

    assert cli("export", priced.path, "--format", "onnx", "--out", "out").status == 0
    assert Model("out").probabilities(["poor"]) == pytest.approx(priced.probabilities(["poor"]), abs=0.01)


def test_a_run_that_starts_from_a_number_keeps_its_units(priced, prices, tmp_path):
    model = textnn.train(prices[:100], tmp_path, overrides={"train.init_from": priced.path, "train.epochs": 1})
    assert model.predict("awful and poor")[0].value == pytest.approx(4700, abs=80)


def test_a_recipe_chooses_a_number_aloud_and_a_config_only_warns(fit, prices, tmp_path, capsys):
    model = textnn.train(prices, tmp_path, overrides={"train.epochs": 3})
    said = capsys.readouterr().err
    assert ("will predict a number" in said, "only one example" in said) == (True, False)
    assert model.evaluate(prices)["spearman"] > 0.9
    coarse = [(text, value // 30 / 3) for text, value in prices]
    assert fit("linear", rows=coarse).predict("good")[0].value is None
    assert "set data.label_type=number" in capsys.readouterr().err
    fit("linear", rows=[*coarse, ("good", "n/a")])
    assert "empty the cells that hold n/a" in capsys.readouterr().err
    with pytest.raises(TextnnError, match="label_type=number"):
        fit("linear", rows=prices)
    textnn.train(prices, tmp_path / "starter", overrides={"model.type": "linear", "train.epochs": 1})
    assert "no effect" not in capsys.readouterr().err


def test_a_sweep_of_numbers_seeks_the_higher_correlation(cli, prices):
    Path("d.csv").write_text("text,label\n" + "".join(f"{text},{round(value)}\n" for text, value in prices))
    Path("c.yaml").write_text("data: {train: d.csv, label_type: number}\nmodel: {type: dan, embedding: {dim: 4}}")
    space = "sweep.space.train.optimizer.lr=[1e-9, 0.05]"
    assert cli("sweep", "c.yaml", space, "train.metric=spearman", "train.epochs=3", "--out", "s").status == 0
    assert "lr: 0.05" in Path("s/best.yaml").read_text()


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("naive_bayes", {"data.label_type": "number"}, "can't give a number"),
        ("dan", NUMBER | {"train.loss": "hinge"}, "train.loss has no effect"),
        ("dan", NUMBER | {"train.metric": "accuracy"}, "a number has no accuracy"),
        ("dan", NUMBER | {"predict.tune_thresholds": True}, "has no effect"),
    ],
)
def test_keys_for_labels_are_refused_beside_a_number(fit, prices, kind, keys, message):
    with pytest.raises(TextnnError, match=message):
        fit(kind, keys, prices)


AS_IT_IS = {"data.split.valid": 0, "predict.calibrate": False}
CONVERGED = {
    "linear": AS_IT_IS | {"train.epochs": 60, "train.batch_size": 100, "train.optimizer.lr": 0.1},
    "naive_bayes": AS_IT_IS,
}


@pytest.mark.parametrize("kind", CONVERGED)
def test_soft_labels_and_weights_set_the_odds(fit, kind):
    soft = fit(kind, CONVERGED[kind], [("same", {"a": 0.75, "b": 0.25})] * 20)
    rows = [{"text": "same", "label": label, "n": n} for label, n in (("a", 3000), ("b", 1000), ("b", 0))] * 10
    weighted = fit(kind, CONVERGED[kind] | {"data.weight": "n"}, rows)
    for model in (soft, weighted):
        assert model.probabilities(["same"])[0] == pytest.approx([0.75, 0.25], abs=0.02)


def test_probabilities_that_exceed_one_make_several_labels(fit):
    model = fit("linear", CONVERGED["linear"], [("same", {"a": 0.9, "b": 0.6}), ("other", {"a": 0.1})] * 10)
    assert model.probabilities(["same"])[0] == pytest.approx([0.9, 0.6], abs=0.05)
    assert model.predict("same")[0].labels == ["a", "b"]


def test_an_empty_list_teaches_that_no_label_applies(fit):
    rows = [(f"{word} w{i}", labels) for i in range(30) for word, labels in (("buy", ["spam"]), ("hello", []))]
    model = fit("linear", {"train.epochs": 10}, rows)
    assert [p.labels for p in model.predict(["buy", "hello"])] == [["spam"], []]
    assert (model.evaluate(rows)["rows"], model.evaluate(rows)["accuracy"]) == (60, 1)


def test_a_rare_label_leads_the_figures_and_gets_a_tuned_threshold(fit, cli):
    draw = np.random.default_rng(0)
    rows = [
        (f"{'odd' if i < 200 else 'usual'} w{i}", "rare" if i < 200 and draw.random() < 0.3 else "no")
        for i in range(1000)
    ]
    keys = {"data.split.valid": 0.4, "train.epochs": 5, "train.batch_size": 50, "tokenizer.min_count": 2}
    plain = fit("linear", keys | {"train.metric": "average_precision"}, rows)
    tuned = fit("linear", keys | {"predict.tune_thresholds": True}, rows)
    assert [p.label for model in (plain, tuned) for p in model.predict(["odd", "usual"])] == ["no", "no", "rare", "no"]
    assert tuned.predict("odd")[0].probability < 0.5
    assert tuned.evaluate(rows)["per_label"]["rare"]["recall"] == 1
    shown = cli("eval", plain.path, "--target-precision", 0.99).out
    assert shown.partition(": ")[2].startswith("average precision for rare")
    point = cli("eval", plain.path, "--target-precision", 0.99, "--json").json["at_precision"]
    assert (point["share"], f"--threshold {point['threshold']}" in shown) == (pytest.approx(0.8, abs=0.05), True)
    cli("eval", plain.path, "--target-precision", 95).refused("such as 0.95")
    cli("report", plain.path)
    page = (plain.path / "report.html").read_text()
    assert page.index("Average precision") < page.index("Accuracy") < page.index("Precision at each recall")
    mistake = json.loads((plain.path / "evaluation.json").read_text())["valid"]["details"]["heads"]["label"][
        "mistakes"
    ][0]
    assert re.search(rf">{mistake['row']}</td>\s*<td[^>]*>{re.escape(rows[mistake['row'] - 1][0])}<", page)


def test_a_test_row_that_holds_no_number_is_refused_before_training(prices, tmp_path, capsys):
    with pytest.raises(TextnnError, match="sold out"):
        textnn.train(prices, tmp_path, overrides={"data.test": [("good", "5100.5"), ("fine", "sold out")]})
    assert "epoch" not in capsys.readouterr().err


def ratings(count, seed):
    draw, worth = np.random.default_rng(seed), {"awful": -1, "poor": -0.5, "fine": 0.5, "superb": 1}
    chosen = [draw.choice(list(worth), 2).tolist() for _ in range(count)]
    filler = ["the", "film", "was", "and", "a", "plot"]
    return [
        (
            " ".join([*words, *draw.choice(filler, 5)]),
            round(2.5 + sum(map(worth.get, words)) + draw.uniform(-0.5, 0.5), 3),
        )
        for words in chosen
    ]


def test_values_stay_on_the_scale_of_the_training_rows(fit):
    rows = ratings(200, 0)
    model = fit("linear", {"data.label_type": "number", "data.split.valid": 0, "train.epochs": 8}, rows)
    values = [value for _, value in rows]
    assert [p.value for p in model.predict(["awful " * 20, "superb " * 20])] == [min(values), max(values)]
    assert model.predict("superb " * 20, explain=True)[0].explanation[0].weight > 0


def test_a_row_of_weight_0_has_no_effect(tmp_path):
    rows = [{"text": text, "label": value, "w": 1} for text, value in ratings(100, 0)]
    keys = {"data.weight": "w", "train.epochs": 2}
    clean, spoilt = (
        textnn.train(rows + more, tmp_path / str(len(more)), overrides=keys)
        for more in ([], [{"text": "the unheard film", "label": -9999, "w": 0}])
    )
    assert clean.predict(["superb film", "unheard"]) == spoilt.predict(["superb film", "unheard"])


def test_a_few_high_rows_teach_their_new_word_and_move_nothing_else(tmp_path):
    parent, test = textnn.train(ratings(600, 0), tmp_path / "parent"), ratings(300, 1)
    new = [
        (f"the film was a {words} gem", 4.8) for words in ["plot", "and", "the", "a", "was", "film", "fine", "superb"]
    ]
    child = textnn.train(new * 2, tmp_path / "child", overrides={"train.init_from": tmp_path / "parent"})
    assert child.evaluate(test)["rmse"] < 1.2 * parent.evaluate(test)["rmse"]
    before, after = (model.predict("the film was a gem")[0].value for model in (parent, child))
    assert after > before + 0.3
