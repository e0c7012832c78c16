import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import textnn
from textnn import TextnnError
from textnn.pretrained.vectors import word_vectors

GLOVE = "Soup 1 2 3 4 5 6 7 8\ngoal 0 0 0 0 0 0 0 1\nbroth 1 2 3 4 5 6 7 8\n"
NEW = [(f"{word} w{i}", "art") for i in range(10) for word in ("painting", "sculpture")]


def vectors(model):
    found = word_vectors(model._run, "run")
    return dict(zip(found.words, found.table.tolist(), strict=True))


@pytest.fixture
def glove(tmp_path):
    (tmp_path / "glove.txt").write_text(GLOVE)
    return {"model.embedding.pretrained": tmp_path / "glove.txt"}


@pytest.fixture
def hub_model(tmp_path, topics):
    """A folder laid out as a small BERT is."""
    words = sorted({word for text, _ in topics for word in text.split()})
    pieces = ["[UNK]", "[CLS]", "##s", *words]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = (normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer())
    tokenizer.enable_padding(length=5)
    folder = tmp_path / "bert"
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = torch.randn(len(pieces), 12, generator=torch.Generator().manual_seed(0)).bfloat16()
    tables = {"embeddings.position_embeddings.weight": torch.zeros(9, 12), "embeddings.word_embeddings.weight": table}
    save_file(tables, folder / "model.safetensors")
    return folder


def test_pretrained_vectors_are_frozen_or_tuned_and_coverage_is_reported(fit, glove, capsys):
    frozen = vectors(fit("dan", glove | {"model.embedding.freeze": True, "model.embedding.extra_words": 3}))
    assert "covers 2 of the 23 distinct training tokens" in capsys.readouterr().err
    assert frozen["soup"] == frozen["broth"] == [1, 2, 3, 4, 5, 6, 7, 8]
    tuned = vectors(fit("dan", glove))
    assert "broth" not in tuned
    assert 0 < np.abs(np.subtract(tuned["soup"], frozen["soup"])).max() < 0.5
    keys = {"model.embedding.freeze": True, "model.embedding.rescale": True, "model.embedding.extra_words": 3}
    rescaled = vectors(fit("dan", glove | keys))
    assert np.std([rescaled[word] for word in ("soup", "goal", "broth")]) == pytest.approx(0.1)


def test_a_width_that_does_not_match_names_its_key(fit, glove):
    with pytest.raises(TextnnError, match=r"Set model\.embedding\.dim=8"):
        fit("dan", glove | {"model.embedding.dim": 5})


def test_a_language_models_vectors_start_a_classifier_directly_or_through_a_file(fit, topics, cli, tmp_path):
    language = fit("ngram_lm", rows=[text for text, _ in topics])
    assert cli("export", language.path, "--format", "vectors", "--out", "v.vec").status == 0
    for source in (language.path, tmp_path / "v.vec"):
        model = fit("cnn", {"model.embedding.pretrained": source, "model.embedding.freeze": True})
        assert vectors(model)["soup"] == pytest.approx(vectors(language)["soup"])


def test_a_hub_models_table_and_tokenizer_stay_with_the_run(hub_model, topics, tmp_path, capsys):
    model = textnn.train(topics, tmp_path / "run", pretrained=str(hub_model))
    assert "another language" not in capsys.readouterr().err
    textnn.train([("суп и хлеб", "a"), ("гол и матч", "b")] * 5, tmp_path / "other", pretrained=str(hub_model))
    assert "another language" in capsys.readouterr().err
    (hub_model / "tokenizer.json").unlink()
    assert model._run.tokenizers[1].split("Soups") == ["soup", "##s"]
    assert textnn.load(tmp_path / "run").predict(["Soups"]) == model.predict(["Soups"])
    with pytest.raises(TextnnError, match=r"has no tokenizer\.json"):
        textnn.train(topics, tmp_path / "third", pretrained=str(hub_model))


def test_an_unreachable_hub_is_one_clear_error(topics, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(TextnnError, match="can't fetch hf:nobody/nothing: the hub can't be reached"):
        textnn.train(topics, tmp_path, pretrained="hf:nobody/nothing")


@pytest.mark.parametrize(
    ("kind", "keys"),
    [("linear", {"model.features": [{"type": "char_ngrams"}]}), ("cnn", {"model.embedding.subwords": [3]})],
)
def test_init_from_keeps_what_was_learned_and_adds_words_and_labels(fit, topics, tmp_path, kind, keys):
    old = fit(kind, keys | {"train.epochs": 6, "predict.calibrate": False})
    start = {"train.init_from": old.path}
    untouched = textnn.train(NEW + topics, tmp_path / "a", overrides=start | {"train.optimizer.lr": 1e-12})
    before, after = (model.predict(["soup goal"], top_k="all")[0].probabilities for model in (old, untouched))
    assert after["food"] / after["tech"] == pytest.approx(before["food"] / before["tech"], rel=0.05)
    adapted = textnn.train(NEW + topics, tmp_path / "b", overrides=start)
    assert adapted.labels == ["food", "sport", "tech", "art"]
    assert [p.label for p in adapted.predict(["painting", "soup bread"])] == ["art", "food"]
    with pytest.raises(TextnnError, match=r"model\.type differs"):
        fit("dan", start)


def test_init_from_adapts_a_language_model(fit, tmp_path):
    old = fit("ngram_lm", {"train.epochs": 4})
    new = textnn.train(["the small fox ran ."] * 40, tmp_path, overrides={"train.init_from": old.path})
    assert [score.oov for score in new.score(["the fox ran", "the cat sang"])] == [0, 0]
    assert new.next_words("the old cat chased the")[0][0] == "mouse"
