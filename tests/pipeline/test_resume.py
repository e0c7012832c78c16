"""What --overwrite and --resume act on, and what they leave when they fail."""

import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import textnn
from textnn import TextnnError
from textnn.runtime.errors import Interrupted, MachineError
from textnn.trainer import loop

KILLED = Path(__file__).parents[1] / "runs/format_1_killed"
QUICK = "model.type=linear", "train.epochs=1", "--json"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def interrupt(monkeypatch):
    """Once it is called, Ctrl-C comes during the next step."""

    def interrupted(*arguments, step=loop.update):
        monkeypatch.setattr(loop, "update", step)
        step(*arguments)
        signal.raise_signal(signal.SIGINT)

    return lambda: monkeypatch.setattr(loop, "update", interrupted)


@pytest.mark.parametrize("names", [("a.csv", "a-2.csv"), ("en/a.csv", "de/a.csv"), ("a.yaml", "a-2.yaml")], ids=str)
def test_a_run_is_found_by_its_source(cli, files, names):
    for name in map(Path, names):
        name.parent.mkdir(exist_ok=True)
        config = f"data: {{train: {files / 'topics.csv'}}}"
        name.write_text(config if name.suffix == ".yaml" else (files / "topics.csv").read_text())
    runs = [cli("train", name, *QUICK).json["run"] for name in names]
    for mode in ("--overwrite", "--resume"):
        assert [cli("train", name, *QUICK, mode).json["run"] for name in names] == runs
    assert cli("train", shutil.copy(files / "more.csv", "a.txt"), *QUICK, "--overwrite").json["run"] not in runs


def test_moved_data_finds_its_run_to_resume(cli, files):
    Path("old").mkdir()
    first = cli("train", shutil.copy(files / "topics.csv", "old"), *QUICK).json
    Path("old").rename("new")
    again = cli("train", "new/topics.csv", *QUICK, "--resume").json
    assert (again["run"], again["steps"]) == (first["run"], 0)


@pytest.mark.parametrize("failure", ["divergence", "full disk", "missing extra"])
def test_a_failed_overwrite_leaves_the_old_run(fit, tmp_path, monkeypatch, failure):
    fit("dan", out=tmp_path)
    before, write = contents(tmp_path), Path.write_bytes

    def fill(path, data):
        if path.name.startswith("model.safetensors"):
            raise OSError(28, "No space left on device")
        return write(path, data)

    if failure == "full disk":
        monkeypatch.setattr(Path, "write_bytes", fill)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    keys = {"divergence": {"train.optimizer.lr": 1e30}, "missing extra": {"train.tensorboard": True}}
    with pytest.raises(TextnnError):
        fit("cnn", keys.get(failure), out=tmp_path, overwrite=True)
    after = contents(tmp_path)
    assert {path: after.get(path) for path in before} == before
    assert failure == "full disk" or after == before


@pytest.mark.parametrize(("kind", "mode"), [("cnn", "overwrite"), ("dan", "resume")])
def test_an_interrupted_replacement_leaves_the_old_model_and_resumes(fit, interrupt, tmp_path, kind, mode):
    old, keys = fit("dan", out=tmp_path), {"train.epochs": 3}
    names, config = contents(tmp_path).keys(), (tmp_path / "config.yaml").read_text()
    interrupt()
    with pytest.raises(Interrupted):
        fit(kind, keys, out=tmp_path, **{mode: True})
    assert textnn.load(tmp_path).predict(["soup"]) == old.predict(["soup"])
    assert (tmp_path / "config.yaml").read_text() == config
    fit(kind, keys, out=tmp_path, resume=True)
    assert textnn.load(tmp_path).predict(["soup"]) == fit(kind, keys).predict(["soup"])
    assert contents(tmp_path).keys() == names
    assert not (tmp_path / "checkpoint/next").exists()


def test_a_file_that_cannot_be_replaced_yet_loses_no_training(fit, tmp_path, monkeypatch):
    """As on Windows, while another program has it open."""
    fit("dan", out=tmp_path)

    def refuse(path, target, replace=Path.replace):
        if target == tmp_path / "model.safetensors":
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(MachineError, match="--resume"):
        patch.setattr(Path, "replace", refuse)
        fit("cnn", out=tmp_path, overwrite=True)
    monkeypatch.setattr(loop, "update", None)
    assert "cnn" in repr(fit("cnn", out=tmp_path, resume=True))


@pytest.mark.parametrize("mode", ["resume", "overwrite"])
def test_a_copy_of_a_config_does_not_make_a_folder_a_run(fit, tmp_path, mode):
    shutil.copy(fit("dan").path / "config.yaml", tmp_path)
    (tmp_path / "metrics.jsonl").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(TextnnError, match="in the way"):
        textnn.train(tmp_path / "config.yaml", tmp_path, **{mode: True})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("key", ["model.embedding.pretrained", "train.init_from"])
def test_a_source_may_move_but_not_change(fit, interrupt, tmp_path, key):
    source, other = fit("dan").path, fit("dan", {"seed": 1}).path
    whole = fit("dan", {key: source})
    interrupt()
    with pytest.raises(Interrupted):
        fit("dan", {key: source}, out=tmp_path / "run")
    with pytest.raises(TextnnError, match="was started with"):
        fit("dan", {key: other}, out=tmp_path / "run", resume=True)
    moved = shutil.move(source, tmp_path / "moved")
    assert fit("dan", {key: moved}, out=tmp_path / "run", resume=True).predict(["soup"]) == whole.predict(["soup"])


@pytest.mark.parametrize("name", ["dan", "recipe"])
def test_a_killed_run_of_format_1_finishes_under_its_own_config(interrupt, tmp_path, capsys, name):
    run, expected = shutil.copytree(KILLED / name, tmp_path / name), json.loads((KILLED / f"{name}.json").read_bytes())
    keys = expected["overrides"] | {"train.checkpoint_seconds": 60}
    interrupt()
    with pytest.raises(Interrupted):
        textnn.train(KILLED / "rows.jsonl", run, overrides=keys, resume=True)
    assert "from the checkpoint at step" in capsys.readouterr().err
    model = textnn.train(KILLED / "rows.jsonl", run, overrides=keys, resume=True)
    assert [prediction.label for prediction in model.predict(expected["texts"])] == expected["labels"]
    with pytest.raises(TextnnError, match="was started with seed=0"):
        textnn.train(KILLED / "rows.jsonl", run, overrides=keys | {"seed": 1}, resume=True)


@pytest.mark.parametrize(
    ("version", "name"),
    [(2, name) for name in ("recipe", "student", "adapted", "language")]
    + [(3, name) for name in ("recipe", "student", "pair", "language")],
)
def test_a_killed_run_finishes_as_its_own_release_would_have(tmp_path, monkeypatch, capsys, version, name):
    """The rows of format 2 hold near-copies and ligatures, which later releases split and tokenise in other ways."""
    monkeypatch.chdir(shutil.copytree(KILLED.with_name(f"format_{version}_killed"), tmp_path / "killed"))
    expected = json.loads(Path(f"{name}.json").read_bytes())
    keys = expected["overrides"] | {"train.checkpoint_seconds": 60}
    textnn.train(expected["data"], name, overrides=keys, teacher=expected.get("teacher"), resume=True)
    assert "from the checkpoint at step" in capsys.readouterr().err
    model = textnn.load(name)
    if name == "language":
        log_probs = [score.log_prob for score in model.score(expected["texts"])]
        assert log_probs == pytest.approx(expected["log_probs"], rel=0.01)
    else:
        np.testing.assert_allclose(model.probabilities(expected["texts"]), expected["probabilities"], atol=0.01)


def test_overwriting_spares_the_run_of_another_label_column(cli, topics):
    Path("rows.csv").write_text("text,topic,size\n" + "".join(f"{t},{label},{len(t) > 20}\n" for t, label in topics))
    runs = [
        cli("train", "rows.csv", *QUICK, f"data.label={name}", "--overwrite").json["run"]
        for name in ("topic", "size", "topic")
    ]
    assert runs[0] == runs[2] != runs[1]


def test_overwriting_spares_the_run_of_other_rows_in_memory(topics, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for rows in (topics, topics[:60], iter(topics)):
        textnn.train(rows, overrides={"model.type": "naive_bayes"}, overwrite=True)
    assert sorted(path.name for path in Path("runs").iterdir()) == ["run", "run-2"]


def test_a_replaced_run_leaves_no_report_or_sweep_of_the_old_one(cli, files):
    Path("sweep.yaml").write_text(f"data: {{train: {files / 'topics.csv'}}}\nmodel: {{type: naive_bayes}}")
    cli("sweep", "sweep.yaml", "sweep.space.model.alpha=[1, 2]", "--out", "run")
    cli("report", "run")
    Path("run/notes.txt").write_text("mine")
    cli("train", "sweep.yaml", "--out", "run", "--resume").refused("sweep")
    for _ in range(2):
        assert cli("train", "sweep.yaml", "--out", "run", "--overwrite").status == 0
        left = {path.name for path in Path("run").iterdir()}
        assert "notes.txt" in left and not left & {"report.html", "sweep.json", "best.yaml", "best"}
        assert cli("report", "run").status == 0


def test_a_killed_recipe_resumes_under_its_own_config_whatever_the_recipe_now_says(
    interrupt, topics, tmp_path, monkeypatch
):
    keys = {"model.hidden": [16], "train.epochs": 2}
    whole = textnn.train(topics, tmp_path / "whole", overrides=keys)
    interrupt()
    with pytest.raises(Interrupted):
        textnn.train(topics, tmp_path / "run", overrides=keys)
    monkeypatch.setattr("textnn.pipeline.recipes.classifier.TABLE_NUMBERS", 10_000)
    assert textnn.train(topics, tmp_path / "run", overrides=keys, resume=True).predict("soup") == whole.predict("soup")
