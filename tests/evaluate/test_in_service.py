"""A model after training: tested on the future, compared, watched, and unsure."""

import random
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import textnn
from tests.conftest import topic_rows
from textnn import TextnnError

BAYES = {"model.type": "naive_bayes"}
FOREIGN = [f"quarterly revenue grew {number} percent overseas" for number in range(60)]


def noisy(count, seed, wrong=0.1):
    """Each text is unique, and some labels are wrong."""
    draw = random.Random(seed)
    rows = [(f"{text} n{seed}x{number}", label) for number, (text, label) in enumerate(topic_rows(count, seed))]
    return [(text, draw.choice(["food", "sport", "tech"]) if draw.random() < wrong else label) for text, label in rows]


def dated(rows, written="%Y-%m-%d", a_day=4):
    days = [date(2024, 1, 1) + timedelta(number // a_day) for number in range(len(rows))]
    return pd.DataFrame(rows, columns=["text", "label"]).assign(day=[f"{day:{written}}" for day in days])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return textnn.train(noisy(1500, 0), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    rows = [(text, "food" if label == "tech" and n % 9 else label) for n, (text, label) in enumerate(noisy(300, 1))]
    return textnn.train(rows, tmp_path_factory.mktemp("run"), overrides=BAYES)


@pytest.mark.parametrize("written", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %B %Y", "%b %d, %Y 10:15 AM", "%Y%m%d"])
def test_the_latest_rows_are_held_out_however_dates_are_written(written, tmp_path):
    table = dated(noisy(400, 0, wrong=0), written)
    table.loc[360:, "label"] = "food"  # which only a split by time validates on
    keys = BAYES | {"data.split.time": "day", "data.text": "text", "data.label": "label"}
    figures = textnn.train(table.sample(frac=1, random_state=0), tmp_path, overrides=keys).evaluate()
    assert (figures["rows"], figures["per_label"]["food"]["support"]) == (40, 40)


def test_rows_of_one_moment_stay_together_and_the_refit_never_adds_the_test_rows(tmp_path):
    table = dated(noisy(400, 0), a_day=25)
    keys = {"data.split.time": "day", "data.split.test": 0.1, "data.text": "text", "data.label": "label"}
    model = textnn.train(table, tmp_path, overrides=keys)
    tested = model.evaluate()["rows"]
    assert tested in (25, 50)
    assert [model.evaluate(rows)["trained_on"] for rows in (table[:-tested], table[-tested:])] == [400 - tested, 0]


@pytest.mark.parametrize(
    ("cell", "mentions"),
    [("03/04/2024", ["day-first or month-first"]), ("soon", ["line 7", "soon"]), ("", ["line 7", "empty"])],
)
def test_an_unclear_date_is_named(cli, cell, mentions):
    table = dated(noisy(40, 0))
    table.loc[5, "day"] = cell
    table.to_csv("rows.csv", index=False)
    cli("train", "rows.csv", "data.split.time=day").refused("day", *mentions)


def test_inspect_points_out_dates(cli):
    dated(noisy(80, 0)).to_csv("rows.csv", index=False)
    assert "data.split.time=day" in cli("inspect", "rows.csv").out


def test_figures_by_value_and_by_month_are_those_of_their_rows(model):
    table = dated(noisy(300, 2)).assign(desk=["north", "south", "south"] * 100)
    for column, groups in (("desk", table.desk), ("day", table.day.str[:7])):
        found = model.evaluate(table, by=column)["by"]
        assert list(found) == sorted(set(groups))
        for name, rows in table.groupby(groups):
            alone = model.evaluate(rows)
            for key in ("rows", "accuracy", "accuracy_interval"):
                assert found[name][key] == pytest.approx(alone[key])


def test_a_comparison_leaves_out_what_either_trained_on_and_gates(model, weak, cli):
    new = noisy(300, 2)
    found = model.evaluate(new + noisy(1500, 0)[:50] + noisy(300, 1)[:100], against=weak)["against"]
    assert found["difference"] == pytest.approx(
        model.evaluate(new)["accuracy"] - weak.evaluate(new)["accuracy"], abs=0.02
    )
    assert found["rows"] < 320 and 0 < found["interval"][0] < found["difference"] and found["p_value"] < 0.01
    assert found["gained"][0]["label"] == "tech"
    pd.DataFrame(new, columns=["text", "label"]).to_csv("new.csv", index=False)
    for one, other, status in ((model, weak, 0), (weak, model, 1), (model, model, 0)):
        arguments = one.info["path"], "new.csv", "--against", other.info["path"], "--fail-if-worse"
        assert cli("eval", *arguments).status == status


def test_numbers_and_language_models_compare_too(fit, stories, model):
    def rated(seed):
        return [(text, 1.5 * len(label) + len(text) % 3 / 7) for text, label in noisy(200, seed, wrong=0)]

    keys = {"data.label_type": "number"}
    good, poor = (fit("linear", keys | {"train.epochs": epochs}, rated(0)) for epochs in (30, 1))
    found = good.evaluate(rated(1), against=poor)["against"]
    assert found["metric"] == "rmse" and found["interval"][0] > 0
    good, poor = (fit("kneser_ney", {"model.order": order}) for order in (3, 1))
    assert poor.evaluate([f"{line} the cat" for line in stories], against=good)["against"]["interval"][1] < 0
    with pytest.raises(TextnnError, match="another kind"):
        model.evaluate(noisy(30, 2), against=good)


def test_foreign_texts_are_none_of_these(model, cli):
    own = model.predict([text for text, _ in noisy(600, 2)], reject=0.05, threshold=0)
    assert 0.01 < np.mean([p.label is None for p in own]) < 0.12
    assert all(p.label is None and p.familiarity < 0.05 for p in model.predict(FOREIGN, reject=0.05, threshold=0))
    assert cli("predict", model.info["path"], FOREIGN[0], "--reject", 0.05).out.startswith("(none of these)")
    older = Path(__file__).parents[1] / "runs/format_1/linear"
    cli("predict", older, "soup", "--reject", 0.05).refused("Train it again")


def test_the_kept_threshold_applies_wherever_none_is_given(cli):
    unclear = [(f"the very {number}", label) for number, (_, label) in enumerate(noisy(500, 3))]
    model = textnn.train(noisy(1000, 0, wrong=0) + unclear, "run", overrides=BAYES | {"predict.target_precision": 0.9})
    threshold = model.info["heads"]["label"]["threshold"]
    assert threshold == model.evaluate(target_precision=0.9)["at_precision"]["threshold"]
    assert model.predict("the very")[0].label is None and model.predict("unheard", threshold=0)[0].label
    assert cli("predict", model.info["path"], "the very").out.startswith("(unsure)")


def test_drift_is_found_with_no_labels(model, cli):
    Path("same.txt").write_text("".join(f"{text}\n" for text, _ in noisy(200, 2)))
    Path("other.txt").write_text("\n".join(FOREIGN))
    same, other = (cli("inspect", model.info["path"], name, "--json").json for name in ("same.txt", "other.txt"))
    assert (same["drift"], other["drift"], other["unfamiliar"]) == (False, True, 1)
    assert other["new_words"]["revenue"] == 60
    assert "revenue" in cli("inspect", model.info["path"], "other.txt").out


def test_a_shift_of_the_labels_is_named_though_the_wording_is_the_same(model, cli):
    rows = noisy(300, 2, wrong=0)
    for name, kept in {"all.txt": rows, "food.txt": [row for row in rows if row[1] == "food"]}.items():
        Path(name).write_text("".join(f"{text}\n" for text, _ in kept))
    assert "shifted" not in cli("inspect", model.info["path"], "all.txt").out
    assert "shifted: food" in " ".join(cli("inspect", model.info["path"], "food.txt").out.split())


def test_a_run_of_a_table_describes_itself(model, cli):
    info = model.info
    assert info == cli("inspect", info["path"], "--json").json
    assert (info["labels"], info["score"]["accuracy"]) == (["food", "sport", "tech"], model.evaluate()["accuracy"])
    assert f"{info['score']['accuracy']:.1%}" in cli("inspect", info["path"]).out


def test_a_report_on_new_rows_names_mistakes_by_their_ids(model, cli):
    table = pd.DataFrame(noisy(30, 2, wrong=0), columns=["text", "label"]).assign(
        id=[f"T-{n}" for n in range(700, 730)]
    )
    table.loc[3, "label"] = "tech"
    table.to_csv("new.csv", index=False)
    assert cli("report", model.info["path"], "--data", "new.csv", "--out", "month.html").status == 0
    page = Path("month.html").read_text("utf-8")
    assert "T-703" in page and "T-704" not in page


def test_unsure_texts_get_the_fallbacks_answer_in_order(model, weak, cli, fit):
    texts = [text for text, _ in noisy(90, 2)]
    alone, theirs = weak.predict(texts), model.predict(texts, threshold=0)
    threshold = float(np.median([p.probability for p in alone])) + 1e-9
    together = weak.predict(texts, threshold=threshold, fallback=model)
    assert [p.deferred for p in together] == [p.probability < threshold for p in alone]
    expected = [b if own.deferred else a for a, b, own in zip(alone, theirs, together, strict=True)]
    assert [(p.label, p.probability) for p in together] == [(p.label, pytest.approx(p.probability)) for p in expected]
    figures = weak.evaluate(noisy(90, 2), threshold=threshold, fallback=model)
    assert figures["accuracy"] == pytest.approx(
        np.mean([p.label == y for p, (_, y) in zip(together, noisy(90, 2), strict=True)])
    )
    other = fit("naive_bayes", {"data.label_map": {"tech": "code"}})
    cli("predict", weak.info["path"], "soup", "--threshold", 0.9, "--fallback", other.path).refused("labels")
    cli("predict", weak.info["path"], "soup", "--fallback", model.info["path"]).refused("threshold")


def test_runs_that_read_other_columns_or_labels_are_not_set_beside_each_other(cli, fit, topics):
    rows = [{"title": text.split()[0], "text": text, "label": label} for text, label in topics]
    pd.DataFrame(rows).to_csv("rows.csv", index=False)
    plain, title = (fit("linear", {"data.text": column}, rows).path for column in ("text", "title"))
    cli("eval", plain, "rows.csv", "--fallback", title).refused("trained on title", "given text")

    merge = {"data.text": "text", "data.label_map": {"tech": "sport"}}
    cli("eval", plain, "rows.csv", "--against", fit("linear", merge, rows).path).refused("data.label_map")
    for key in ("train.teacher", "train.init_from"):
        cli("train", "rows.csv", f"{key}={plain}", "data.label_map={tech: sport}").refused("gives tech", "same map")
