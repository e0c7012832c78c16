import json
import random
import signal

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import textnn
from textnn import TextnnError
from textnn.models import network
from textnn.runtime.errors import Interrupted, MachineError
from textnn.trainer import checkpoint, loop
from textnn.trainer.tasks import Classification

NOISY = {"model.dropout": 0.3, "train.epochs": 3, "train.schedule.type": "linear"}
MIX = {"mix": [{"model": {"type": "cnn", "dropout": 0.5, "filters": 4}}], "train.refit": True}


def history(path):
    return [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]


def assert_same_run(first, second):
    assert_close(*(load_file(path / "model.safetensors") for path in (first, second)), atol=0, rtol=0)
    assert [r | {"seconds": 0} for r in history(first)] == [r | {"seconds": 0} for r in history(second)]


@pytest.fixture
def steps(monkeypatch):
    """Counts training steps, and runs what `after` holds for a step's number."""
    real = loop.update

    def counting(*arguments):
        real(*arguments)
        counting.taken += 1
        counting.after.get(counting.taken, lambda: None)()

    counting.taken, counting.after = 0, {}
    monkeypatch.setattr(loop, "update", counting)
    return counting


@pytest.fixture
def noise():
    draw = random.Random(0)
    return [(f"w{draw.randrange(60)} w{draw.randrange(60)} w{i}", draw.choice("ab")) for i in range(100)]


def crash():
    raise SystemExit


def test_patience_stops_and_the_best_weights_are_kept(fit, noise):
    keys = {"train.epochs": 30, "train.metric": "loss", "predict.calibrate": False}
    model = fit("dan", keys | {"train.patience": 2}, noise)
    losses = [record["valid"]["loss"] for record in history(model.path)]
    assert losses.index(min(losses)) == len(losses) - 3
    assert json.loads((model.path / "evaluation.json").read_text())["valid"]["figures"]["loss"] == pytest.approx(
        min(losses)
    )


def test_the_rate_falls_on_a_plateau(fit, noise):
    keys = {"train.epochs": 12, "train.metric": "loss", "train.schedule": {"type": "plateau", "patience": 2}}
    records = history(fit("dan", keys, noise).path)
    best = min(range(12), key=lambda epoch: records[epoch]["valid"]["loss"])
    assert [record["lr"] for record in records[best : best + 4]] == [0.02, 0.02, 0.02, 0.01]


@pytest.mark.parametrize("stop", [4, 7, 30, 50, 80], ids=["early", "epoch's end", "later part", "refit", "last refit"])
def test_a_crashed_mix_resumes_to_the_same_run_and_repeats_no_finished_work(fit, steps, tmp_path, stop):
    keys = NOISY | MIX | {"train.checkpoint_seconds": 0, "train.metric": "last"}
    whole, total = fit("dan", keys), steps.taken
    steps.after[total + stop + 1] = crash
    with pytest.raises(SystemExit):
        fit("dan", keys, out=tmp_path)
    fit("dan", keys, out=tmp_path, resume=True)
    assert steps.taken == 2 * total + 1
    assert_same_run(whole.path, tmp_path)


GOES_ON = NOISY | MIX | {"train.refit_epochs": 1, "train.metric": "last", "train.checkpoint_seconds": 0}


def test_a_refit_that_goes_on_resumes_to_the_same_run(fit, steps, tmp_path):
    whole, total = fit("dan", GOES_ON), steps.taken
    assert total == 2 * (3 * 7 + 8)  # two networks, each with three epochs of 108 rows and one of 120
    steps.after[2 * total - 3] = crash
    with pytest.raises(SystemExit):
        fit("dan", GOES_ON, out=tmp_path)
    assert_same_run(whole.path, fit("dan", GOES_ON, out=tmp_path, resume=True).path)


def test_a_refit_goes_on_from_the_epochs_that_were_added(fit, tmp_path):
    keys = GOES_ON | {"train.schedule.type": "constant"}
    fit("dan", keys | {"train.epochs": 1}, out=tmp_path)
    assert_same_run(fit("dan", keys).path, fit("dan", keys, out=tmp_path, resume=True).path)


def test_a_refit_finds_each_words_validated_row_though_the_ids_move(fit, topics, tmp_path, monkeypatch):
    (tmp_path / "valid.csv").write_text("text,label\n" + "".join(f"{'novel ' * 99}{n},food\n" for n in range(9)))
    bag = {"type": "word_ngrams", "sizes": [1, 2]}
    keys = {"data.valid": tmp_path / "valid.csv", "model.features": [bag], "model.embedding.subwords": [3]}
    keys |= {"train.metric": "last"}
    validated = fit("dan", keys)
    monkeypatch.setattr(network, "_REFIT_PACE", 0.0)
    refitted = fit("dan", keys | {"train.refit": True, "train.refit_epochs": 1})
    assert (refitted.path / "vocabulary.json").read_text() != (validated.path / "vocabulary.json").read_text()
    texts = [text for text, _ in topics]
    assert refitted.probabilities(texts) == pytest.approx(validated.probabilities(texts), abs=1e-5)


@pytest.mark.parametrize(("kind", "number"), [("rnn", signal.SIGINT), ("ngram_lm", signal.SIGTERM)])
def test_a_signal_saves_and_the_handler_is_given_back(fit, steps, tmp_path, kind, number):
    keys = NOISY | ({"train.softmax": "sampled", "train.negatives": 2} if kind == "ngram_lm" else {})
    whole, handler = fit(kind, keys), signal.getsignal(number)
    steps.after[steps.taken + 10] = lambda: signal.raise_signal(number)
    with pytest.raises(Interrupted, match="after step 10"):
        fit(kind, keys, out=tmp_path)
    assert signal.getsignal(number) is handler
    assert_same_run(whole.path, fit(kind, keys, out=tmp_path, resume=True).path)


@pytest.mark.parametrize("limit", [{"train.epochs": 1}, {"train.max_steps": 10}], ids=str)
def test_a_finished_run_takes_a_higher_limit(fit, tmp_path, limit):
    keys = {"model.dropout": 0.3, "train.epochs": 3}
    fit("cnn", keys | limit, out=tmp_path)
    assert_same_run(fit("cnn", keys).path, fit("cnn", keys, out=tmp_path, resume=True).path)


def test_a_runs_own_config_may_be_edited_to_raise_a_limit_and_nothing_else(fit, tmp_path):
    fit("dan", out=tmp_path)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("epochs: 2", "epochs: 3"))
    textnn.train(config, tmp_path, resume=True)
    assert len(history(tmp_path)) == 3
    config.write_text(config.read_text().replace("lr: 0.02", "lr: 0.5"))
    with pytest.raises(TextnnError, match="was started with"):
        textnn.train(config, tmp_path, resume=True)


def test_resume_starts_a_new_run_and_leaves_a_finished_one_alone(fit, tmp_path):
    fit("dan", out=tmp_path, resume=True)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("[!.]*")}
    fit("dan", out=tmp_path, resume=True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("[!.]*")} == before


@pytest.mark.parametrize("finished", [True, False])
def test_resume_refuses_another_config_other_data_and_a_damaged_checkpoint(fit, files, tmp_path, finished):
    fit("dan", out=tmp_path)
    if not finished:
        (tmp_path / "model.json").unlink()
    saved = tmp_path / "checkpoint/fit-0.safetensors"
    good = saved.read_bytes()
    for keys, message in [
        ({"train.optimizer.lr": 0.5}, "started with train.optimizer.lr=0.02"),
        ({"train.epochs": 1}, "started with train.epochs=2"),
        ({"data.train": files / "more.csv"}, "the data has changed"),
    ]:
        with pytest.raises(TextnnError, match=message):
            fit("dan", keys, out=tmp_path, resume=True)
    assert saved.read_bytes() == good
    for damaged in (good[:-9], good[:-9000] + b"\1" * 8 + good[-8992:]):
        saved.write_bytes(damaged)
        with pytest.raises(TextnnError, match="is damaged"):
            fit("dan", {"train.epochs": 3}, out=tmp_path, resume=True)


def test_a_full_disk_leaves_the_last_good_checkpoint(fit, steps, tmp_path, monkeypatch):
    def fill(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    keys, real = NOISY | {"train.checkpoint_seconds": 0}, checkpoint.save_file
    steps.after[5] = lambda: monkeypatch.setattr(checkpoint, "save_file", fill)
    with pytest.raises(MachineError, match="No space left"):
        fit("dan", keys, out=tmp_path)
    monkeypatch.setattr(checkpoint, "save_file", real)
    assert [path.name for path in (tmp_path / "checkpoint").glob("fit*")] == ["fit-0.safetensors"]
    (tmp_path / "checkpoint/.tmpAb12Cd").write_text("left by a kill")
    assert_same_run(fit("dan", keys).path, fit("dan", keys, out=tmp_path, resume=True).path)
    assert not list(tmp_path.glob("checkpoint/.*"))


@pytest.mark.parametrize("kind", ["dan", "ngram_lm"])
@pytest.mark.parametrize("seconds", [0, 60])
def test_divergence_names_the_step_and_the_rate_and_saves_nothing(fit, tmp_path, kind, seconds):
    with pytest.raises(TextnnError, match=r"diverged.* at step [12], with a learning rate of 1e\+30"):
        fit(kind, {"train.optimizer.lr": 1e30, "train.checkpoint_seconds": seconds}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_live_curves_reach_tensorboard(fit):
    reading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    path = fit("dan", {"train.tensorboard": True}).path
    found = reading.EventAccumulator(str(path / "tensorboard")).Reload().Scalars("fit-0/valid_loss")
    assert [event.value for event in found] == pytest.approx([record["valid"]["loss"] for record in history(path)])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_device_is_named(fit):
    with pytest.raises(TextnnError, match="device is cuda"):
        fit("dan", {"train.device": "cuda"})


def test_a_refit_lowers_its_rate_where_the_first_fit_did(fit, monkeypatch):
    losses = iter([3.0, 4.0, 2.0, 5.0, 1.0])
    monkeypatch.setattr(Classification, "validate", lambda task: task.valid and {"loss": next(losses)})
    keys = {"train.epochs": 5, "train.metric": "loss", "train.refit": True, "train.schedule.type": "plateau"}
    assert [record["lr"] for record in history(fit("dan", keys).path)] == [0.02, 0.02, 0.01, 0.01, 0.005] * 2
