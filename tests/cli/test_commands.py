import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import textnn
from textnn.config.keys import sections_in, type_names
from textnn.config.models import ModelConfig

ROOT = Path(__file__).parents[2]
TYPES = [name for config in sections_in(ModelConfig) for name in type_names(config)]


@pytest.mark.parametrize(
    "arguments", [["--help"], ["init"], ["train", str(ROOT / "configs/dan.yaml"), "train.epoch=1"]]
)
def test_help_and_config_errors_import_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "textnn", *arguments], capture_output=True, text=True
    )
    assert "typer" in done.stderr
    assert not re.search(r"\| +(torch|numpy|pyarrow|datasets)$", done.stderr, re.MULTILINE)


def test_the_version(cli):
    assert cli("--version").out == f"textnn {textnn.__version__}\n"


@pytest.mark.parametrize("kind", TYPES)
def test_init_gives_a_config_that_trains_with_or_without_its_comments(cli, files, kind):
    text = cli("init", "--model", kind).out
    data = files / ("stories.txt" if "demo:pydoc]" in text.replace("'", "") else "topics.csv")
    Path("plain.yaml").write_text(text)
    Path("full.yaml").write_text(re.sub(r"(?m)^( *)# (?=[a-z_0-9]+:)", r"\1", text))
    short = ["train.max_steps=2"] if "max_steps" in text else []
    plain, full = (
        cli("train", name, f"data.train={data}", *short, "--json").json for name in ("plain.yaml", "full.yaml")
    )
    assert plain["valid"] == full["valid"]
    assert list(plain) == ["run", "best_epoch", "parameters", "steps", "ranks", "seconds", "valid", "test"]


def test_eval_scores_the_test_rows_else_the_validation_rows_and_says_which(cli, files):
    quick = files / "topics.csv", "model.type=linear", "--json"
    for extra, side, words in [
        ("seed=0", "valid", "the validation rows"),
        ("data.split.test=0.2", "test", "the test rows"),
        (f"data.test={files / 'more.csv'}", "test", "the test rows"),
    ]:
        trained = cli("train", *quick, extra).json
        scored = cli("eval", trained["run"], "--json")
        assert scored.json == trained[side]
        assert f"figures of {words}" in scored.err
    assert sorted(path.name for path in Path("runs").iterdir()) == ["topics", "topics-2", "topics-3"]
    Path("new.tsv").write_text("say\tkind\tother\nsoup\tfood\tx\nsoup\ttech\ty\n")
    shown = cli("eval", "runs/topics", "new.tsv", "data.text=say", "data.label=kind").out
    assert re.search(r"On 2 rows: accuracy 50.0%.*food +1 +50.0% +100.0% +66.7%.*tech +food +1", shown, re.DOTALL)


def test_a_perplexity_stands_beside_its_vocabulary(cli, files):
    trained = cli("train", files / "stories.txt", "model.type=kneser_ney")
    for shown in (trained.out, cli("eval", "runs/stories").out):
        said = " ".join(shown.split())
        assert re.search(r"perplexity [\d.]+ over \d+ tokens, with a vocabulary of 16 and 0.0% of the tokens", said)
    samples = cli("sample", "runs/stories", "--prompt", "the old", "-n", 3, "--seed", 0, "--json").records
    assert [sample["text"][:8] for sample in samples] == ["the old "] * 3


def test_mistakes_get_one_line(cli, fit, files):
    classifier, language, dan = fit("dan").path, fit("kneser_ney").path, ROOT / "configs/dan.yaml"
    cli("train", "missing.yaml").refused("missing.yaml", "No such file")
    cli("train", "missing.csv").refused("missing.csv", "no such file")
    cli("train", dan, f"data.train={files / 'topics.csv'}", "data.label=kind").refused("no column kind", "label")
    cli("train", dan, "--out", classifier).refused("--resume", "--overwrite")
    cli("train", dan, "--resume", "--overwrite").refused("Choose one")
    cli("train", dan, files / "topics.csv").refused(f"data.train={files / 'topics.csv'}")
    cli("train", files / "topics.csv", "data.text=text,label").refused("the list [text,label]")
    cli("train", files / "topics.csv", "data.text=[text,", "label]").refused("in quotes")
    cli("predict", classifier, "--input", files / "more.csv", "data.text=text").refused("--set data.text=text")
    cli("train", dan, "--task", "lm").refused("--task lm")
    cli("train", files / "topics.csv", "model.type=linear", "--pretrained", "v.txt").refused("no word vectors")
    cli("train", files / "topics.csv", "data.train=other.csv").refused("Give one")
    cli("train", files / "stories.txt", f"train.init_from={language}").refused("is counted")
    adapting = "train", files / "topics.csv", f"train.init_from={classifier}"
    cli(*adapting, "--out", classifier, "--overwrite").refused("starts from")
    cli("train", files / "topics.csv", "model.type=dan", "model.residual=true").refused("model.residual has no effect")
    cli("train", files / "stories.txt", "model.type=class_lm", "model.classes=10000000000").refused("model.classes")
    cli("eval", classifier, files / "more.csv", "data.split.column=x").refused("no effect beside DATA")
    cli("train", files / "topics.csv", "train.epoch=1").refused("train.epochs")
    cli("train", files / "stories.txt", "--task", "classify").refused("has no labels")
    cli("sample", classifier).refused("needs a language model", "Use predict")
    cli("score", classifier, "a").refused("needs a language model")
    cli("predict", language, "a").refused("needs a classifier")
    cli("eval", "nowhere").refused("no such run folder")
    cli("eval", classifier, "model.dropout=0.1").refused("model.dropout has no effect")
    cli("init", "--model", "bert").refused("Choose one of")
    assert not list(Path().glob("runs/*"))


def test_a_label_cannot_restyle_the_terminal(cli, fit):
    rows = [("soup", "\x1b[31m[bold]red\x9b"), ("goal", "two\nlines\u202e")] * 10
    path = fit("linear", {"train.epochs": 5}, rows).path
    Path("rows.jsonl").write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    for arguments in (["predict", path, "soup", "goal\x07", "--explain"], ["eval", path, "rows.jsonl"]):
        shown = cli(*arguments)
        assert r"\x1b[31m[bold]red" in shown.out
        assert not re.search("[\x1b\x9b\x07\u202e]", shown.out + shown.err + cli(*arguments, "--json").out)
    assert cli("predict", path, "soup", "--json").json["label"] == rows[0][1]


def test_a_killed_or_interrupted_process_resumes_to_the_same_weights(spawn, cli, files, tmp_path):
    command = "train", ROOT / "configs/cnn.yaml", f"data.train={files / 'topics.csv'}", "train.patience=null"
    command = (*command, "train.checkpoint_seconds=0", "train.epochs=50", "model.embedding.dim=8", "model.filters=4")
    saved = tmp_path / "broken/checkpoint/fit-0.safetensors"
    for number, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        before = saved.exists() and saved.stat().st_mtime_ns
        child = spawn(*command, "--out", "broken", "--resume", cwd=tmp_path)
        while child.poll() is None and (saved.exists() and saved.stat().st_mtime_ns) == before:
            time.sleep(0.002)
        child.send_signal(number)
        errors = child.communicate()[1]
        assert child.returncode == status, errors
    assert "repeat the command with --resume" in errors
    cli("predict", "broken", "soup").refused("has not finished")
    resumed, whole = (cli(*command, "--out", out, "--resume", "--json").json for out in ("broken", "whole"))
    assert 0 < resumed["steps"] < whole["steps"]
    assert Path("broken/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_windows_leaves_a_text_as_it_was_typed(cli, fit, monkeypatch):
    path = fit("naive_bayes").path
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    texts = ["$HOME", "~", ".std*"]
    assert [row["text"] for row in cli("predict", path, *texts, "--into", "topic").records] == texts
