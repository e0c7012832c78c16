"""What a label cell means."""

import json

import numpy as np
import pandas as pd
import pytest

import textnn
from textnn.config.data import DataConfig
from textnn.corpus.inputs import read_data
from textnn.data.reader import Reader
from textnn.data.rows import InMemory


def meanings(source, known=(), **keys):
    """Each row's list of names, or its probabilities by name."""
    if isinstance(source, list):
        source = InMemory("rows", [(f"text {n}", cell) for n, cell in enumerate(source)])
    (rows,) = Reader([source], DataConfig(**keys), "classify", known=[known])
    lists = rows.labels[0].to_pylist()
    if not rows.probabilities:
        return lists
    pairs = zip(lists, rows.probabilities[0].to_pylist(), strict=True)
    return [names and {name: round(p, 4) for name, p in zip(names, own, strict=True)} for names, own in pairs]


@pytest.mark.parametrize(
    "cells",
    [
        [[1, 0, 1], [0, 1, 0], [0, 0, 0]],
        [[1.0, 0.0, 1.0], (False, True, False), np.zeros(3)],
        ["[1, 0, 1]", "[0 1 0]", "[0. 0. 0.]"],
        ["tensor([1, 0, 1])", "[False  True False]", "[np.int64(0), np.int64(0), np.int64(0)]"],
        [[0, 2], [1], []],
        ["[0, 2]", "['1']", "[]"],
        ["['0' '2']", "('1',)", "[]"],
        [{"0": 1, "1": 0, "2": True}, '{"1": 1.0}', "{'2': 0}"],
    ],
)
def test_several_labels_as_tools_write_them(cells):
    assert meanings([*cells, None, ""]) == [["0", "2"], ["1"], [], None, None]


def test_a_vector_of_another_length_is_refused(refusal):
    rows = InMemory("rows", [("x", [1, 0, 0]), ("y", [0, 1, 0]), ("z", [0, 1])])
    assert "row 3: label has 2 numbers, and most rows have 3" in refusal(rows)


def test_a_tensor_is_its_numbers():
    import torch

    assert meanings(list(torch.tensor([1, 0]))) == [["1"], ["0"]]
    assert meanings(list(torch.eye(2))) == [["0"], ["1"]]


def test_what_only_resembles_a_list_stays_a_label():
    names = ["[deleted]", "(0, 10]", "(1, 2)", "[]", "{x}"]
    assert meanings(names) == [[name] for name in names]
    assert meanings(["[0, 10]", "[10, 20]"], label_separator="") == [["[0, 10]"], ["[10, 20]"]]
    assert meanings(["a", [], "b"]) == [["a"], None, ["b"]]


def test_spellings_are_joined_only_where_they_differ():
    assert meanings(["1", "1.0", "2.0", "01", "1.10", "1.1"]) == [["1"], ["1"], ["2.0"], ["01"], ["1.10"], ["1.1"]]
    assert meanings(["True", "true", "FALSE"]) == [["true"], ["true"], ["FALSE"]]


def test_the_labels_of_a_model_decide_the_spelling():
    assert meanings(["1", "True", "0.50", "07", "3"], ["1.0", "0.5", "7"]) == [["1.0"], ["1.0"], ["0.5"], ["7"], ["3"]]
    assert meanings(["1", "1.0"], ["1", "1.0"]) == [["1"], ["1.0"]]
    assert meanings(["['a']"], ["['a']", "['b']"]) == [["['a']"]]


@pytest.mark.parametrize("labels", [("1.0", "0.0"), ("True", "False"), ("01", "02")])
def test_a_model_trained_on_a_frame_scores_its_file(labels, write):
    rows = "".join(f"{'good' if n % 2 else 'bad'} film {n},{labels[n % 2]}\n" for n in range(20))
    path = write("a.csv", f"text,label\n{rows}")
    model = textnn.train(pd.read_csv(path), "run", overrides={"model.type": "naive_bayes"})
    assert model.evaluate(path)["accuracy"] == 1
    data = read_data(DataConfig(train=path), "detect", {"test": pd.read_csv(path)})
    assert set(data.test.labels()[0].names) == set(labels)


SOFT = [{"b": 0.75, "a": 0.25}, {"a": 1.0}, None]


def test_soft_labels_from_objects_and_from_columns(write):
    assert meanings([{"a": 0.25, "b": 0.75}, "a", None]) == SOFT
    assert meanings([[0.25, 0.75], [1, 0]]) == [{"1": 0.75, "0": 0.25}, {"0": 1}]
    lines = [{"text": "x", "label": "b", "probabilities": cell} for cell in SOFT]
    assert meanings(write("a.jsonl", "\n".join(map(json.dumps, lines))), label="probabilities") == SOFT
    assert meanings(InMemory("rows", [{"text": "x", "label": cell} for cell in (SOFT[0], "a", None)])) == SOFT
    table = "text,label,probability,probability.a,probability.b\nx,b,0.75,0.25,0.75\ny,a,1,1,0\nz,,,,\n"
    assert meanings(write("a.csv", table), label="probability") == SOFT
    pd.DataFrame({"text": list("xyz"), "label": SOFT}).to_parquet("a.parquet")
    assert meanings("a.parquet") == SOFT


def test_a_key_inside_the_label_is_found_or_asked_for(write, refusal):
    path = write("a.jsonl", "\n".join(json.dumps({"text": "a b", "label": {"name": name}}) for name in "xyxy"))
    assert meanings(path) == [["x"], ["y"]] * 2
    assert "data.label=label.name" in refusal(path, label="label")


@pytest.mark.parametrize("cell", [str(["science fiction and fantasy", "action and adventure", "films"]), [1, 0] * 20])
def test_long_lists_of_labels_need_no_usual_name(cell, read):
    rows = [{"plot": f"story {n}", "kinds": cell} for n in range(20)]
    assert read(InMemory("rows", rows))[0][0] == "story 0" and meanings(InMemory("rows", rows))[0]


def test_a_column_comes_before_those_that_start_with_its_name(write):
    assert meanings(write("a.csv", "text,label,label.1,label.2\nx,1,0,1\ny,0,1,0\n")) == [["1"], ["0"]]


@pytest.mark.parametrize(
    ("cell", "keys", "mention"),
    [
        ({"name": "pos"}, {}, "data.label=label.name"),
        ({"pos": 3}, {}, "from 0 to 1"),
        ([{"name": "pos"}], {}, "list of objects"),
        ("[{'name': 'pos'}]", {}, "list of objects"),
        ([1, -1, 1], {}, "a 0 or 1 for each label"),
        (["a", "b"], {"label_type": "single"}, "2 labels"),
        ("3,500", {"label_type": "number"}, "'3,500'"),
        ("inf", {"label_type": "number"}, "'inf'"),
    ],
)
def test_a_bad_label_is_refused_or_skipped_with_its_row(cell, keys, mention, refusal, read):
    rows = InMemory("rows", [("x", "1" if keys else [1]), ("y", cell)])
    assert mention in refusal(rows, **keys) and "row 2" in refusal(rows, **keys)
    assert read(rows, on_error="skip", **keys) == [("x", "1")]


def test_decimal_commas(write, read):
    assert meanings(["3,5", "4"], label_type="number") == [["3.5"], ["4"]]
    assert meanings(["3,5", "4"]) == [["3,5"], ["4"]]
    rows = "".join(f"der Text {n};{n // 7},{n:02}\n" for n in range(10, 70))
    assert read(write("a.csv", f"Text;Wert\n{rows}"))[0] == ("der Text 10", "1.10")


def test_real_values_are_found_as_the_label(write, read, refusal):
    rows = "".join(f"{n},the text {n},{n / 7:.3f}\n" for n in range(60))
    assert read(write("a.csv", f"id,text,score\n{rows}"))[1] == ("the text 1", "0.143")
    assert "numbers in price" in refusal(write("b.csv", f"id,text,price\n{rows}"))
    assert read("b.csv", label_type="number")[1] == ("the text 1", "0.143")


@pytest.mark.parametrize("weight", ["", "-1", "nan", "1e99", "heavy"])
def test_a_bad_weight_is_refused_with_its_line(weight, write, refusal):
    assert "line 3: data.weight" in refusal(write("a.csv", f"text,label,w\nx,a,2\ny,b,{weight}\n"), weight="w")


@pytest.mark.parametrize("cache", [False, True])
def test_examples_carry_probabilities_weights_and_empty_lists(cache, write, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "cache"))
    cells = [{"a": 0.25, "b": 0.75}, None, {"a": 0}, {"b": 1}]
    lines = (json.dumps({"text": f"t{n}", "label": cell, "w": n + 0.5}) for n, cell in enumerate(cells))
    config = DataConfig(train=write("a.jsonl", "\n".join(lines)), weight="w", cache=cache)
    data = read_data(config, "detect", {"valid": [("v", "a")]})
    rows = data.train.join([data.train, data.valid])
    (column,) = rows.labels()
    assert (column.names, column.labels.lengths.tolist()) == (["b", "a"], [2, 0, 1, 1])
    assert column.labels.weights.tolist() == [0.75, 0.25, 1, 1]
    assert rows.row_weights().tolist() == [0.5, 2.5, 3.5, 1]
    assert rows.numbers("row").tolist() == [1, 3, 4, 1] and rows.is_labelled()[0].all()


def test_the_digest_of_plain_rows_never_changes_and_all_else_changes_it():
    def digest(second, **keys):
        rows = [
            {"text": "x", "label": ["a"], "w": 1},
            {"text": "y", "label": second, "w": 2},
            {"text": "z", "label": ["b"], "w": 1},
        ]
        return read_data(DataConfig(**keys), "detect", {"train": rows}).train.digest.hex()

    assert digest(["b"]) == "1d97899581e10fe77b9af73d67aae833"
    assert len({digest(["b"]), digest(["b"], weight="w"), digest([]), digest(None)}) == 4


def test_a_number_may_come_from_fasttext_lines_or_a_folder(write, read, refusal):
    write("stars/1/a.txt", "bad")
    write("stars/4.5/a.txt", "good")
    for source in ("stars", write("a.txt", "__label__1 bad\n__label__4.5 good\n")):
        assert read(source, label_type="number") == [("bad", "1"), ("good", "4.5")]
    assert "line 1" in refusal(write("b.txt", "__label__1 __label__2 bad\n"), label_type="number")
    assert "line 3" in refusal(write("c.csv", "text,label\na,1\nb,1e200\n"), label_type="number")


def test_soft_labels_and_weights_may_have_decimal_commas(write, refusal):
    path = write("a.csv", "text;label.a;label.b;w\nx;0,25;7,5E-01;0,5\ny;1,000;0;1200,25\n")
    assert meanings(path) == SOFT[:2]
    (rows,) = Reader([path], DataConfig(weight="w"), "classify")
    assert rows.weight.tolist() == [0.5, 1200.25]
    assert "line 3: data.weight is '1,200'" in refusal(write("b.csv", "text;label;w\nx;a;2\ny;b;1,200\n"), weight="w")


def test_what_is_beside_the_columns_of_a_soft_label_does_not_hide_them(write):
    rows = "x,0.75,0.25,0.75\n" * 4 + "y,#DIV/0!,1,0\n"
    assert meanings(write("a.csv", f"text,p,p.a,p.b\n{rows}"), label="p")[-2:] == SOFT[:2]
    stars = write("b.csv", "text,stars,stars.by\nx,0.5,Ann\ny,4.5,Bo\n")
    assert meanings(stars, label="stars") == [["0.5"], ["4.5"]]
