import math
from pathlib import Path

import numpy as np
import pytest

from textnn.convert import onnx
from textnn.runtime.onnx import Model

BAGS = [{"type": "word_ngrams", "weighting": "tfidf"}, {"type": "char_ngrams", "weighting": "tfidf"}]
EVERYTHING = {
    "model.embedding.subwords": [3],
    "model.widths": [1, 4],
    "mix": [
        {"model": {"type": "dan", "features": BAGS, "pooling": ["mean", "max", "min"], "layer_norm": True}},
        {"model": {"type": "naive_bayes", "features": BAGS}, "weight": 0.2},
        {"model": {"type": "cnn", "layers": 2, "widths": [3], "filters": 5, "pooling": ["mean", "max"]}},
        {"model": {"type": "linear"}, "tokenizer": {"type": "bpe", "max_size": 280}},
    ],
}
TEXTS = ["", "soup", "the old cat chased the unheard of 猫", "goal match " * 900, *["a bone"] * 600, ""]


def export(cli, model):
    pytest.importorskip("onnxruntime")
    return cli("export", model.path, "--format", "onnx", "--out", "exported")


def test_a_classifier_gives_the_same_probabilities_in_onnx(cli, fit, monkeypatch):
    monkeypatch.setattr("textnn.models.naive_bayes._MOST_WHOLE", 600)  # one bag of naive Bayes fits, and one not
    model = fit("cnn", EVERYTHING)
    assert export(cli, model).status == 0
    exported = Model("exported")
    for texts in (TEXTS, [""], ["soup"]):
        expected = [[p.probabilities[label] for label in exported.labels] for p in model.predict(texts, top_k="all")]
        np.testing.assert_allclose(exported.probabilities(texts), expected, atol=1e-4)
    np.testing.assert_array_equal(exported.probabilities("soup"), exported.probabilities(["soup"]))
    export(cli, model).refused("exists")
    cli("predict", "exported", "soup").refused("is an export")


def test_a_language_model_gives_the_same_probabilities_in_onnx(cli, fit):
    counted = {"model": {"type": "kneser_ney", "order": 4, "min_counts": [1, 1, 1, 25]}, "weight": 0.5}
    model = fit("ngram_lm", {"model.history": 7, "model.tied": True, "model.gated": True, "mix": [counted]})
    assert export(cli, model).status == 0
    exported = Model("exported")
    texts = ["the", "the old dog", "a small cat chased the", *TEXTS[:140]]
    expected = [list(map(dict(model.next_words(text, None)).get, exported.labels)) for text in texts]
    np.testing.assert_allclose(exported.probabilities(texts), expected, atol=1e-4)


def test_an_export_that_disagrees_is_not_kept(cli, fit, monkeypatch):
    real = onnx._probabilities
    monkeypatch.setattr(onnx, "_probabilities", lambda run, texts: real(run, texts) + 0.001)
    export(cli, fit("linear")).refused("differs from the run")
    assert [path.name for path in Path().iterdir()] == [".stdin"]


def test_what_a_format_cannot_carry_is_refused_by_name(cli, fit):
    export(cli, fit("rnn")).refused("model.type rnn")
    export(cli, fit("ngram_lm", {"model.direct_order": 1, "model.direct_size": 64})).refused("model.direct_order")
    cli("export", fit("dan").path, "--format", "arpa", "--out", "x").refused("kneser_ney")
    cli("export", fit("linear").path, "--format", "vectors", "--out", "x").refused("no word vectors")


def test_kenlm_gives_an_arpa_file_the_same_scores(cli, fit, stories):
    kenlm = pytest.importorskip("kenlm")
    model = fit("kneser_ney", {"tokenizer.type": "whitespace", "model.order": 4}, [*stories, "a <s> b </s> <unk>"] * 2)
    assert cli("export", model.path, "--format", "arpa", "--out", "m.arpa").status == 0
    texts, theirs = [stories[0], "cat the <unk> sang bone .", ""], kenlm.Model("m.arpa")
    assert [theirs.score(text) * math.log(10) for text in texts] == pytest.approx(
        [s.log_prob for s in model.score(texts)], rel=1e-5
    )
