import shutil
from pathlib import Path

import pandas as pd
import pytest

import textnn
from textnn.corpus import examples

LINEAR = ("model.type=linear", "train.epochs=5")
FEW = "text,label\nbread,food\nthe bread,food\ngoal,sport\nthe goal,sport\nlaptop,tech\nthe laptop,tech\n"


@pytest.fixture(scope="module")
def teacher(fit):
    return fit("naive_bayes").path


@pytest.fixture
def inputs(tmp_path, topics):
    """`few.csv` has one word of each topic, and `inbox.txt` all of them."""
    (tmp_path / "few.csv").write_text(FEW)
    (tmp_path / "inbox.txt").write_text("".join(f"{text}\n" for text, _ in topics))


@pytest.mark.parametrize("cache", ["false", "true"])
def test_a_student_learns_from_the_pool_and_needs_nothing_of_the_teacher(
    cli, inputs, teacher, files, monkeypatch, cache
):
    monkeypatch.setattr(examples, "PIECE_BYTES", 1000)
    shutil.copytree(teacher, "teacher")
    train = ("train", "few.csv", *LINEAR, f"data.test={files / 'more.csv'}", f"data.cache={cache}", "--json")
    alone = cli(*train).json["test"]["accuracy"]
    result = cli(*train, "--teacher", "teacher", "data.unlabelled=inbox.txt", "--out", "student").json
    sides = result["comparison"]
    assert alone < 0.75 < 0.95 < result["test"]["accuracy"] == sides["student"]["accuracy"]
    assert sides["teacher"]["accuracy"] == textnn.load("teacher").evaluate(files / "more.csv")["accuracy"] == 1
    assert sides["agreement"] == pytest.approx(result["test"]["accuracy"])
    shutil.rmtree("teacher")
    Path("inbox.txt").unlink()
    assert cli("eval", "student", "--json").json["accuracy"] == result["test"]["accuracy"]


def test_the_labels_are_soft(fit, tmp_path):
    rows = [(f"{word} {n}", "a" if n % 4 else "b") for n in range(100) for word in ("even", "so")]
    teacher = fit("naive_bayes", {"data.split.valid": 0, "model.alpha": 1000}, rows)
    (tmp_path / "pool.txt").write_text("even so\n" * 300)
    keys = {"data.unlabelled": tmp_path / "pool.txt", "data.split.valid": 0, "train.epochs": 10}
    student = fit("linear", keys, [("x", "a"), ("y", "b")], teacher=teacher.path)
    assert teacher.probabilities("even so")[0] == pytest.approx([0.75, 0.25], abs=0.02)
    assert student.probabilities("even so")[0] == pytest.approx([0.75, 0.25], abs=0.03)


def test_held_out_texts_are_left_out_of_the_pool(cli, inputs, teacher, topics):
    Path("valid.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in topics[:3]))
    Path("test.csv").write_text("text,label\nsoup with apple,food\n")
    Path("more.csv").write_text('id,text\n1,soup with apple\n2,bread\n3," "\n')
    given = ("data.valid=valid.csv", "data.test=test.csv", "data.unlabelled=[inbox.txt,more.csv]")
    ended = cli("train", "few.csv", *LINEAR, *given, "--teacher", teacher, "--out", "student")
    assert "1 also among the test rows, 3 also among the validation rows, 1 also among the train" in ended.err
    assert "Left out 5 of the 122 unlabelled texts" in ended.err


def test_the_teachers_score_on_the_shared_split_is_from_before_its_refit(cli, topics):
    labels = [label for _, label in topics]
    noisy = [f"{text} x{n},{labels[n + (n % 5 < 2)]}\n" for n, (text, _) in enumerate(topics[:-1])]
    Path("few.csv").write_text("text,label\n" + "".join(noisy))
    Path("inbox.txt").write_text("".join(f"{text}\n" for text, _ in topics))
    before = cli("train", "few.csv", "model.type=linear", "train.refit=true", "--out", "teacher", "--json").json
    train = ("train", "few.csv", *LINEAR, "--teacher", "teacher", "data.unlabelled=inbox.txt", "--out", "student")
    assert cli(*train, "--json").json["comparison"]["teacher"]["accuracy"] == before["valid"]["accuracy"] < 0.9
    assert "has changed" not in cli("eval", "student").err
    Path("inbox.txt").write_text("soup and bread\n")
    cli(*train, "--resume").refused("data")


@pytest.mark.parametrize("kind", ["multi", "number"])
def test_a_teacher_of_several_labels_or_of_a_number(fit, topics, inputs, tmp_path, kind):
    values = {"multi": (["food", "home"], ["sport"], ["tech"]), "number": (1.5, 10.25, 20.75)}[kind]
    answers = dict(zip(("food", "sport", "tech"), values, strict=True))
    keys = {"data.label_type": kind, "train.epochs": 40, "data.split.valid": 0}
    teacher = fit("linear", keys, [(text, answers[label]) for text, label in topics])
    few = list(zip(("bread", "goal", "laptop"), values, strict=True))
    student = fit("linear", keys | {"data.unlabelled": tmp_path / "inbox.txt"}, few, teacher=teacher.path)
    texts = ["the soup dinner", "a coach team", "some server bug"]
    assert student.probabilities(texts) == pytest.approx(
        teacher.probabilities(texts), abs=2 if kind == "number" else 0.2
    )


@pytest.mark.parametrize("more", [["data.cache=true"], ["data.unlabelled=few.csv"]], ids=["no pool", "no new text"])
def test_without_new_texts_the_teacher_labels_the_training_rows_and_says_what_would_help(cli, inputs, teacher, more):
    ended = cli("train", "few.csv", *LINEAR, "data.split.valid=0", "--teacher", teacher, *more)
    assert ended.status == 0
    assert "Add data.unlabelled=FILE" in ended.err
    assert "Fitted on 12 training rows" in ended.err


def test_what_cannot_teach_is_refused_with_its_cause(cli, fit, inputs, teacher):
    def refused(teacher, *more, pool="inbox.txt", because):
        cli("train", "few.csv", "--teacher", teacher, f"data.unlabelled={pool}", *more).refused(*because)

    refused(fit("kneser_ney").path, because=["language model"])
    refused(fit("naive_bayes", rows=[("a", "food"), ("b", "drink")]).path, because=["other labels", "sport, tech"])
    refused(teacher, "data.label_type=multi", because=["one label a row", "data.label_type=single"])
    refused(teacher, "data.test=few.csv", pool="few.csv", because=["data.unlabelled is empty"])
    Path("empty.txt").write_text("")
    refused(teacher, pool="empty.txt", because=["no rows"])
    refused(teacher, "--out", teacher, "--overwrite", because=["--out"])
    Path("blank.txt").write_text("\n \n")
    refused(teacher, pool="blank.txt", because=["data.unlabelled is empty"])
    refused("nowhere", because=["nowhere"])
    cli("train", "few.csv", "data.unlabelled=inbox.txt").refused("--teacher")


def test_a_run_resumes_with_its_teacher_moved_but_not_with_another(cli, inputs, teacher, fit):
    train = ("train", "few.csv", "model.type=linear", "data.unlabelled=inbox.txt", "--out", "student", "--resume")
    assert cli(*train, "train.epochs=1", "--teacher", teacher).status == 0
    shutil.copytree(teacher, "moved")
    assert cli(*train, "train.epochs=2", "--teacher", "moved", "--json").json["steps"] > 0
    cli(*train, "train.epochs=3", "--teacher", fit("linear").path).refused("has changed")


def test_the_unit_of_the_row_weights_does_not_drown_the_pool(fit, inputs, teacher, tmp_path):
    def student(unit):
        few = [line.split(",") for line in FEW.splitlines()[1:]]
        rows = [{"text": text, "label": label, "w": unit * (1 + n % 2)} for n, (text, label) in enumerate(few)]
        keys = {"data.weight": "w", "data.unlabelled": tmp_path / "inbox.txt", "data.split.valid": 0}
        return fit("linear", keys, rows, teacher=teacher).probabilities(["soup", "the coach"])

    assert student(1000) == pytest.approx(student(0.001), abs=1e-3)


@pytest.mark.parametrize("key", ["train.teacher", "train.init_from"])
def test_label_columns_in_another_order_than_a_runs_heads_are_refused(fit, topics, key):
    rows = [{"text": text, "food": str(label == "food"), "tech": str(label == "tech")} for text, label in topics]
    other = fit("linear", {"data.label": ["food", "tech"]}, rows).path
    with pytest.raises(textnn.TextnnError, match="the heads food, tech"):
        fit("linear", {"data.label": ["tech", "food"], key: other}, rows)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_text_of_several_lines_is_one_text_of_the_pool(fit, teacher, tmp_path, capsys, in_memory):
    pool = pd.DataFrame({"text": ["soup\nand bread", "a goal\n\na match", " ", "a\nbug"]})
    pool.to_csv(tmp_path / "pool.csv")
    keys = {"data.unlabelled": pool.text if in_memory else tmp_path / "pool.csv", "data.test": [("a\nbug", "tech")]}
    fit("naive_bayes", keys, teacher=teacher)
    assert "Left out 1 of the 3 unlabelled texts: 1 also among the test rows" in capsys.readouterr().err
