import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

import textnn
from textnn.pipeline import language
from textnn.runtime.cache import Cache


@pytest.fixture(scope="module")
def articles():
    """Runs of lines that each keep to a few of many names."""
    draw, lines = random.Random(0), []
    for _ in range(60):
        names = [f"name{draw.randrange(60)}" for _ in range(2)]
        lines += [f"{draw.choice(names)} {draw.choice(['met', 'saw'])} {draw.choice(names)} today" for _ in range(15)]
    return lines


@pytest.mark.parametrize(
    ("kind", "keys"),
    [("ngram_lm", {}), ("kneser_ney", {"model.order": 1, "train.refit": True}), ("ngram_lm", {"data.split.valid": 0})],
    ids=["validated", "refitted", "unvalidated"],
)
def test_a_cache_helps_running_text_and_leaves_lines_alone(fit, articles, kind, keys):
    model = textnn.load(fit(kind, {"predict.cache": 100, "data.split.valid": 0.3} | keys, articles[:750]).path)
    figures, scores = model.evaluate(articles[750:]), model.score(articles[750:], spelling=False)
    assert figures["perplexity"] < 0.8 * figures["line_perplexity"]
    assert np.exp(-sum(s.log_prob for s in scores) / figures["tokens"]) == pytest.approx(figures["line_perplexity"])
    assert next(word for word, _ in model.next_words("name7 met name7 today\n" * 5, None) if "name" in word) == "name7"


@pytest.mark.parametrize(("kind", "form"), [("ngram_lm", "onnx"), ("kneser_ney", "arpa")])
def test_an_export_says_that_it_leaves_the_cache_out(cli, fit, kind, form):
    if form == "onnx":
        pytest.importorskip("onnxruntime")
    model = fit(kind, {"predict.cache": 100, "data.split.valid": 0})
    exported = cli("export", model.path, "--format", form, "--out", "exported")
    assert exported.status == 0
    assert "cache of recent states" in exported.err


def test_a_caches_fitted_settings_beat_those_that_it_starts_from(fit, articles):
    model = fit("kneser_ney", {"model.order": 1, "predict.cache": 100, "data.split.valid": 0.3}, articles[:750])
    unfitted = type(model)(replace(model._run, arrays=Cache(100, model._model.cache.centre).arrays()))
    assert model.evaluate(articles[750:])["perplexity"] < 0.95 * unfitted.evaluate(articles[750:])["perplexity"]


def test_a_cache_that_does_not_help_is_left_out(fit, capsys):
    model = fit("kneser_ney", {"predict.cache": 100})
    assert "does not help" in capsys.readouterr().err
    assert model._model.cache is None


@pytest.mark.parametrize("kind", ["ngram_lm", "rnn_lm"])
def test_fast_scores_are_near_the_exact_ones_and_say_that_they_are_estimates(cli, fit, articles, monkeypatch, kind):
    monkeypatch.setattr(language, "LEAST_NORMALISED_WORDS", 10)
    monkeypatch.setattr(language, "_NORMALISER_STEPS", 300)
    model = fit(kind, {"train.batch_size": 256}, articles[:750])
    fast = cli("score", model.path, *articles[750:], "--fast", "--json")
    assert "estimates" in fast.err
    estimates, exact = [row["log_prob"] for row in fast.records], [s.log_prob for s in model.score(articles[750:])]
    assert estimates != exact
    assert sum(estimates) == pytest.approx(sum(exact), rel=0.01)
    assert spearmanr(estimates, exact).statistic > 0.9


def test_score_adds_only_the_fields_that_were_asked_for(cli, fit):
    run, usual = fit("kneser_ney").path, ["log_prob", "tokens", "oov", "perplexity"]
    plain = cli("score", run, "the \x1bcat", "--json", "--fast")
    assert "exact" in plain.err
    assert list(plain.json) == usual
    full = cli("score", run, "the \x1bcat", "--json", "--per-token", "--fluency", "--no-spelling").json
    assert list(full) == [*usual, "fluency", "per_token"]
    assert full["log_prob"] > plain.json["log_prob"]
    assert full["per_token"][1] == {"text": "\x1b", "log_prob": pytest.approx(-5, abs=4), "unknown": True}
    shown = cli("score", run, "the \x1bcat", "--per-token").out
    assert shown.count("\n") == 5
    assert "\x1b" not in shown


@pytest.mark.parametrize("own", [False, True], ids=["held out", "the user's own"])
def test_kneser_ney_ends_up_counted_on_all_the_training_text(cli, tmp_path, own):
    lines = [f"line number {number} is here" for number in range(40)]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    (tmp_path / "b.txt").write_text("another line is there")
    assert cli("train", "a.txt", "model.type=kneser_ney", *["data.valid=b.txt"] * own, "--out", "run", "--json").json[
        "valid"
    ]
    assert [score.oov for score in textnn.load("run").score([*lines, "there"])] == [0] * 40 + [1]


@pytest.mark.parametrize("override", ["model.history=0", "model.across_lines=false", "train.softmax=exact"])
def test_the_recipes_keys_give_way_to_overrides(cli, files, override):
    assert cli("train", files / "stories.txt", override, "train.max_steps=1").status == 0


@pytest.mark.parametrize("softmax", ["exact", "sampled"])
def test_training_in_bfloat16_ends_where_float32_does(fit, stories, softmax):
    keys = {"train.softmax": softmax, "model.layer_norm": True, "model.gated": True}
    low, full = (fit("ngram_lm", keys | {"train.precision": name}) for name in ("bfloat16", "float32"))
    assert low.evaluate(stories)["loss"] == pytest.approx(full.evaluate(stories)["loss"], rel=0.01)
