"""Against fastText's own module."""

import gzip
import pickle
import random
import struct
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest

import textnn
from textnn.config.data import DataConfig
from textnn.data.files import File
from textnn.runtime import native

fasttext = pytest.importorskip("fasttext")

SPACED = "bread Soup naïve nai\u0308ve привет 你好世界 مرحبا नमस्ते 🙂 <unk> goal, x team! 한국어 ß"
WORDS = [*SPACED.split(), "a\xa0b"]
TEXTS = [
    *("", " ", "x", "never seen", "é", "bread\tSoup\0goal,\vx\r\fß", "bread\nSoup", "bread </s> Soup"),
    *("__label__3 bread __label__new", "bread\u2003Soup\x1cx", "привет 你好 🙂🙂 " * 200),
    *(" ".join(random.Random(seed).choices(WORDS, k=1 + seed % 7)) for seed in range(40)),
]
NGRAMS = {"wordNgrams": 3, "minn": 1, "maxn": 4, "bucket": 3000}


def their_model(folder, labels=9, prefix="__label__", **options):
    draw = random.Random(0)
    numbers = [*range(labels), *(int(labels * draw.random() ** 2) for _ in range(600))]
    lines = [f"{prefix}{n} {WORDS[n % len(WORDS)]} w{n} {' '.join(draw.choices(WORDS, k=3))}\n" for n in numbers]
    (folder / "train.txt").write_bytes("".join(lines).encode() + prefix.encode() + b"0 caf\xe9\n")
    # With fewer threads it leaves part of its matrix uninitialised.
    options = {"dim": 5, "epoch": 1, "thread": 11, "verbose": 0, "label": prefix} | options
    model = fasttext.train_supervised(str(folder / "train.txt"), **options)
    weights = np.random.default_rng(0)  # its threads' own differ from run to run
    model.set_matrices(*(weights.normal(0, 2, m.shape) for m in (model.get_input_matrix(), model.get_output_matrix())))
    return model


def their_probabilities(path, labels, prefix="__label__"):
    model, rows = fasttext.load_model(str(path)), []
    for text in TEXTS:
        given = {label: p for p, label in model.f.predict(text.replace("\n", " ") + "\n", -1, 0.0, "strict")}
        rows.append([given.get(prefix + label, 0) for label in labels])  # the tree leaves out the least likely
    return np.array(rows)


def assert_agrees(run, path, monkeypatch, prefix="__label__"):
    model = textnn.load(run)
    expected = their_probabilities(path, model.labels, prefix)
    assert expected.std(axis=0).max() > 0.05
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).probabilities(TEXTS), expected, atol=1e-4)
    with monkeypatch.context() as patch:
        patch.setattr(native, "kernels", None)
        np.testing.assert_allclose(textnn.load(run).probabilities(TEXTS), expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
def test_an_import_gives_fasttexts_probabilities(cli, tmp_path, monkeypatch, loss):
    model = their_model(tmp_path, loss=loss, **NGRAMS)
    model.save_model("model.bin")
    model.quantize(cutoff=400 if loss in ("hs", "ns") else 0, qnorm=loss != "ova", dsub=3 if loss == "ns" else 2)
    model.save_model("model.ftz")
    for name in ("bin", "ftz"):
        assert "9 labels" in cli("import", f"model.{name}", "--out", name).out
        assert_agrees(name, f"model.{name}", monkeypatch)
    assert cli("export", "bin", "--format", "fasttext", "--out", "again.bin").status == 0
    assert_agrees("bin", "again.bin", monkeypatch)
    cli("export", "ftz", "--format", "fasttext", "--out", "no.bin").refused("quantised")


def test_a_quantised_output_matrix(cli, tmp_path, monkeypatch):
    model = their_model(tmp_path, labels=300)
    model.quantize(qout=True, qnorm=True)
    model.save_model("model.ftz")
    cli("import", "model.ftz", "--out", "run")
    assert_agrees("run", "model.ftz", monkeypatch)


@pytest.mark.parametrize("prefix", ["#", "__class__", "topic:"])
def test_a_prefix_of_the_users_own_is_dropped(cli, tmp_path, monkeypatch, prefix):
    their_model(tmp_path, prefix=prefix).save_model("model.bin")
    cli("import", "model.bin", "--out", "run")
    assert_agrees("run", "model.bin", monkeypatch, prefix=prefix)


def test_a_compressed_file_is_read_and_a_pointer_to_one_is_refused(cli, tmp_path, monkeypatch):
    their_model(tmp_path).save_model("model.bin")
    Path("model.bin.gz").write_bytes(gzip.compress(Path("model.bin").read_bytes()))
    cli("import", "model.bin.gz", "--out", "run")
    assert_agrees("run", "model.bin", monkeypatch)
    Path("pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    cli("import", "pointer.bin", "--out", "other").refused("Git LFS pointer")


@pytest.fixture(scope="module")
def topic_file(tmp_path_factory, topics):
    folder = tmp_path_factory.mktemp("fasttext")
    (folder / "train.txt").write_text("".join(f"__label__{label} {text}\n" for text, label in topics))
    options = {"dim": 4, "epoch": 50, "lr": 1.0, "wordNgrams": 2, "bucket": 300, "loss": "hs"}
    model = fasttext.train_supervised(str(folder / "train.txt"), thread=11, verbose=0, **options)
    model.save_model(str(folder / "model.bin"))
    model.quantize(cutoff=280, qnorm=True)
    model.save_model(str(folder / "model.ftz"))
    return folder / "model.bin"


def test_an_imported_run_is_a_run(cli, topic_file, files):
    cli("import", topic_file, "--out", "run")
    assert cli("eval", "run", files / "more.csv", "--json").json["accuracy"] > 0.9
    assert cli("eval", "run", topic_file.with_name("train.txt"), "--json").json["accuracy"] > 0.9
    result = cli("predict", "run", "the soup today", "--explain", "--json").json
    assert (result["label"], result["explanation"][0]["text"]) == ("food", "soup")
    assert textnn.load("run").tokenize("Soup, a\u00a0b\0c") == ["Soup,", "a\u00a0b", "c"]
    cli("import", topic_file, "--out", "run").refused("exists")
    cli("eval", "run").refused("imported")
    cli("train", files / "more.csv", "train.init_from=run").refused("imported")


@pytest.mark.parametrize("suffix", [".bin", ".ftz"])
def test_a_damaged_file_is_refused_or_works(cli, tmp_path, topic_file, suffix):
    from textnn.api import model_of
    from textnn.convert.fasttext import read_fasttext

    whole = topic_file.with_suffix(suffix).read_bytes()
    matrix = whole.index(struct.pack("<2q", 280, 4) if suffix == ".ftz" else struct.pack("<q", 4), 600)
    cuts = [whole[:size] for size in (4, 9, 70, 95, matrix, len(whole) // 2, len(whole) - 1)]
    places = [*range(4, 92, 4), *range(matrix - 16, matrix + 24, 4), *range(100, len(whole) - 4, 97)]
    lies = [whole[:at] + struct.pack("<i", lie) + whole[at + 4 :] for at in places for lie in (-1, 0, 2**31 - 1)]
    for number, data in enumerate(cuts + lies):
        (path := tmp_path / f"{number}{suffix}").write_bytes(data)
        try:
            run = read_fasttext(File(path, path.name, DataConfig()))
        except textnn.TextnnError:
            continue
        assert number >= len(cuts)
        assert np.isfinite(model_of(run).probabilities(["the soup today", ""])).all()
    cli("import", f"5{suffix}", "--out", "run").refused("cut short")
    assert not (tmp_path / "run").exists()


def test_word_vectors_are_no_classifier(cli, topic_file):
    options = {"dim": 4, "epoch": 1, "bucket": 10, "thread": 11, "verbose": 0}
    fasttext.train_unsupervised(str(topic_file.with_name("train.txt")), **options).save_model("vectors.bin")
    cli("import", "vectors.bin", "--out", "run").refused("word vectors")


def raw_rows(several):
    draw = random.Random(1)
    rows = [(draw.sample(range(4), 1 + several * draw.randrange(2)), draw.choices(WORDS, k=2)) for _ in range(200)]
    return [
        {"text": " ".join([WORDS[n] for n in numbers] + noise), "label": [f"é {n}" for n in numbers]}
        for numbers, noise in rows
    ]


@pytest.mark.parametrize("several", [False, True], ids=["one label", "several labels"])
def test_an_export_gives_our_probabilities(fit, cli, monkeypatch, several):
    keys = {"model.minn": 2, "model.maxn": 4, "train.epochs": 8, "train.table_storage": "float16"}
    model = fit("fasttext", keys, rows=raw_rows(several))
    assert model._run.heads[0].temperature != 1
    assert cli("export", model.path, "--format", "fasttext", "--out", "model.bin").status == 0
    assert_agrees(model.path, "model.bin", monkeypatch)


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    textnn.train(files / "topics.csv", out, overrides={"model.type": "fasttext", "model.bucket": 5000})
    return out


def test_raw_spellings_mean_what_the_plain_word_does(trained):
    texts = ["the BUG today", "Bug!", "the Goal, today", "SOUP?"]
    assert [p.label for p in textnn.load(trained).predict(texts)] == ["tech", "tech", "sport", "food"]


def test_it_meets_a_budget(files, tmp_path):
    model = textnn.train(files / "topics.csv", tmp_path, overrides={"model.type": "fasttext"}, max_mb=0.1)
    assert sum(path.stat().st_size for path in tmp_path.iterdir() if path.is_file()) <= 100_000
    assert model.evaluate(files / "more.csv")["accuracy"] > 0.9


def test_it_goes_on_from_an_earlier_run(trained, files, tmp_path):
    keys = {"train.init_from": str(trained), "train.max_steps": 1, "train.refit": False}
    model = textnn.train([("soup", "food"), ("violin", "music")] * 10, tmp_path, overrides=keys)
    assert model.labels == ["food", "sport", "tech", "music"]
    assert model.evaluate(files / "more.csv")["accuracy"] > 0.9


def test_an_import_teaches_another(cli, topic_file, files, tmp_path):
    cli("import", topic_file, "--out", "teacher")
    (tmp_path / "few.csv").write_text("text,label\n" + "soup,food\ngoal,sport\ncode,tech\n" * 2)
    pool = f"data.unlabelled={files / 'topics.csv'}"
    assert cli("train", "few.csv", "model.type=fasttext", "--teacher", "teacher", pool, "--out", "run").status == 0
    assert textnn.load("run").evaluate(files / "more.csv")["accuracy"] > 0.9


def test_datatroves_own_filter_loads_an_export(trained, cli, tmp_path, monkeypatch):
    if not list(distributions(name="fasttext-numpy2-wheel")):
        pytest.skip("datatrove requires this build of fastText")
    filters, data = (pytest.importorskip(f"datatrove.{name}") for name in ("pipeline.filters", "data"))
    monkeypatch.setattr("datatrove.io.cached_assets_path", lambda **_: tmp_path)
    cli("export", trained, "--format", "fasttext", "--out", "model.bin")
    step = filters.FastTextClassifierFilter(str(tmp_path / "model.bin"), ("food", 0.5), newline_replacement=" ")
    documents = [data.Document(text, str(n)) for n, text in enumerate(["Soup and\ncheese", "a goal", "naïve code"])]
    model = textnn.load(trained)
    expected = model.probabilities([document.text for document in documents])
    assert [document.id for document in step.run(iter(documents))] == ["0"]
    given = [[document.metadata[f"__label__{label}"] for label in model.labels] for document in documents]
    np.testing.assert_allclose(given, expected, atol=1e-4)


def test_another_model_is_told_how_to_teach_one(fit, cli):
    ended = cli("export", fit("naive_bayes").path, "--format", "fasttext", "--out", "model.bin")
    ended.refused("textnn train DATA model.type=fasttext --teacher", "--format fasttext")
    cli("export", fit("kneser_ney").path, "--format", "fasttext", "--out", "model.bin").refused("language model")
