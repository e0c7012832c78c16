"""Real processes, joined on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
import torch
import yaml
from safetensors.torch import load_file

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1", "--local-addr=127.0.0.1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
TABLE = {"embedding": {"dim": 8}}
CLASSIFIERS = {
    "model": {"type": "dan", **TABLE, "features": [{"type": "word_ngrams", "weighting": "tfidf"}]},
    "train": {"epochs": 3, "batch_size": 15, "clip_norm": 0.1, "class_weights": {"food": 3}, "refit": True},
    "mix": [
        {"model": {"type": "cnn", "embedding": {"dim": 8, "subwords": [3]}, "filters": 4}},
        {"model": {"type": "rnn", **TABLE, "state": 4}, "train": {"sparse_updates": False}},
        {"model": {"type": "attention", "embedding": {"dim": 8, "freeze": True}}},
        {"model": {"type": "linear"}, "train": {"batch_size": 107}},  # of 108 rows, so one rank is left without any
        {"model": {"type": "naive_bayes"}},
    ],
}
LANGUAGE_MODELS = {
    "model": {"type": "ngram_lm", **TABLE, "hidden": [8]},
    "train": {"epochs": 2, "batch_size": 100},
    "mix": [{"model": {"type": "rnn_lm", **TABLE, "state": 8, "span": 10, "tied": True}}],
}


def written(folder, config, data, device="cpu"):
    train = config["train"] | {"optimizer": {"lr": 0.02}, "precision": "float32", "device": device}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | {"train": train, "data": {"train": str(data)}}))
    return folder / "config.yaml"


def losses(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [loss for record in records for loss in (record["train_loss"], (record["valid"] or {}).get("loss", 0))]


def result_of(child):
    out, err = child.communicate(timeout=120)
    assert child.returncode == 0, err
    return out and json.loads(out)


@pytest.fixture
def launch(spawn, tmp_path):
    """Starts a rank for each list of arguments. Each has its own working folder, as if on its own machine."""

    def start(*commands):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        group = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(len(commands))}
        ranks = []
        for rank, arguments in enumerate(commands):
            (home := tmp_path / f"rank{rank}").mkdir(exist_ok=True)
            ranks.append(spawn("train", *arguments, "--json", env=group | {"RANK": str(rank)}, cwd=home))
        return ranks

    return start


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(torch.cuda.device_count() < 2, reason="two GPUs"))]
)
def test_torchrun_trains_every_classifier_as_one_process_does(cli, spawn, files, tmp_path, device):
    config = written(tmp_path, CLASSIFIERS, files / "topics.csv", device)
    child = spawn("train", config, "--out", "two", "--json", launcher=TORCHRUN, env=LOOPBACK)
    one, two = cli("train", config, "--out", "one", "--json").json, result_of(child)
    assert (one["ranks"], two["ranks"], one["steps"]) == (1, 2, two["steps"])
    assert losses(tmp_path / "two") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    weights = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)


def test_three_ranks_train_language_models_and_only_the_first_speaks_or_writes(cli, launch, files, tmp_path):
    config = written(tmp_path, LANGUAGE_MODELS, files / "stories.txt")
    leader, *others = launch(*[[config, "--out", "run"]] * 3)
    assert cli("train", config, "--out", "one").status == 0
    assert result_of(leader)["ranks"] == 3
    assert losses(tmp_path / "rank0/run") == pytest.approx(losses(tmp_path / "one"), abs=1e-4)
    assert [result_of(rank) for rank in others] == ["", ""]
    assert not list(tmp_path.glob("rank[12]/*"))


def test_ranks_send_only_the_rows_they_read(launch, tmp_path):
    rows = "".join(f"{' '.join(f'w{i}x{j}' for j in range(10))},{'ab'[i % 2]}\n" for i in range(400))
    (tmp_path / "rows.csv").write_text("text,label\n" + rows)
    config = {"model": {"type": "dan", "embedding": {"dim": 100}, "hidden": []}, "train": {"batch_size": 4}}
    ranks = launch(*[[written(tmp_path, config, tmp_path / "rows.csv"), "train.max_steps=3", "--out", "run"]] * 2)
    assert result_of(ranks[0])["parameters"] > 300_000
    record = json.loads((tmp_path / "rank0/run/metrics.jsonl").read_text())
    assert record["bytes_per_step"] == 4 * (40 * 100 + 202 + 1 + 20)  # rows, the output layer, the loss, own ids


def test_after_kills_and_a_signal_the_ranks_resume_to_the_same_weights(launch, spawn, files, tmp_path):
    config = {"model": {"type": "dan", **TABLE, "dropout": 0.3}, "train": {"epochs": 8, "batch_size": 1}}
    command = [written(tmp_path, config, files / "topics.csv"), "train.checkpoint_seconds=0.1", "--resume", "--out"]
    checkpoint = tmp_path / "rank0/broken/checkpoint/fit-0.safetensors"

    def wait_for_a_checkpoint(child):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        while child.poll() is None and (checkpoint.exists() and checkpoint.stat().st_mtime_ns) == before:
            time.sleep(0.005)

    for stop, advice in ((signal.SIGKILL, "another rank has stopped"), (signal.SIGTERM, "Stopped after step")):
        leader, other = launch(*[[*command, "broken"]] * 2)
        wait_for_a_checkpoint(leader)
        other.send_signal(stop)
        err = leader.communicate(timeout=120)[1]
        assert leader.returncode == 1 and advice in err and "--resume" in err and "Traceback" not in err
    torchrun = spawn("train", *command, tmp_path / "rank0/broken", "--json", launcher=TORCHRUN, env=LOOPBACK)
    wait_for_a_checkpoint(torchrun)
    next(child for child in psutil.Process(torchrun.pid).children() if child.environ().get("RANK") == "0").kill()
    resumed, whole = result_of(torchrun), result_of(launch(*[[*command, "whole"]] * 2)[0])
    assert 0 < resumed["steps"] < whole["steps"]
    assert len({(tmp_path / "rank0" / name / "model.safetensors").read_bytes() for name in ("broken", "whole")}) == 1


def test_ranks_with_different_data_are_refused(launch, files, tmp_path):
    for rank in launch(*([files / name, "model.type=linear"] for name in ("topics.csv", "more.csv"))):
        assert "ranks 0 and 1 differ in the " in rank.communicate(timeout=120)[1]
        assert rank.returncode == 2
    assert not list(tmp_path.glob("rank*/runs/*"))


def test_more_ranks_than_gpus_are_refused_before_any_joins(cli, files, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.distributed, "rendezvous", lambda *_: pytest.fail("it tried to join"))
    group = {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, value in group.items():
        monkeypatch.setenv(name, value)
    cli("train", files / "topics.csv").refused("2 ranks", "1 GPU.", "--nproc-per-node 1")


# Two private networks, joined by one link. The host's name resolves to loopback in both, as on Debian.
TWO_MACHINES = """
hostname localhost; ip link set lo up; touch other
unshare --net=other ip link set lo up
ip link add first type veth peer name second netns "$PWD/other"
ip address add 10.0.0.1/24 dev first; ip link set first up
nsenter --net=other sh -c "ip address add 10.0.0.2/24 dev second; ip link set second up"
[ $# = 0 ] && exit
RANK=1 MASTER_ADDR=10.0.0.1 nsenter --net=other "$@" &
RANK=0 MASTER_ADDR=localhost "$@"
wait $!
"""


def test_two_machines_find_each_other_though_their_names_lead_to_loopback(files, tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "--uts", "--mount", "--pid", "--kill-child", "--mount-proc"]
    isolated += ["sh", "-ec", TWO_MACHINES, "sh"]
    if not shutil.which("unshare") or subprocess.run(isolated, cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs network namespaces")
    command = [sys.executable, "-m", "textnn", "train", files / "topics.csv", "model.type=linear", "--json"]
    env = os.environ | {"WORLD_SIZE": "2", "MASTER_PORT": "29500", "OMP_NUM_THREADS": "1"}
    env.pop("GLOO_SOCKET_IFNAME", None)
    ended = subprocess.run([*isolated, *command], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["ranks"] == 2
