import random
import re
import string

import numpy as np
import pytest
import safetensors.numpy

import textnn
from textnn import TextnnError


def megabytes(path):
    return sum(file.stat().st_size for file in path.iterdir() if file.is_file()) / 1e6


@pytest.fixture(scope="module")
def wordy(topics):
    """The toy rows, among thousands of words that say nothing."""
    draw = random.Random(0)

    def noise():
        return " ".join("".join(draw.choices(string.ascii_lowercase, k=7)) for _ in range(8))

    return [(f"{text} {noise()}", label) for text, label in topics * 3]


@pytest.mark.parametrize("budget", [0.15, 3])
def test_the_recipe_uses_its_budget_and_stays_within_it(wordy, topics, tmp_path, budget):
    model = textnn.train(wordy, tmp_path, max_mb=budget, overrides=["train.epochs=3"], quiet=True)
    assert 0.6 * budget < megabytes(tmp_path) <= budget
    assert model.evaluate(topics)["accuracy"] > 0.95
    assert textnn.load(tmp_path).predict("soup", top_k="all") == model.predict("soup", top_k="all")


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("cnn", {"model.embedding.dim": 64, "model.embedding.subwords": [3], "train.refit": True}),
        ("naive_bayes", {"model.features": [{"type": "char_ngrams"}]}),
        ("ngram_lm", {"model.embedding.dim": 32, "train.max_steps": 2}),
    ],
)
def test_a_budget_that_cant_be_met_names_one_that_can(fit, wordy, kind, keys):
    rows = [text for text, _ in wordy] if kind == "ngram_lm" else wordy
    with pytest.raises(TextnnError, match="does not fit") as refusal:
        fit(kind, keys, rows, max_mb=0.001)
    least = float(re.search(r"--max-mb ([\d.]+)\.", str(refusal.value))[1])
    assert least / 3 < megabytes(fit(kind, keys, rows, max_mb=least).path) <= least


def test_a_language_model_leaves_room_for_its_normaliser(fit, wordy):
    model = fit("ngram_lm", {"model.embedding.dim": 32, "train.max_steps": 2}, [t for t, _ in wordy], max_mb=0.15)
    assert "normaliser.0.inner" in model._run.arrays
    assert 0.12 < megabytes(model.path) <= 0.15


def test_a_counted_language_model_that_is_too_big_is_not_saved(fit, wordy, tmp_path):
    with pytest.raises(TextnnError, match="does not fit"):
        fit("kneser_ney", {}, [text for text, _ in wordy], tmp_path, max_mb=0.04)
    assert not (tmp_path / "model.json").exists()


def test_a_budget_with_room_changes_nothing(fit):
    assert fit("dan", max_mb=5).predict("soup") == fit("dan").predict("soup")


def test_8_bit_weights_are_within_half_a_step_and_load_as_they_were_scored(fit):
    whole, narrow = fit("dan"), fit("dan", {"train.table_storage": "int8"})
    assert safetensors.numpy.load_file(narrow.path / "model.safetensors")["0.words.weight"].dtype == np.int8
    for name, loaded in textnn.load(narrow.path)._run.parts[0].arrays.items():
        exact = whole._run.parts[0].arrays[name]
        assert (np.abs(loaded - exact) <= 0.65 * np.abs(exact).max(axis=0) / 127).all()
        assert np.array_equal(loaded, narrow._run.parts[0].arrays[name])


def test_the_flag_sets_the_budget_and_the_run_resumes_under_it(cli, files, tmp_path):
    command = ("train", files / "topics.csv", "--max-mb", 0.08, "--out", "run", "train.epochs=1", "--json")
    assert cli(*command).json["steps"] > 0
    assert megabytes(tmp_path / "run") <= 0.08
    assert cli(*command, "--resume").json["steps"] == 0
    cli("train", files / "topics.csv", "--max-mb", 0).refused("max_mb")


def test_a_student_stays_within_its_budget(fit, wordy, topics, tmp_path):
    pool = tmp_path / "pool.txt"
    pool.write_text("".join(f"{text}\n" for text, _ in wordy))
    keys = {"data.unlabelled": pool, "train.epochs": 3}
    teacher = fit("naive_bayes").path
    model = textnn.train(topics[:12], tmp_path / "run", overrides=keys, teacher=teacher, max_mb=0.1, quiet=True)
    assert 0.06 < megabytes(tmp_path / "run") <= 0.1
    assert model.evaluate(topics)["accuracy"] > 0.95


def test_a_run_that_was_cut_to_its_budget_trains_on_for_more_epochs(wordy, tmp_path):
    for epochs in (1, 2, 4):
        textnn.train(wordy, tmp_path, max_mb=0.15, overrides={"train.epochs": epochs}, resume=True, quiet=True)
        assert f'"epoch": {epochs},' in (tmp_path / "metrics.jsonl").read_text()
        assert megabytes(tmp_path) <= 0.15
