import subprocess
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from textnn.config.language_models import NgramLmConfig
from textnn.config.layers import Activation
from textnn.models.family import arrays_of
from textnn.models.ngram_lm import NgramLM
from textnn.runtime import backoff, native, ngram_lm
from textnn.runtime.cache import Cache
from textnn.runtime.mixture import Mixture
from textnn.runtime.ragged import Ragged
from textnn.runtime.sampling import Prefixes

TEXT = "the old unheard cat sang .\n\nthe dog buried a bone\nthe old cat sang . the old dog"
MODELS = [
    ("kneser_ney", {"model.order": 3}),
    ("class_lm", {}),
    ("ngram_lm", {"model.history": 6, "model.across_lines": True, "mix": [{"model": {"type": "kneser_ney"}}]}),
    ("rnn_lm", {"model.layers": 2}),
    ("rnn_lm", {"model.cell": "gru", "model.across_lines": True}),
]


@pytest.fixture(scope="module")
def counted(fit):
    return fit("kneser_ney")


@pytest.mark.parametrize(
    "keys",
    [
        *({"activation": name, "gated": True} for name in get_args(Activation)),
        {"hidden": [], "direct_order": 2, "direct_size": 640, "bias": False},
        {"hidden": [12, 12], "residual": True, "layer_norm": True, "shortcut": True, "tied": True},
        {"history": 40, "decay": [0.5, 0.95], "tied": True, "across_lines": True},
        {"history": 3, "context": 1, "hidden": [8], "gated": True, "residual": True, "layer_norm": True},
    ],
    ids=str,
)
def test_the_numpy_network_is_the_torch_module(keys, monkeypatch):
    monkeypatch.setattr(ngram_lm, "_STATES", 50)
    config = NgramLmConfig(**{"embedding": {"dim": 4}, "hidden": [5], **keys})
    torch.manual_seed(0)
    module = NgramLM(config, 70).eval().requires_grad_(False)
    for parameter in module.parameters():
        parameter.normal_(0, 0.5)
    twin = ngram_lm.NgramNetwork(config.model_dump(mode="json"), arrays_of(module))
    draw = np.random.default_rng(0)
    texts = Ragged.of([np.where(draw.random(n) < 0.05, 1, draw.integers(70, size=n)) for n in (3, 0, 130, 1, 45)])
    np.testing.assert_allclose(twin.log_probs(texts), module.log_probs(texts), rtol=1e-4, atol=1e-4)
    for ours, theirs in zip(twin.step(texts, None)[:2], module.step(texts, None), strict=False):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "keys"), MODELS, ids=[kind for kind, _ in MODELS])
def test_with_a_cache_next_tokens_sum_to_one_and_no_score_sees_its_future(fit, kind, keys, monkeypatch):
    monkeypatch.setattr("textnn.runtime.cache._MOST_COSINES", 30)
    loaded = fit(kind, keys)
    ids, plain = np.array(loaded._encode(TEXT), np.int32), loaded._model
    cache = Cache(9, next(plain.states(ids)).mean(axis=0), offset=2)
    model = Mixture(replace(loaded._run, arrays=cache.arrays()))
    scores, grown = model.running_log_probs(ids), Prefixes.of(model, [])
    for place, token in enumerate(ids):  # each of these is given the past alone
        np.testing.assert_allclose(grown.log_probs, Prefixes.of(model, ids[:place].tolist()).log_probs, atol=1e-4)
        assert np.exp(grown.log_probs).sum() == pytest.approx(1, abs=1e-5)
        assert scores[place] == pytest.approx(grown.log_probs[0, token], abs=1e-4)
        grown = grown.extended(np.array([0]), ids[[place]])
    assert np.abs(scores - plain.running_log_probs(ids)).max() > 0.1


def test_a_recurrent_model_reads_each_sampled_token_once(fit):
    model, read = fit("rnn_lm", {"model.across_lines": True}), []
    model._model.models[0].cell.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].shape[1]))
    assert model.sample("the old", lines=1000, max_tokens=50, seed=0)
    assert read == [3] + [1] * 49


def test_tokens_add_up_to_their_texts_score_with_or_without_spelling(counted):
    texts = ["the Zebra sang .\r\n\nthe <unk>", ""]
    (full, empty), (bare, _) = (counted.score(texts, per_token=True, spelling=spelling) for spelling in (True, False))
    assert [token.text for token in full.per_token] == ["the", "zebra", "sang", ".", "\n", "the", "<unk>", "\n"]
    assert [token.text for token in full.per_token if token.unknown] == ["zebra", "<unk>"]
    assert [token.text for token in empty.per_token] == ["\n"]
    assert [a.text for a, b in zip(full.per_token, bare.per_token, strict=True) if a.log_prob < b.log_prob] == ["zebra"]
    for score, plain in ((full, counted.score(texts)[0]), (bare, counted.score(texts, spelling=False)[0])):
        assert sum(token.log_prob for token in score.per_token) == pytest.approx(score.log_prob)
        assert vars(plain) == pytest.approx(
            {key: getattr(score, key) for key in ("log_prob", "tokens", "oov", "perplexity")}
        )


@pytest.mark.parametrize("frequencies", [True, False], ids=["counted", "by rank"])
def test_fluency_ranks_real_text_with_a_new_name_over_shuffled_words_and_gibberish(counted, frequencies):
    model = counted if frequencies else type(counted)(replace(counted._run, arrays={}))
    texts = ["the old Przemysław chased the mouse .", "mouse old the . chased the cat", "xq zzv kk wq jj"]
    real, shuffled, gibberish = model.score(texts, fluency=True)
    assert real.perplexity > shuffled.perplexity
    assert real.fluency > 0 > max(shuffled.fluency, gibberish.fluency)


def test_next_words_finishes_a_word_and_leaves_out_the_unknown_one(counted):
    every = dict(counted.next_words("the old", None))
    total = sum(p for word, p in every.items() if word.startswith("b"))
    begun = {word: p / total for word, p in every.items() if word.startswith("b")}
    assert dict(counted.next_words("the old B", None, complete=True)) == pytest.approx(begun)
    assert counted.next_words("the old ", complete=True) == counted.next_words("the old")
    assert counted.next_words("the old qq", complete=True) == []
    known = {word: p / (1 - every["<unk>"]) for word, p in every.items() if word != "<unk>"}
    assert dict(counted.next_words("the old", None, unknown=False)) == pytest.approx(known)


@pytest.mark.parametrize(
    "keys", [{"tokenizer.type": "character"}, {"tokenizer.type": "bpe", "tokenizer.max_size": 257}]
)
def test_a_model_of_characters_or_pieces_spells_out_a_begun_word(fit, keys):
    ((word, probability),) = fit("kneser_ney", keys).next_words("the old cat cha", 1, complete=True)
    assert word == "chased"
    assert 0.8 < probability <= 1


def test_counted_and_feed_forward_models_need_no_torch(fit):
    model = fit("ngram_lm", {"mix": [{"model": {"type": "kneser_ney"}}]})
    code = (
        "m = textnn.load(sys.argv[1]); m.score('a', True); m.sample(); m.next_words('a'); print('torch' in sys.modules)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", f"import sys, textnn; {code}", model.path], capture_output=True, check=True
    )
    assert ran.stdout.strip() == b"False"


@pytest.mark.skipif(native.kernels is None, reason="the kernels are not built")
@pytest.mark.parametrize("kind", ["word", "whitespace"])
def test_the_kernel_scores_as_numpy_does(fit, stories, monkeypatch, kind):
    model = fit("kneser_ney", {"tokenizer.type": kind, "model.min_counts": [1, 1, 8]}, [*stories, "é 猫 <unk>"])
    texts = [TEXT, "", "\n \u3000\r", "\nÉ 猫犬\0 <unk> 🙂\r\n", " ".join(stories), *stories * 6]
    options = [{"spelling": False}, {"fluency": True}, {"per_token": True}]
    compiled = [model.score(texts, **keys) for keys in options]
    monkeypatch.setattr(native, "kernels", None)
    monkeypatch.setattr(backoff, "_BLOCK", 100)
    for scores, keys in zip(compiled, options, strict=True):
        for ours, plain in zip(scores, type(model)(model._run).score(texts, **keys), strict=True):
            assert vars(ours) | {"per_token": 0} == pytest.approx(vars(plain) | {"per_token": 0}, rel=1e-6)
