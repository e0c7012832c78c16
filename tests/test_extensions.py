"""A user's own model and loss, from the file that docs/guide/own-models.md shows."""

import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import textnn
from textnn import TextnnError
from textnn.config import registry
from textnn.runtime.errors import Interrupted
from textnn.trainer import loop

PAGE = Path(__file__).parents[1] / "docs/guide/own-models.md"
QUICK = {"model.embedding.dim": 8, "train.epochs": 6, "train.optimizer.lr": 0.02, "train.batch_size": 16}


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "mine.py"
    path.write_text(re.search(r"(?s)```python\n(.*?)```", PAGE.read_text("utf-8"))[1])
    return path


@pytest.fixture(autouse=True)
def registered(code):
    runpy.run_path(str(code))
    yield
    registry.MODELS.clear()
    registry.LOSSES.clear()


def test_a_model_is_its_own_forward_pass(fit):
    model = fit("gated_mean", {"model.sharpness": 2, "model.hidden": []})
    part = model._run.parts[0]
    w, ids = part.arrays, part.featurizer.vocabulary.ids(["soup", "the", "goal"])
    vectors = w["words.weight"][ids]
    gates = np.exp(2 * (vectors @ w["encoder.module.gate.weight"][0] + w["encoder.module.gate.bias"]))
    scores = (w["output.weight"] @ (gates / gates.sum() @ vectors) + w["output.bias"]) / model._run.heads[0].temperature
    found = model.probabilities(["soup the goal", "a much longer text, which makes the first one padded", ""])
    np.testing.assert_allclose(found[0], np.exp(scores) / np.exp(scores).sum(), rtol=1e-4)
    assert np.isfinite(found).all()


def test_it_mixes_teaches_explains_and_adapts(fit, topics, files, tmp_path):
    mix = [{"model": {"type": "naive_bayes"}, "weight": "fitted"}, {"model": {"type": "gated_mean"}}]
    teacher = fit("gated_mean", QUICK | {"mix": mix, "train.refit": True, "train.loss": "brier"})
    student = fit("dan", QUICK | {"data.unlabelled": files / "more.csv"}, teacher=teacher.path)
    adapted = textnn.train(files / "more.csv", tmp_path / "adapted", overrides={"train.init_from": teacher.path})
    for model in (textnn.load(teacher.path), student, adapted):
        assert model.evaluate(topics)["accuracy"] > 0.95
        assert model.predict("the soup", explain=True)[0].explanation[0].text == "soup"


def test_it_resumes_to_the_same_weights(fit, tmp_path, monkeypatch):
    keys, update = {"model.dropout": 0.3, "train.loss": "brier"}, loop.update
    whole = fit("gated_mean", keys)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(loop, "update", lambda *arguments: update(*arguments) or signal.raise_signal(signal.SIGINT))
        fit("gated_mean", keys, out=tmp_path)
    fit("gated_mean", keys, out=tmp_path, resume=True)
    assert_close(*(load_file(path / "model.safetensors") for path in (whole.path, tmp_path)), atol=0, rtol=0)


def test_a_loss_reaches_the_parts_that_take_steps_and_no_others(topics, tmp_path):
    calls = []

    @textnn.register_loss("watched")
    def watched(logits, targets):
        calls.append((logits.shape, targets.sum(dim=1).unique().tolist()))
        return torch.nn.functional.cross_entropy(logits, targets, reduction="none")

    model = textnn.train(topics, tmp_path, overrides={"train.loss": "watched", "train.epochs": 2})
    assert calls[0] == ((16, 3), [1.0])
    assert "naive_bayes" in repr(model) and model.evaluate(topics)["accuracy"] > 0.95


def test_its_arguments_are_checked_as_keys(fit):
    with pytest.raises(TextnnError, match=r"model\.sharpness"):
        fit("gated_mean", {"model.sharpness": "very"})
    with pytest.raises(TextnnError, match=r"Did you mean model\.sharpness"):
        fit("gated_mean", {"model.sharpnes": 2})


def test_a_wrong_shape_is_named(fit):
    @textnn.register_model("unpooled")
    class Unpooled(torch.nn.Module):
        def __init__(self, dim: int):
            super().__init__()
            self.width = dim

        def forward(self, vectors, mask):
            return vectors

    with pytest.raises(TextnnError, match=r"must give \(batch, width\)"):
        fit("unpooled")
    with pytest.raises(TextnnError, match="dan is built in"):
        textnn.register_model("dan")


def test_the_command_needs_the_code_or_an_entry_point(code, files, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "textnn", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    trained = run(
        "--code", code, "train", files / "topics.csv", "model.type=gated_mean", "train.loss=brier", "--out", "run"
    )
    assert trained.returncode == 0, trained.stderr
    assert str(code) not in (tmp_path / "run/config.yaml").read_text()
    refused = run("predict", "run", "soup")
    assert refused.returncode == 2 and "--code" in refused.stderr

    shutil.copy(code, tmp_path)
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[textnn]\nmine = mine\n")
    assert run("predict", "run", "soup dinner").stdout.startswith("food")


def test_a_fault_in_the_code_is_named_by_its_line(cli):
    Path("mine.py").write_text("import textnn\n1 / 0\n")
    cli("--code", "mine.py", "init").refused("mine.py, line 2", "ZeroDivisionError")
    cli("--code", "absent.py", "init").refused("absent.py")
