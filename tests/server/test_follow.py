import gc
import shutil
import weakref

import pytest

pytest.importorskip("fastapi")

from textnn.server import follow
from textnn.server.metrics import Metrics
from textnn.server.schemas import PredictBody
from textnn.server.settings import Settings


@pytest.fixture
def live(runs, tmp_path):
    return shutil.copytree(runs[0], tmp_path / "live")


def follower_of(path):
    return follow.Follower(Settings(path), Metrics(is_shared=False))


def settled_label(follower):
    for _ in range(3):
        follower.poll()
    return follower.model.predict(PredictBody(texts=["soup"]))[0]["label"]


def test_it_follows_training_again(live, fit, topics):
    follower = follower_of(live)
    fit("naive_bayes", rows=[(text, label.title()) for text, label in topics], out=live, overwrite=True)
    assert settled_label(follower) == "Food"


def test_it_follows_a_renamed_folder(live, runs, tmp_path):
    follower = follower_of(live)
    live.rename(tmp_path / "previous")
    assert settled_label(follower) == "food"
    shutil.copytree(runs[1], tmp_path / "next").rename(live)
    assert settled_label(follower) == "FOOD"


def test_it_follows_a_link(runs, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(runs[0])
    follower = follower_of(link)
    for run, label in ((runs[1], "FOOD"), (runs[0], "food")):
        link.unlink()
        link.symlink_to(run)
        assert settled_label(follower) == label


def test_files_that_are_copied_one_by_one_count_once_all_are_there(live, fit, topics):
    follower = follower_of(live)
    other = fit("naive_bayes", rows=[(f"{text} more", label.upper()) for text, label in topics]).path
    labels = []
    for name in ("model.json", "vocabulary.json", "features.safetensors", "model.safetensors"):
        shutil.copy2(other / name, live / name)
        labels.append(settled_label(follower))
    assert labels == ["food", "food", "food", "FOOD"]


def test_a_damaged_run_is_logged_once_and_the_old_model_stays(live, runs, caplog):
    follower = follower_of(live)
    shutil.copytree(runs[1], live, dirs_exist_ok=True)
    (live / "model.safetensors").write_bytes(b"cut short")
    assert [settled_label(follower), settled_label(follower)] == ["food", "food"]
    (message,) = caplog.messages
    assert message.startswith(f"Model {follower.model.id} stays in use: {live} is damaged")


def test_a_load_that_failed_is_tried_again(live, runs, monkeypatch):
    follower = follower_of(live)
    shutil.copytree(runs[1], live, dirs_exist_ok=True)
    monkeypatch.setattr(follow, "_RETRY_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr("textnn.server.model.load_run", lambda path: bytearray(1 << 62))
        assert settled_label(follower) == "food"
    assert settled_label(follower) == "FOOD"


def test_another_kind_of_model_is_not_taken(live, fit, caplog):
    follower = follower_of(live)
    fit("kneser_ney", out=live, overwrite=True)
    assert settled_label(follower) == "food"
    assert "now holds a language model, and this server began with a classifier. Restart" in caplog.text


def test_a_replaced_model_is_freed_at_once(live, runs):
    follower = follower_of(live)
    old = weakref.ref(follower.model._model._run)
    shutil.copytree(runs[1], live, dirs_exist_ok=True)
    gc.disable()  # the command seldom collects cycles
    try:
        assert (settled_label(follower), old()) == ("FOOD", None)
    finally:
        gc.enable()
