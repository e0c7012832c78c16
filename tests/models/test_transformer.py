import json
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

import textnn
from textnn.config.models import TransformerConfig
from textnn.corpus.examples import LabelColumn
from textnn.objectives import objective_of
from textnn.pretrained import encoder as transformer
from textnn.pretrained.encoder import Encoder
from textnn.pretrained.encoder_files import read_encoder
from textnn.runtime import progress
from textnn.runtime.heads import OneLabel
from textnn.runtime.ragged import Ragged
from textnn.trainer import probe

transformers = pytest.importorskip("transformers")

ALONE = {"model.type": "transformer"}
WINDOW = 16


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The windows that go through a network, starting from an empty cache."""
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "cache"))
    windows, encode = [], Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, batch: windows.extend(batch) or encode(self, batch))
    return windows


def encoder_in(folder, **keys):
    config = TransformerConfig(encoder=str(folder), **keys)
    return Encoder(*read_encoder(config), config.max_tokens, "cpu")


def changed_copy(bert, folder, **settings):
    shutil.copytree(bert, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((bert / "config.json").read_text()) | settings))
    return folder


def test_features_are_the_token_means_of_three_layers_whatever_the_batch(bert):
    texts = ["soup", "goal match today", "", "bread soup", "the new laptop"]
    network, tokenizer = transformers.BertModel.from_pretrained(bert), Tokenizer.from_file(str(bert / "tokenizer.json"))
    for text, features in zip(texts, encoder_in(bert).features(texts), strict=True):
        states = network(torch.tensor([tokenizer.encode(text).ids]), output_hidden_states=True).hidden_states
        assert features == pytest.approx(torch.hstack([states[n].mean(1) for n in (2, 3, 4)])[0].detach(), abs=0.05)


def test_a_long_text_is_read_in_windows_that_each_have_the_prefix_and_cuts_are_counted(bert, tmp_path, capsys):
    encoder = encoder_in(changed_copy(bert, tmp_path / "e5-small"), max_tokens=30)
    texts = ["soup " * 29 + "goal", "soup " * 30, "soup " * 30 + "goal", "soup " * 10_000]
    (windows, *_), cut = encoder.windows(texts)
    assert cut == 2
    assert [(w[:3], w[-1], len(w)) for w in windows] == [((2, 4, 5), 3, length) for length in (WINDOW, WINDOW, 10)]
    late, plain, past_the_limit, _ = encoder.features(texts)
    assert abs(late - plain).max() > 0.01
    assert (plain == past_the_limit).all()
    assert "cut 2 texts short, at 30 tokens" in capsys.readouterr().err


def test_a_prefix_is_the_one_that_the_model_states_unless_the_config_gives_one(bert, tmp_path):
    folder = changed_copy(bert, tmp_path / "model")
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"document": "a ", "query": "the "}}')
    prefixes = [encoder.definition.prefix for encoder in (encoder_in(bert), encoder_in(folder))]
    assert [*prefixes, encoder_in(folder, prefix="").definition.prefix] == ["", "the ", ""]


def test_the_probe_is_scikit_learns_logistic_regression():
    draw = np.random.default_rng(0)
    rows, labels, weights = draw.normal(size=(80, 5)), draw.integers(3, size=80), draw.uniform(0.5, 2, 80)
    objective = objective_of(OneLabel("", "abc"))
    targets = objective.targets(LabelColumn(list("abc"), Ragged.of(labels[:, None])), weights)
    solved = probe.solve(torch.tensor(rows).float(), probe.ProbeLoss(objective, targets, torch.zeros(80, 3)), 2.0)
    expected = LogisticRegression(C=1 / 2.0, fit_intercept=False, tol=1e-8).fit(rows, labels, weights).coef_.T
    assert solved.numpy() == pytest.approx(expected, abs=5e-3)


def test_the_run_holds_its_encoder_and_a_second_training_encodes_nothing(cli, files, bert, encoded, tmp_path):
    source = changed_copy(bert, tmp_path / "copy")
    train = ("train", files / "topics.csv", f"data.test={files / 'more.csv'}", "train.max_steps=5", "--json")
    first = cli(*train, "--encoder", source, "--out", "first").json
    assert len(encoded) == len(set(encoded)) > 200
    encoded.clear()
    assert cli(*train, "--encoder", bert, "--out", "second").json["test"] == first["test"]
    assert encoded == []
    shutil.rmtree(source)
    shutil.rmtree(tmp_path / "cache")
    model = pickle.loads(pickle.dumps(textnn.load("first")))
    assert repr(model).endswith(" + transformer, 3 labels>")
    assert model.evaluate(files / "more.csv")["accuracy"] == first["test"]["accuracy"] > 0.95
    assert not (tmp_path / "cache").exists()


def test_a_sweep_encodes_each_text_once(cli, files, bert, encoded, tmp_path):
    config = {"data": {"train": str(files / "topics.csv")}, "model": {"type": "transformer", "encoder": str(bert)}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(config | {"sweep": {"space": {"model.max_tokens": [20, 30]}}}))
    assert cli("sweep", "sweep.yaml", "--out", "sweep").status == 0
    assert len(encoded) == len(set(encoded)) > 100


def test_it_serves_every_kind_of_head(bert, topics, tmp_path):
    sizes = {"food": 1.5, "sport": 10.25, "tech": 20.75}
    rows = [{"text": t, "topic": y, "tags": [y, *["new"] * ("new" in t)], "size": sizes[y]} for t, y in topics]
    keys = ALONE | {"data.label": ["topic", "tags"]}
    model = textnn.train(rows, tmp_path / "labels", overrides=keys, encoder=str(bert))
    (heads,) = [prediction.heads for prediction in model.predict("new goal match")]
    assert (heads["topic"].label, sorted(heads["tags"].labels)) == ("sport", ["new", "sport"])
    assert model.embed(["soup", ""]).shape == (2, 96)
    assert model.predict("the soup", explain=True)[0].explanation[0].text == "soup"
    keys = ALONE | {"data.label": "size", "data.label_type": "number"}
    assert textnn.train(rows, tmp_path / "size", overrides=keys, encoder=str(bert)).evaluate(rows)["pearson"] > 0.9


def test_a_run_that_starts_from_another_keeps_its_encoder_and_what_it_knew(bert, topics, files, tmp_path):
    source = changed_copy(bert, tmp_path / "copy")
    textnn.train(topics, tmp_path / "first", overrides=ALONE, encoder=str(source))
    shutil.rmtree(source)
    few = [row for row in topics if row[1] != "tech"][:12]
    model = textnn.train(few, tmp_path / "second", overrides={"train.init_from": tmp_path / "first"})
    assert model.evaluate(files / "more.csv")["accuracy"] > 0.9


@pytest.mark.parametrize("stage", ["encoding", "teaching"])
def test_a_stopped_run_resumes_to_the_same_weights(cli, files, bert, encoded, monkeypatch, tmp_path, stage):
    train = ["train", files / "topics.csv", "model.type=transformer", "--encoder", bert]
    if stage == "teaching":
        assert cli(*train, "--out", "teacher").status == 0
        train[2:] = ["model.type=linear", "--teacher", "teacher", f"data.unlabelled={files / 'more.csv'}"]
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "one"))
    assert cli(*train, "--out", "whole").status == 0
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "other"))
    encoded.clear()
    with monkeypatch.context() as patch:
        encode = Encoder.encode
        patch.setattr(Encoder, "encode", lambda self, batch: sys.exit(9) if len(encoded) > 40 else encode(self, batch))
        assert cli(*train, "--out", "broken").status == 9
    before = set(encoded)
    encoded.clear()
    assert cli(*train, "--out", "broken", "--resume", "--json").status == 0
    assert before.isdisjoint(encoded[:40])
    assert (tmp_path / "broken/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model_type": None}, "no config.json that names"),
        ({"model_type": "vit"}, "does not read text"),
        ({"model_type": "gpt2"}, "writes text"),
        ({"model_type": "bart"}, "one sequence into another"),
        ({"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}, "own code is never run"),
        ({"num_hidden_layers": 5}, "lacks the weights"),
    ],
)
def test_what_is_not_an_encoder_is_refused_before_training(cli, files, bert, tmp_path, settings, cause):
    source = changed_copy(bert, tmp_path / "model", **settings)
    cli("train", files / "topics.csv", "--encoder", source, "--out", "run").refused(str(source), cause)
    assert not (tmp_path / "run/metrics.jsonl").exists()


@pytest.mark.parametrize(("change", "cause"), [(('"soup":', '"soup": 999, "stew":'), "knows"), (("}", ""), "be read")])
def test_a_tokenizer_that_is_damaged_or_another_models_is_refused(bert, tmp_path, change, cause):
    folder = changed_copy(bert, tmp_path / "model")
    (folder / "tokenizer.json").write_text((bert / "tokenizer.json").read_text().replace(*change))
    with pytest.raises(textnn.TextnnError, match=cause):
        encoder_in(folder)


def test_no_code_and_no_pickle_is_loaded(bert, tmp_path):
    code = {"auto_map": {"AutoModel": "own.Model"}, "_attn_implementation": "someone/kernel"}
    folder = changed_copy(bert, tmp_path / "model", **code, attn_implementation="someone/kernel")
    (folder / "own.py").write_text("raise SystemExit")
    assert (encoder_in(folder).features(["soup"]) == encoder_in(bert).features(["soup"])).all()
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(textnn.TextnnError, match="safetensors"):
        encoder_in(folder)


def test_other_mistakes_name_their_cause(cli, files, bert, monkeypatch):
    cli("train", files / "topics.csv", "--encoder", "someone/model").refused("starts with hf:")
    cli("train", files / "topics.csv", "--encoder", bert, "--task", "lm").refused("--encoder", "classifier")
    assert cli("train", files / "topics.csv", "model.type=transformer", "--encoder", bert, "--out", "run").status == 0
    cli("export", "run", "--format", "onnx", "--out", "onnx").refused("transformer")
    monkeypatch.setitem(sys.modules, "transformers", None)
    cli("train", files / "topics.csv", "--encoder", bert).refused("pip install", "[encoder]")
    cli("predict", "run", "soup").refused("pip install", "[encoder]")


def test_the_encoder_of_a_run_to_start_from_can_be_neither_added_nor_replaced(fit, bert, topics, tmp_path):
    textnn.train(topics, tmp_path / "first", overrides=ALONE, encoder=bert)
    other = changed_copy(bert, tmp_path / "other")
    for start in ({"train.init_from": tmp_path / "first"}, {"train": {"init_from": fit("dan").path}}):
        with pytest.raises(textnn.TextnnError, match="--encoder would change"):
            textnn.train(topics, tmp_path / "second", overrides=start, encoder=other)
    textnn.train(topics, tmp_path / "second", overrides={"train.init_from": tmp_path / "first"}, encoder=bert)


def test_a_server_explains_less_with_a_transformer(fit, bert):
    client = pytest.importorskip("fastapi.testclient").TestClient
    from textnn.server.app import create_app
    from textnn.server.settings import Settings

    models, body = (fit("linear"), fit("linear", encoder=bert)), {"texts": ["soup " * 1000], "explain": True}
    apps = [create_app(Settings(model.path), "127.0.0.1") for model in models]
    assert [client(app, "http://localhost").post("/predict", json=body).status_code for app in apps] == [200, 413]


def test_the_time_left_does_not_count_loading_a_teacher(fit, bert, encoded, files, monkeypatch):
    teacher, events = fit("linear", {"train.max_steps": 1}, encoder=bert).path, []
    load, bar = transformer.load_network, progress.bar
    monkeypatch.setattr(transformer, "load_network", lambda *a, **k: events.append("load") or load(*a, **k))
    monkeypatch.setattr(progress, "bar", lambda *a, **k: events.append(a[:2]) or bar(*a, **k))
    fit("naive_bayes", {"data.unlabelled": files / "more.csv"}, teacher=teacher)
    assert events.index("load") < events.index(("Encoding", "tokens"))
