"""A step must never make the host wait for a GPU, and a run must move between devices."""

import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import textnn
from textnn.ops.devices import Workspace
from textnn.ops.table import Tape
from textnn.trainer import loop
from textnn.trainer.optimizer import Optimizer

BAGS = [{"type": "word_ngrams", "weighting": "tfidf", "dropout": 0.1}]
LIMITS = {"train.clip_norm": 1, "train.clip_value": 1, "train.l2": 0.01, "train.max_norm": 3}
TRAINED = [(kind, {}) for kind in ("linear", "dan", "cnn", "rnn", "attention", "ngram_lm", "rnn_lm")] + [
    ("dan", {"model.features": BAGS, "model.pooling": ["max", "mean"], "model.word_dropout": 0.1, **LIMITS}),
    ("cnn", {"model.embedding.subwords": [3], "model.pooling": ["mean", "min"], "train.loss": "hinge"}),
    ("cnn", {"model.dropout": 0.1, "train.label_smoothing": 0.1, "train.sparse_updates": False}),
    ("ngram_lm", {"model.direct_order": 2, "model.direct_size": 6400}),
    ("ngram_lm", {"model.history": 9, "model.tied": True, "train.softmax": "sampled"}),
    *(("dan", {"train.optimizer.type": rule}) for rule in ("sgd", "adagrad", "rmsprop", "adadelta", "adamw")),
]
trained_models = pytest.mark.parametrize(("kind", "keys"), TRAINED, ids=str)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class OneDevice(TorchDispatchMode):
    """Refuses to mix devices as a GPU does, where the meta device often would not."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.dim()}) <= 1, function
        return function(*args, **(kwargs or {}))


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture
def steps(fit, monkeypatch):
    """Trains on the CPU, then takes two more steps on a device, the second under a guard."""

    def steps(kind, keys, device, guard):
        calls, train = [], loop.train
        monkeypatch.setattr(loop, "train", lambda *arguments: calls.append(arguments) or train(*arguments))
        fit(kind, keys | {"train.device": "cpu", "train.max_steps": 1})
        task, config = calls[0][0], calls[0][1].train
        optimizer = Optimizer(task.model.to(device).train().requires_grad_(), config, task.whole_tables)

        def step(number):
            tape = Tape(optimizer.sparse, Workspace(bfloat16=device == "cuda"))
            task.loss(np.arange(task.batch_size), tape)[0].backward()
            loop.update(optimizer, tape, 1.0, number)

        step(0)
        with guard:
            step(1)

    return steps


@trained_models
def test_a_step_reads_nothing_back_and_mixes_no_devices(steps, kind, keys):
    steps(kind, keys, "meta", OneDevice())  # a meta tensor has no values, so reading one raises


@needs_gpu
@trained_models
def test_a_step_never_waits_for_the_gpu(steps, kind, keys):
    steps(kind, keys, "cuda", no_waiting())


@needs_gpu
@pytest.mark.parametrize(("here", "there"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize(
    ("kind", "keys"), [*TRAINED, ("naive_bayes", {}), ("class_lm", {}), ("kneser_ney", {})], ids=str
)
def test_a_run_gives_the_same_answers_on_another_device(fit, kind, keys, here, there, topics, stories):
    model = fit(kind, keys | {"train.device": here})

    def answers(model):
        if hasattr(model, "score"):
            return [score.log_prob for score in model.score(stories[:9])] + [model.next_words("the")[0][1]]
        return [prediction.probability for prediction in model.predict(["", *(text for text, _ in topics[:9])])]

    assert answers(textnn.load(model.path, device=there)) == pytest.approx(answers(model), rel=1e-2)


ON_AN_EMULATED_GPU = {
    "models/test_contract.py": "learns and not rnn",  # torch has no fused recurrence for such a device
    "trainer/test_loop.py": "crashed_mix and refit and not last",
    "models/test_transformer.py": "every_kind_of_head",
    "trainer/test_devices.py": "emulation",
}


@pytest.mark.skipif("emulated_gpu" not in sys.modules, reason="runs under the emulated device")
def test_the_emulation_holds_the_model_and_refuses_mixed_devices(fit, monkeypatch):
    devices, update = set(), loop.update

    def watched(optimizer, *others):
        devices.update(weight.device.type for weight in optimizer.parameters.values())
        update(optimizer, *others)

    monkeypatch.setattr(loop, "update", watched)
    fit("cnn")
    assert devices == {"emulated"}
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device="emulated") + torch.ones(2)


def test_the_gpu_paths_run_on_an_emulated_device():
    here = Path(__file__).parent
    chosen = " or ".join(f"({Path(name).name} and ({tests}))" for name, tests in ON_AN_EMULATED_GPU.items())
    command = [sys.executable, "-m", "pytest", "-q", "-p", "emulated_gpu", "-p", "no:cacheprovider", "-k", chosen]
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(here), *sys.path])}
    ended = subprocess.run([*command, *ON_AN_EMULATED_GPU], cwd=here.parent, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout[-3000:]
    assert "skipped" not in ended.stdout.splitlines()[-1] or find_spec("transformers") is None
