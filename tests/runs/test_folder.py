import json
import shutil
from pathlib import Path

import pytest

import textnn
from textnn import TextnnError
from textnn.runs.folder import RunFolder, exclusive

RELEASED = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/")), ids=lambda path: path.name)
def test_a_run_of_format_1_still_gives_its_results(path):
    """These folders are never made again: they stand for the runs that users hold."""
    model, expected = textnn.load(path), json.loads((path / "expected.json").read_bytes())
    if hasattr(model, "score"):
        found = [score.log_prob for score in model.score(expected["texts"])]
    else:
        predictions = model.predict(expected["texts"], tags=expected.get("tags"))
        assert [prediction.label for prediction in predictions] == expected["labels"]
        found = [prediction.probability for prediction in predictions]
    assert found == pytest.approx(expected["values"], rel=1e-4)


def test_every_type_has_such_a_run():
    types = "linear dan cnn rnn attention naive_bayes ngram_lm rnn_lm class_lm kneser_ney"
    assert set(types.split()) <= {path.name for path in RELEASED.iterdir()}


def test_a_moved_run_predicts_without_its_data_or_its_extras(fit, topics, tmp_path):
    model = fit("cnn", rows=topics)
    Path(RunFolder(model.path).read_config().data.train[0]).unlink()
    moved = Path(shutil.move(model.path, tmp_path / "elsewhere"))
    shutil.rmtree(moved / "checkpoint")
    (moved / "evaluation.json").unlink()
    assert textnn.load(moved).predict(["soup"]) == model.predict(["soup"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 9'), "format_version 9"),
        ("model.json", lambda data: b"[]", "damaged"),
        ("model.safetensors", lambda data: data[:-5], "damaged"),
        ("model.safetensors", lambda data: b"cos\ngetcwd\n(tR.", "damaged"),
        ("vocabulary.json", lambda data: data.replace(b'"words": [', b'"words": ["one more", '), "damaged"),
        ("config.yaml", lambda data: data.replace(b"dim: 4", b"dim: 40000000000"), "damaged"),
        ("config.yaml", lambda data: data + b"x: !!python/object/apply:os.getcwd []", "line"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, name, change, message):
    run = shutil.copytree(RELEASED / "dan", tmp_path / "run")
    (run / name).write_bytes(change((run / name).read_bytes()))
    with pytest.raises(TextnnError, match=message):
        textnn.load(run)


def test_a_damaged_evaluation_may_be_deleted(cli, fit):
    path = fit("dan").path
    for damaged in ("{bro", "[]", '{"valid": {}, "test": null}'):
        (path / "evaluation.json").write_text(damaged)
        cli("report", path).refused("evaluation.json is damaged", "Delete it")


def test_no_link_leads_out_of_a_run(tmp_path):
    run = shutil.copytree(RELEASED / "dan", tmp_path / "run")
    (run / "vocabulary.json").rename(tmp_path / "outside.json")
    (run / "vocabulary.json").symlink_to(tmp_path / "outside.json")
    with pytest.raises(TextnnError, match="leads outside"):
        textnn.load(run)


def test_overwrite_deletes_only_what_textnn_wrote(fit, tmp_path):
    fit("dan", {"mix": [{"model": {"type": "linear"}}]}, out=tmp_path)
    mine = [tmp_path / "notes.txt", tmp_path / "checkpoint/mine.safetensors"]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(TextnnError, match="already holds a run"):
        fit("cnn", out=tmp_path)
    with pytest.raises(TextnnError, match="no such file"):
        fit("cnn", {"data.train": "missing.csv"}, out=tmp_path, overwrite=True)
    assert "dan" in repr(textnn.load(tmp_path))
    fit("cnn", out=tmp_path, overwrite=True)
    assert "cnn" in repr(textnn.load(tmp_path))
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not (tmp_path / "checkpoint/fit-1.safetensors").exists()


@pytest.mark.parametrize("mode", [{}, {"overwrite": True}, {"resume": True}], ids=str)
def test_a_users_own_file_is_never_taken_for_a_runs(fit, tmp_path, mode):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(TextnnError, match="another --out"):
        fit("dan", out=tmp_path, **mode)
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_second_writer_is_refused(fit, tmp_path):
    with exclusive(tmp_path), pytest.raises(TextnnError, match="another process"):
        fit("dan", out=tmp_path, resume=True)


@pytest.mark.parametrize(
    "keys", [{"model.embedding.dim": 10**11}, {"model.hidden": [10**30]}, {"train.max_memory_gb": 1e-6}], ids=str
)
def test_a_model_that_cannot_fit_is_refused(fit, keys):
    with pytest.raises(TextnnError, match=r"over the limit of .*train\.max_memory_gb"):
        fit("dan", keys)
