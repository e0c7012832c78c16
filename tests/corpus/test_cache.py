import json
import os
import shutil
import threading
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textnn
from textnn.config.data import DataConfig
from textnn.config.tokenizer import TokenizerConfig
from textnn.corpus import counting, examples, features, reading, spool
from textnn.corpus.cache import Cache
from textnn.corpus.encoded import Corpus
from textnn.corpus.examples import made_up
from textnn.corpus.inputs import read_to_score
from textnn.corpus.places import Place
from textnn.data.reader import Reader
from textnn.data.rows import InMemory
from textnn.evaluate.evaluation import evaluate
from textnn.models import naive_bayes
from textnn.models.family import config_of
from textnn.runtime.features import Tokenized
from textnn.runtime.ngrams import NgramKind
from textnn.runtime.tokenizer import Tokenizer

BAGS = [
    {"type": "word_ngrams", "weighting": "tfidf", "label_ratio": True, "max_size": 60, "dropout": 0.2},
    {"type": "char_ngrams", "min_count": 3},
]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and limits so low that the toy data counts as big and comes in many pieces."""
    monkeypatch.setenv("TEXTNN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(reading, "SMALL_BYTES", 2000)
    monkeypatch.setattr("textnn.data.reader.BATCH_ROWS", 16)
    monkeypatch.setattr(examples, "PIECE_BYTES", 1500)
    monkeypatch.setattr(spool, "MOST_BYTES", 500)
    monkeypatch.setattr(features, "BLOCK_ROWS", 25)
    monkeypatch.setattr(naive_bayes, "BLOCK_ROWS", 25)
    return tmp_path / "cache"


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*.arrow")}


def saved(model):
    names = ("model.safetensors", "features.safetensors", "vocabulary.json")
    return [(model.path / name).read_bytes() for name in names] + [model._run.data_digest]


def figures(model, side="valid"):
    found = json.loads((model.path / "evaluation.json").read_text())[side]["figures"]
    return {name: value for name, value in found.items() if isinstance(value, int | float)}


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("dan", {"model.features": BAGS, "train.refit": True, "tokenizer.max_size": 12, "data.split.test": 0.2}),
        ("cnn", {"tokenizer.type": "bpe", "tokenizer.max_size": 280, "tokenizer.max_tokens": 5}),
        ("linear", {"data.split.folds": 3, "data.split.fold": 1, "train.class_weights": "balanced"}),
        ("naive_bayes", {}),
        ("ngram_lm", {"train.softmax": "sampled", "model.unigram_bias": True, "data.split.valid": 0.3}),
        ("kneser_ney", {"tokenizer.min_count": 60}),
    ],
)
def test_a_cached_corpus_gives_the_same_run_as_one_in_memory(fit, cache, kind, keys):
    plain = fit(kind, keys | {"data.cache": False})
    assert not cache.exists()
    for _ in ("encoding", "reusing"):
        cached = fit(kind, keys)
        assert entries(cache)
        assert saved(cached) == saved(plain)
        assert figures(cached) == pytest.approx(figures(plain))


def test_tags_subwords_groups_and_several_heads_pass_through_the_cache(fit, cache, topics):
    rows = [
        {"text": text, "pos": " ".join(w[0] for w in text.split()), "label": label, "size": "ab"[i % 2], "by": i // 3}
        for i, (text, label) in enumerate(topics)
    ]
    rows[5] |= {"label": "", "size": ""}
    keys = {"data.text": "text", "data.tags": "pos", "data.label": ["label", "size"], "data.split.group": "by"}
    keys |= {"model.embedding.subwords": [3], "train.refit": True, "train.optimizer.type": "sgd"}
    plain, cached = (fit("cnn", keys | {"data.cache": on}, rows) for on in (False, True))
    assert cached._run.data_digest == plain._run.data_digest
    assert figures(cached) == pytest.approx(figures(plain), abs=1e-4)


@pytest.mark.parametrize("cached", [False, True])
def test_files_that_are_read_together_may_differ_in_their_columns(fit, cache, topics, cached):
    rows = [{"text": text, "label": label, "w": 3, "pos": "X " * len(text.split())} for text, label in topics]
    paths = [cache.parent / "full.jsonl", cache.parent / "bare.jsonl"]
    paths[0].write_text(json.dumps(rows[0]))
    paths[1].write_text(json.dumps({"text": topics[1][0], "label": "never seen"}))
    keys = {"data.cache": cached, "train.epochs": 5}
    model = fit("linear", keys | {"data.weight": "w", "data.valid": paths}, rows)
    assert figures(model)["accuracy"] == 3 / 4
    tagged = fit("linear", keys | {"data.tags": "pos"}, rows)._run
    mixed = read_to_score(tagged, list(map(str, paths)), DataConfig(cache=cached))
    with pytest.raises(textnn.TextnnError, match=r"bare.jsonl, line 1: 0 tags for"):
        evaluate(tagged, mixed)


def test_later_runs_and_sweep_trials_read_and_tokenise_nothing(cli, cache, files, monkeypatch):
    (cache.parent / "linear.yaml").write_text(f"data: {{train: {files / 'topics.csv'}}}\nmodel: {{type: linear}}")
    first = cli("train", "linear.yaml", "train.epochs=1")
    before = entries(cache)
    monkeypatch.setattr(Reader, "__init__", lambda *_: pytest.fail("the file was read"))
    monkeypatch.setattr("textnn.corpus.encoded.Corpus._tokenize", lambda _: pytest.fail("the rows were tokenised"))
    second = cli("train", "linear.yaml", "train.epochs=2", "seed=1")
    assert second.status == 0 and "Using the cache" in second.err
    assert first.err.splitlines()[0] == second.err.splitlines()[0]
    assert len(cli("sweep", "linear.yaml", "sweep.space.train.epochs=[1, 2]", "--json").json["trials"]) == 2
    assert cli("eval", "runs/linear", "--json").json["rows"] == 12
    assert entries(cache) == before


def test_warnings_about_the_data_are_given_again(cli, cache, files):
    (cache.parent / "rows.csv").write_text((files / "topics.csv").read_text() + "a,b,c\nno label,\n")
    for kind in (["model.type=naive_bayes"], ["model.type=naive_bayes"], ["train.max_steps=1"], ["train.max_steps=1"]):
        ended = cli("train", "rows.csv", *kind, "data.on_error=skip")
        assert all(part in ended.err for part in ("skipped 1 malformed row", "line 122", "1 row has no label"))
    cli("train", "rows.csv", "model.type=naive_bayes").refused("line 122")


def test_a_changed_file_is_noticed_and_its_old_entries_go(fit, cache, files):
    path = cache.parent / "rows.csv"
    path.write_text((files / "topics.csv").read_text())
    assert "food" in fit("linear", {"data.train": path}).labels
    before, stat = entries(cache), path.stat()
    path.write_text(path.read_text().replace("food", "meal"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # the same size and date
    assert "meal" in fit("linear", {"data.train": path}).labels
    assert entries(cache) and not entries(cache).keys() & before.keys()


def test_a_change_behind_a_link_is_noticed_and_another_spelling_of_the_path_is_no_change(cache, monkeypatch):
    def rows(source):
        return len(reading.read_examples([source], DataConfig(cache=True), "classify")[1])

    monkeypatch.chdir(cache.parent)
    for folder in (Path("mail/ham"), Path("elsewhere")):
        folder.mkdir(parents=True)
        (folder / "1.txt").write_text("a text")
    Path("mail/spam").symlink_to("../elsewhere")
    assert rows("mail") == 2
    before = entries(cache)
    Path("mail/.hidden").write_text("not data")
    assert rows("elsewhere/../mail") == 2 and entries(cache) == before
    Path("elsewhere/2.txt").write_text("another")
    assert rows("mail") == 3


def test_a_file_that_each_purpose_reads_differently_is_not_confused(cache):
    path = cache.parent / "rows.txt"
    path.write_text("".join(f"{'ab'[i % 2]}\tthe text of row {i}\n" for i in range(30)))
    for purpose in ("detect", "language", "classify", "language"):
        plain, cached = (reading.read_examples([str(path)], DataConfig(cache=on), purpose) for on in (False, True))
        assert (cached[0], cached[1].texts_at([0])) == (plain[0], plain[1].texts_at([0]))


def test_training_and_prediction_see_the_same_fields(fit, cache, files):
    run = fit("dan", {"model.features": BAGS, "tokenizer.max_size": 9})._run
    features = run.parts[0].featurizer
    rows = (
        reading.read_examples([str(files / "more.csv")], DataConfig(cache=on), "classify")[1] for on in (True, False)
    )
    trained = Corpus(next(rows), run.tokenizers).encoded(config_of(run.parts[0]), features).take(np.arange(120))
    asked = features(Tokenized.of(run.tokenizers, {"text": next(rows).table["text"]}))
    np.testing.assert_equal(asdict(trained), asdict(asked))


def test_a_sample_of_fingerprints_estimates_the_rows_that_were_trained_on(fit, monkeypatch):
    monkeypatch.setattr("textnn.pipeline.fit.MOST_FINGERPRINTS", 200)
    model = fit("kneser_ney", {"data.split.valid": 0}, [f"line {i}" for i in range(2000)])
    assert len(model._run.trained_on) == 200
    figures = model.evaluate([f"line {i}" for i in range(1000, 4000)])
    assert figures["trained_on"] == pytest.approx(1000, rel=0.2)


@pytest.mark.parametrize(
    "change",
    [
        {"tokenizer.type": "character"},
        {"tokenizer.max_size": 5},
        {"data.split.seed": 1},
        {"data.header": False, "data.text": 0, "data.label": 1},
        {"model.features": [BAGS[0] | {"idf_power": 0.5}]},
        {"model.features": [BAGS[0] | {"sizes": [2]}]},
    ],
)
def test_a_changed_key_is_noticed(fit, cache, change):
    keys = {"model.features": BAGS[:1]}
    first = fit("linear", keys)
    assert (
        saved(first)
        != saved(fit("linear", keys | change))
        == saved(fit("linear", keys | change | {"data.cache": False}))
    )


def test_the_cache_may_be_deleted_or_damaged_at_any_time(fit, cache, monkeypatch):
    expected = saved(fit("dan", {"model.features": BAGS}))
    for path in entries(cache):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert saved(fit("dan", {"model.features": BAGS})) == expected
    for path in entries(cache):
        content = path.read_bytes()
        path.write_bytes(content[:-40] + bytes(byte ^ 1 for byte in content[-40:-24]) + content[-24:])
    assert saved(fit("dan", {"model.features": BAGS})) == expected
    shutil.rmtree(cache)
    sync, seen = os.fsync, set()

    def delete_once_during_each_write(file):
        if writing := {path.name.partition(".")[0] for path in cache.rglob("*.partial")} - seen:
            seen.update(writing)
            shutil.rmtree(cache)
        sync(file)

    monkeypatch.setattr(os, "fsync", delete_once_during_each_write)
    assert saved(fit("dan", {"model.features": BAGS})) == expected
    assert len(seen) > 10


def test_rows_without_a_file_leave_nothing_behind(cache, topics, tmp_path):
    model = textnn.train(topics, tmp_path / "run", overrides={"model.type": "naive_bayes"})
    assert cache.exists() and not entries(cache)
    assert model.evaluate(topics)["accuracy"] == 1


def test_the_temporary_folder_of_a_dead_process_is_swept(cache):
    place = Place([InMemory("rows", [])])
    alive = place.claim()
    (place.home / "tmpabc.99999999").mkdir()
    latest = place.claim()
    assert set(place.home.iterdir()) == {alive.folder, latest.folder}


def test_a_data_set_is_known_by_its_files(cache, topics):
    (folder := cache.parent / "hub").mkdir()
    (folder / "train.jsonl").write_text("".join(json.dumps({"text": t, "label": y}) + "\n" for t, y in topics))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("datasets.config.HF_DATASETS_CACHE", cache.parent / "datasets")
        patch.setattr("datasets.config.HF_HUB_OFFLINE", True)
        reading.read_examples([f"hf:{folder}"], DataConfig(), "detect")
        patch.setattr(Reader, "__init__", lambda *_: pytest.fail("it was read again"))
        assert len(reading.read_examples([f"hf:{folder}"], DataConfig(), "detect")[1]) == 120


def test_with_nowhere_to_write_the_data_stays_in_memory(cli, cache, files):
    cache.write_text("a file, in the way")
    ended = cli("train", files / "topics.csv", "model.type=naive_bayes")
    assert ended.status == 0 and "stays in memory: set TEXTNN_CACHE" in ended.err


def test_a_column_of_ids_is_refused_before_it_is_all_counted(cli, cache):
    (cache.parent / "rows.csv").write_text("text,label\n" + "".join(f"a text,id{i}\n" for i in range(200)))
    cli("train", "rows.csv", "data.max_labels=20").refused("at least", "over the limit of 20")


def test_of_several_writers_one_does_the_work(tmp_path):
    made, found, ready = [], [], threading.Barrier(4)

    def ask():
        ready.wait()
        found.append(replace(Cache(tmp_path), key="k").array(lambda: made.append(1) or np.arange(5)).tolist())

    threads = [threading.Thread(target=ask) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (made, found) == ([1], [[0, 1, 2, 3, 4]] * 4)


@given(
    st.lists(st.lists(st.text("abc ", max_size=20), min_size=1, max_size=4), min_size=1, max_size=5),
    st.integers(1, 3),
    st.none() | st.integers(1, 6),
)
def test_counting_in_pieces_is_exact(tmp_path_factory, pieces, min_count, max_size):
    tokenize, kind = Tokenizer(TokenizerConfig()), NgramKind(True, (1, 2))
    texts = [text for piece in pieces for text in piece]
    counts = Counter(" ".join(texts).split())
    words = sorted((-count, word) for word, count in counts.items() if count >= min_count)[:max_size]
    ngrams = sorted((-int(n), key) for key, n in zip(*kind.tally(tokenize(texts)), strict=True) if n >= min_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "MOST_BYTES", 40)
        patch.setattr(counting, "_SPARE_WORDS", 0)
        limits = min_count, max_size, tmp_path_factory.getbasetemp()
        assert [
            (-n, word) for word, n in counting.frequent_words(lambda: map(tokenize, pieces), *limits).items()
        ] == words
        found = counting.frequent_ngrams(kind, map(tokenize, pieces), *limits)
    assert found.keys.tolist() == sorted(key for _, key in ngrams[:max_size])


def test_parts_share_an_index_unless_a_limit_cuts_it():
    by, kind = Tokenizer(TokenizerConfig()), NgramKind(True, (1,))
    corpus = Corpus(made_up({"text": ["a b c a", "b a d"]}), [by])
    cut, whole, roomy, cut_again = (corpus.ngram_index(by, kind, 1, most) for most in (2, 10, None, 3))
    assert [len(cut), len(whole), len(cut_again), len(corpus.ngram_index(by, kind, 2, 10))] == [2, 4, 3, 2]
    assert roomy is whole
