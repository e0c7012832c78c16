"""Training beside whatever else its process and its machine are doing."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import textnn
from textnn.ops.devices import choose_device
from textnn.pipeline import budget
from textnn.runtime.errors import MachineError

NOISY = {"model.dropout": 0.3, "train.batch_size": 4}


def weights(model):
    return (model.path / "model.safetensors").read_bytes()


def test_two_threads_train_what_each_would_alone(fit, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda name: fit("dan", NOISY, out=tmp_path / name), "ab"))
    assert set(map(weights, models)) == {weights(fit("dan", NOISY))}


@pytest.mark.parametrize("kind", ["cnn", "ngram_lm"])
def test_a_callers_autocast_and_inference_mode_change_nothing(fit, kind):
    with torch.inference_mode(), torch.autocast("cpu"):
        inside = fit(kind, NOISY)
    assert weights(inside) == weights(fit(kind, NOISY))


def test_torch_running_out_of_memory_is_no_traceback(fit):
    with pytest.raises(MachineError, match="out of memory"):
        fit("ngram_lm", {"train.softmax": "sampled", "train.negatives": 10**17})


def test_training_outlives_the_reader_of_its_notes(spawn, files, tmp_path):
    child = spawn("train", files / "topics.csv", "model.type=linear", "--out", tmp_path / "run")
    child.stderr.close()
    assert child.wait(timeout=120) == 0
    assert textnn.load(tmp_path / "run").labels == ["food", "sport", "tech"]


def test_auto_leaves_mps_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    assert (choose_device("auto").type, choose_device("mps").type) == ("cpu", "mps")


@pytest.mark.skipif(budget.sys.platform != "linux", reason="control groups")
@pytest.mark.parametrize(
    ("line", "name"), [("0::/pod/box", "pod/memory.max"), ("4:memory:/docker/box", "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_limit_counts(tmp_path, line, name):
    texts = {"proc/self/cgroup": line, f"sys/fs/cgroup/{name}": "123456\n", "sys/fs/cgroup/pod/box/memory.max": "max"}
    for path, text in texts.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert budget._memory(tmp_path) == 123456
