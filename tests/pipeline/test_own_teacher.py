"""`--teacher ENCODER` and `--labels`: from a few labels, or their names alone, to a small model in one command."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import textnn
from tests.conftest import TOPICS, topic_rows
from textnn.config.label_names import label_names
from textnn.pretrained import encoder
from textnn.trainer import loop

FEW = "train.transfer_texts=300"


@pytest.fixture
def inputs(cli, topics):
    Path("few.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in topics[:30]))
    Path("inbox.txt").write_text("".join(f"{text}\n" for text, _ in topic_rows(200, seed=5)))
    Path("labels.yaml").write_text("".join(f"{name}: {words}\n" for name, words in TOPICS.items()))


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The token ids of every text that training passes through the encoder, from an empty cache."""
    windows, encode = [], encoder.Encoder.encode

    def recording(self, batch):
        windows.extend(batch if encoder.cache.get() else [])  # else it is being timed
        return encode(self, batch)

    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(encoder.Encoder, "encode", recording)
    return windows


def accuracy(run):
    return textnn.load(run).evaluate(topic_rows(90, seed=9))["accuracy"]


def test_one_command_gives_a_teacher_and_a_student_that_needs_no_torch(cli, inputs, bert):
    ended = cli("train", "few.csv", "--teacher", bert, FEW, "--out", "small")
    assert "small-teacher" in ended.err and "Encoding" in ended.err and "teacher" in ended.out
    student, teacher = (textnn.load(run).info for run in ("small", "small-teacher"))
    assert student["score"]["rows"] == teacher["score"]["rows"] == 3
    assert [part["type"] for part in teacher["parts"]][-1] == "transformer"
    assert min(accuracy("small"), accuracy("small-teacher")) > 0.9
    code = "import sys, textnn; textnn.load('small').predict('soup'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_made_up_texts_hold_no_word_of_the_held_out_rows(cli, inputs, bert, encoded):
    Path("valid.csv").write_text("text,label\nsecret soup,food\nsecret goal,sport\nsecret bug,tech\n")
    assert cli("train", "few.csv", "data.valid=valid.csv", "--teacher", bert, FEW).status == 0
    assert len(encoded) > 200 and sum(1 in window for window in encoded if len(window) > 3) == 3  # 1 is [UNK]


@pytest.mark.parametrize("step", [3, 500, 1000])
def test_an_interrupted_command_resumes_to_the_same_weights_and_encodes_nothing_twice(
    cli, inputs, bert, encoded, monkeypatch, step
):
    command = "train", "few.csv", "--teacher", bert, FEW, "--resume", "--out"
    steps, update = [], loop.update

    def counting(*arguments):
        steps.append(update(*arguments))
        if len(steps) == step:
            signal.raise_signal(signal.SIGINT)
        return steps[-1]

    monkeypatch.setattr(loop, "update", counting)
    assert [cli(*command, run).status for run in ("broken", "broken", "whole")] == [130, 0, 0]
    assert len(encoded) == len(set(encoded))
    np.testing.assert_equal(*(load_file(f"{run}/model.safetensors") for run in ("broken", "whole")))


def test_names_alone_teach_and_print_no_score(cli, inputs, bert):
    ended = cli("train", "inbox.txt", "--labels", "labels.yaml", "--teacher", bert, FEW, "--out", "run")
    assert "no score" in ended.out and "textnn review" in ended.out and "accuracy" not in ended.out
    assert accuracy("run") > 2 / len(TOPICS)  # twice chance: the encoder is a random one


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_have_a_name_on_each_line(tmp_path, encoding):
    (tmp_path / "labels.txt").write_text("card_arrival\r\n\r\ncafé \r\n", encoding, newline="")
    assert label_names(tmp_path / "labels.txt") == {"card_arrival": "card arrival", "café": "café"}


def test_a_name_with_no_row_is_still_predicted(inputs, bert, topics):
    rows = [row for row in topics[:12] if row[1] != "tech"]
    keys = {"data.unlabelled": "inbox.txt", "train.transfer_texts": 0}
    model = textnn.train(rows, "run", labels=TOPICS, teacher=bert, overrides=keys)
    assert [p.label for p in model.predict(["laptop server code", "soup and bread"])] == ["tech", "food"]


def test_corrected_rows_go_straight_back_into_training(cli, inputs, bert):
    cli("train", "inbox.txt", "--labels", "labels.yaml", "--teacher", bert, FEW, "--out", "run")
    said = cli("review", "run", "inbox.txt", "-n", 20, "--output", "fixed.csv")
    (command,) = [line.partition("textnn ")[2] for line in (said.out + said.err).split("\n") if "textnn train" in line]
    assert cli(*shlex.split(command)).status == 0


@pytest.mark.parametrize(
    ("labels", "teacher", "data", "cause"),
    [
        ("food", True, "inbox.txt", "at least two"),
        ("food,Food,tech", True, "inbox.txt", "twice"),
        ("food,tech", False, "inbox.txt", "--teacher"),
        ("food,tech", True, "empty.txt", "empty.txt"),
    ],
)
def test_what_cannot_work_is_refused_before_any_encoding(cli, inputs, bert, encoded, labels, teacher, data, cause):
    Path("empty.txt").touch()
    cli("train", data, "--labels", labels, *["--teacher", bert] * teacher).refused(cause)
    assert encoded == []


def test_a_run_teaches_from_texts_alone_and_from_rows_with_no_label(cli, inputs, fit):
    teacher = fit("naive_bayes").path
    Path("some.csv").write_text(
        "text,label\nsoup,food\ngoal,sport\n" + Path("inbox.txt").read_text().replace("\n", ",\n")
    )
    for data in ("inbox.txt", "some.csv"):
        assert accuracy(cli("train", data, "--teacher", teacher, "--json").json["run"]) > 0.95


def test_a_run_of_the_users_own_is_never_taken_for_the_teacher(cli, inputs, bert):
    cli("train", "few.csv", "model.type=naive_bayes", "--out", "small-teacher")
    cli("train", "few.csv", "--teacher", bert, "--out", "small", "--overwrite").refused("holds another run")
