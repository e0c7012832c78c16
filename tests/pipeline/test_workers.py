"""A mix's parts in processes of their own."""

import json
import os
import signal
import sys
import time

import psutil
import pytest
import torch
from safetensors import safe_open

from textnn import TextnnError
from textnn.trainer import loop

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")
MIX = {"mix": [{"model": {"type": "cnn", "dropout": 0.3}}, {"model": {"type": "naive_bayes"}}], "train.refit": True}


@pytest.fixture
def threads():
    yield torch.set_num_threads
    torch.set_num_threads(1)


def outcome(model):
    records = map(json.loads, (model.path / "metrics.jsonl").read_text().splitlines())
    return (model.path / "model.safetensors").read_bytes(), [record | {"seconds": 0} for record in records]


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_train_what_one_process_would(fit, threads, monkeypatch, workers):
    others = set(psutil.Process().children())  # joblib keeps its own for later tests
    alone, trained, step = outcome(fit("dan", MIX)), set(), loop.update
    monkeypatch.setattr(
        loop, "update", lambda rule, *more: (trained.add("encoder.weight" in rule.parameters), step(rule, *more))
    )
    threads(1 + workers)
    assert outcome(fit("dan", MIX)) == alone
    assert trained == {False}  # the CNN, which has that weight, was not trained here
    assert torch.get_num_threads() == 1 + workers
    assert set(psutil.Process().children()) <= others


def test_a_workers_notes_are_shown(cli, files, threads):
    threads(2)
    ended = cli("train", files / "topics.csv", "model.type=dan", f"mix={json.dumps(MIX['mix'])}", "--verbose")
    assert "cnn: " in ended.err


def test_beside_a_gpu_no_network_trains_in_a_worker(fit, threads, monkeypatch):
    trained, step = set(), loop.update
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(
        loop, "update", lambda rule, *more: (trained.add("encoder.weight" in rule.parameters), step(rule, *more))
    )
    threads(2)
    fit("dan", MIX | {"train.device": "cpu"})
    assert trained == {False, True}


def test_a_killed_workers_part_is_trained_anyway(fit, threads, monkeypatch):
    alone, parent, step = outcome(fit("dan", MIX)), os.getpid(), loop.update

    def fatal_in_a_worker(*arguments):
        if os.getpid() != parent and arguments[-1] == 3:
            signal.raise_signal(signal.SIGKILL)
        step(*arguments)

    monkeypatch.setattr(loop, "update", fatal_in_a_worker)
    threads(2)
    assert outcome(fit("dan", MIX)) == alone


def test_a_workers_error_is_raised_and_quiet_holds_in_it(fit, threads, capsys):
    threads(2)
    with pytest.raises(TextnnError, match="diverged"):
        fit("dan", MIX | {"mix.0.train.optimizer.lr": 1e30}, quiet=True)
    fit("dan", MIX, quiet=True)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_worker_ends_with_its_parent(spawn, fit, tmp_path, ending):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    keys = {"train.epochs": 20, "train.checkpoint_seconds": 0.01, "mix": MIX["mix"]}
    whole, run = fit("dan", keys), tmp_path / "run"
    child = spawn("train", whole.path / "config.yaml", "--out", run, env={"OMP_NUM_THREADS": "2"})
    while not (run / "checkpoint/fit-1.safetensors").exists():
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.002)
    assert psutil.Process(child.pid).children()
    child.send_signal(ending)
    child.communicate(timeout=60)  # the worker holds these pipes too
    with safe_open(run / "checkpoint/fit-1.safetensors", "np") as checkpoint:
        assert len(json.loads(checkpoint.metadata()["facts"])["history"]) < keys["train.epochs"]
    assert spawn("train", whole.path / "config.yaml", "--out", run, "--resume").wait() == 0
    assert (run / "model.safetensors").read_bytes() == outcome(whole)[0]
