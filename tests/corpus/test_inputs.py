"""The road from sources to rows, as `train` and `eval` take it."""

import json
from pathlib import Path

import datasets
import pandas as pd
import pytest

import textnn

QUICK = {"model.type": "naive_bayes"}


def scored_rows(out):
    scores = json.loads((out / "evaluation.json").read_text())
    return {name: scores[name]["figures"]["rows"] for name in ("valid", "test")}


@pytest.mark.parametrize("in_config", [False, True])
def test_held_out_rows_may_be_objects(in_config, topics, tmp_path):
    valid, test = topics[:6], pd.DataFrame(topics[6:15], columns=["text", "label"])
    if in_config:
        textnn.train(
            {"data": {"train": topics, "valid": valid, "test": test}, "model": {"type": "naive_bayes"}}, tmp_path
        )
    else:
        textnn.train(topics, tmp_path, overrides=QUICK | {"data.valid": valid, "data.test": test})
    assert scored_rows(tmp_path) == {"valid": 6, "test": 9}


def test_a_dataset_dict_and_a_column_are_rows(topics, tmp_path):
    rows = datasets.Dataset.from_list([{"text": text, "label": label} for text, label in topics])
    splits = datasets.DatasetDict(train=rows, test=rows.take(9))
    assert len(textnn.train(splits, tmp_path / "a", overrides=QUICK | {"data.test": splits}).labels) == 3
    assert scored_rows(tmp_path / "a")["test"] == 9
    assert textnn.train(rows["text"], tmp_path / "b", overrides={"model.type": "kneser_ney"}).score("soup")


def test_the_test_rows_may_be_a_file_per_label(cli, files):
    Path("food.txt").write_text("bread and soup\n")
    Path("sport.txt").write_text("goal for the team\n")
    cli("train", files / "topics.csv", "model.type=naive_bayes", "data.test=[food.txt,sport.txt]", "--out", "run")
    assert cli("eval", "run", "--json").json["accuracy"] == 1


def test_a_child_spells_labels_as_its_parent(tmp_path):
    keys = {"model.type": "linear", "train.epochs": 1}
    textnn.train([(f"text {n}", f"{n % 2}.0") for n in range(8)], tmp_path / "a", overrides=keys)
    rows = [(f"more {n}", n % 2) for n in range(8)]
    assert list(textnn.train(rows, tmp_path / "b", overrides={"train.init_from": str(tmp_path / "a")}).labels) == [
        "0.0",
        "1.0",
    ]


def test_weights_of_nothing_and_an_empty_column_of_numbers_are_refused(fit, topics):
    rows = [{"text": text, "label": label, "w": 0, "a": None, "b": n} for n, (text, label) in enumerate(topics)]
    with pytest.raises(textnn.TextnnError, match="every training row has a weight of 0"):
        fit("linear", {"data.weight": "w"}, rows)
    with pytest.raises(textnn.TextnnError, match="fewer than two values of 'a'"):
        fit("linear", {"data.label": ["a", "b"], "data.label_type": "number"}, rows)


def test_eval_takes_the_column_whose_values_the_model_knows_or_stops(cli, fit, topics):
    run = fit("naive_bayes").path

    def table(header, pattern):
        rows = (pattern.format(text, label, "ab"[n % 2]) for n, (text, label) in enumerate(topics))
        Path("new.csv").write_text("\n".join([header, *rows]))
        return "new.csv"

    for other in ("company", "category", "label"):
        assert cli("eval", run, table(f"text,team,{other}", "{0} x,{1},{2}"), "--json").json["accuracy"] == 1
    cli("eval", run, table("text,company", "{0} x,{2}")).refused("no column holds the model's labels", "data.label")
    assert cli("eval", run, "new.csv", "data.label=company", "--json").json["accuracy"] == 0
    for command in ("eval", "review"):
        cli(command, run, table("text,team,guess", "{0} x,{1},{1}")).refused("team, guess")


def test_a_run_with_several_labels_to_a_row_splits_joined_ones(fit, topics):
    model = fit("linear", {"train.epochs": 20}, [(text, [label, "any"]) for text, label in topics])
    joined = model.evaluate([(f"{text} x", f"{label},any") for text, label in topics])
    assert joined == model.evaluate([(f"{text} x", [label, "any"]) for text, label in topics])
