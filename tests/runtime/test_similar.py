import pickle
from pathlib import Path

import numpy as np
import pytest

import textnn
from textnn import TextnnError
from textnn.pretrained.vectors import word_vectors


def test_the_nearest_words_share_a_topic_and_follow_the_exported_vectors(fit):
    model = fit("dan", {"train.epochs": 10})
    similar = model.similar_words("Soup", top_k=3)
    assert {word for word, _ in similar} < {"bread", "cheese", "apple", "dinner"}
    exported = word_vectors(model._run, "run")
    units = dict(zip(exported.words, exported.table / np.linalg.norm(exported.table, axis=1)[:, None], strict=True))
    assert [cosine for _, cosine in similar] == pytest.approx([units[word] @ units["soup"] for word, _ in similar])
    assert len(model.similar_words("soup", None)) == len(units) - 1
    assert pickle.loads(pickle.dumps(model)).similar_words("soup", 3) == similar
    for arguments, message in ((("zebra",), "no vector for 'zebra'"), (("",), "no vector"), (("soup", 0), "top_k")):
        with pytest.raises(TextnnError, match=message):
            model.similar_words(*arguments)


def test_an_unknown_word_is_placed_by_its_subwords(fit):
    rows = [(f"{stem}{ending}", stem) for stem in ("walk", "bright") for ending in ("", "s", "er", "ed", "ly")]
    rows = [(" ".join([word] * times), stem) for word, stem in rows for times in (1, 2, 3, 4)]
    model = fit("cnn", {"model.embedding.subwords": [3, 4], "train.epochs": 10}, rows)
    assert model.similar_words("walking", 1)[0][0].startswith("walk")


def test_a_model_without_word_vectors_says_so(fit):
    with pytest.raises(TextnnError, match="no word vectors"):
        fit("linear").similar_words("soup")


def test_a_language_model_puts_alike_words_together(fit):
    assert fit("ngram_lm", {"train.epochs": 6}).similar_words("old", 1)[0][0] in ("small", "happy")


@pytest.mark.parametrize("quantised", [False, True])
def test_an_imported_model_has_fasttexts_own_neighbours(cli, topics, quantised):
    fasttext = pytest.importorskip("fasttext")
    Path("rows.txt").write_text("".join(f"__label__{label} {text}\n" for text, label in topics))
    theirs = fasttext.train_supervised(
        "rows.txt", dim=5, minn=3, maxn=4, wordNgrams=2, bucket=500, thread=12, verbose=0
    )
    if quantised:
        theirs.quantize(qnorm=True, verbose=0)
    theirs.save_model("model.bin")
    assert cli("import", "model.bin", "--out", "run").status == 0
    for word in ("soup", "soups"):
        expected = {near: cosine for cosine, near in theirs.get_nearest_neighbors(word, 6) if near != "</s>"}
        assert dict(textnn.load("run").similar_words(word, len(expected))) == pytest.approx(expected, abs=1e-4)
