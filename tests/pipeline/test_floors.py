"""Floors on real text, a little under what each recipe and shipped config reaches on the demo data."""

import json
from pathlib import Path

import pytest

import textnn
from textnn.data.demo import demo_table

CONFIGS = Path(__file__).parents[2] / "configs"


def held_out(source, folder, *overrides):
    textnn.train(source, folder, overrides=overrides, quiet=True)
    return json.loads((folder / "evaluation.json").read_text("utf-8"))["test"]["figures"]


@pytest.mark.parametrize(
    ("source", "overrides", "accuracy", "loss"),
    [
        ("demo:docstrings", [], 0.89, 0.35),
        ("demo:docstrings", ["train.max_mb=0.3"], 0.82, 0.53),
        (CONFIGS / "dan.yaml", [], 0.82, 0.58),
        (CONFIGS / "cnn.yaml", [], 0.82, 0.59),
    ],
    ids=["recipe", "budget", "dan", "cnn"],
)
def test_a_classifier_reaches_its_floor(tmp_path, source, overrides, accuracy, loss):
    figures = held_out(source, tmp_path, "data.split.test=0.3", *overrides)
    assert figures["accuracy"] > accuracy
    assert figures["loss"] < loss


@pytest.mark.parametrize(
    ("config", "ratio"), [(None, 0.62), (CONFIGS / "ngram_lm.yaml", 0.88)], ids=["recipe", "ngram_lm"]
)
def test_a_language_model_reaches_its_floor(tmp_path, config, ratio):
    """Beside a counted bigram model, as the demo's text differs between versions of Python."""
    text = tmp_path / "text.txt"
    paragraphs = [row[0] for _, row in demo_table("demo:pydoc").records()]
    text.write_text("\n".join(paragraphs[:700]), "utf-8")
    keys = ["data.split.test=0.2", "tokenizer.min_count=2", "tokenizer.lowercase=false", "tokenizer.type=word"]
    figures = held_out(config or text, tmp_path / "run", *keys, *[f"data.train={text}"] * bool(config))
    bigrams = held_out(text, tmp_path / "bigrams", *keys, "model.type=kneser_ney", "model.order=2")
    assert figures["perplexity"] < ratio * bigrams["perplexity"]
