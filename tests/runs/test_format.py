"""A saved run: what it promises, and what becomes of a damaged one."""

import json
import pickle
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import textnn
from textnn import TextnnError
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run, save_run
from textnn.runtime import manifest, native

RELEASED = Path(__file__).parent / "format_1"
MODEL_FILES = [manifest.MANIFEST, manifest.WEIGHTS, manifest.FEATURES, manifest.VOCABULARY]
TEXTS = ["", "soup and Cheeses 猫", "a goal match with code"]


def answers(model):
    return model.score(TEXTS) if hasattr(model, "score") else model.predict(TEXTS, top_k="all")


def resaved(name, folder):
    save_run(load_run(RELEASED / name), RunFolder(folder))
    return folder


@pytest.fixture
def run(tmp_path):
    return resaved("classifier_recipe", tmp_path / "run")


def edit_manifest(run, change):
    """As one would who knew about the checksum."""
    values = json.loads((run / "model.json").read_bytes())
    change(values)
    values["checksum"] = manifest.checksum_of(values)
    (run / "model.json").write_text(json.dumps(values))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*_*/")), ids=lambda path: path.name)
def test_format_1_gives_every_result_that_it_gave_and_the_same_once_saved_as_format_2(path, tmp_path):
    model, expected = textnn.load(path), json.loads((path / "expected.json").read_bytes())
    if "probabilities" in expected:
        predictions = model.predict(expected["texts"], top_k="all")
        assert [p.probabilities for p in predictions] == [pytest.approx(p, abs=1e-5) for p in expected["probabilities"]]
        assert [p.labels for p in predictions] == expected["chosen"]
    if "samples" in expected:
        assert model.sample("the", 2, seed=0) == expected["samples"]
        assert dict(model.next_words("the old", 3)) == pytest.approx(dict(expected["next"]), rel=1e-4)
    assert answers(textnn.load(resaved(path.name, tmp_path))) == answers(model)


@pytest.mark.parametrize("path", sorted(RELEASED.with_name("format_2").iterdir()), ids=lambda path: path.name)
def test_format_2_gives_every_result_that_it_gave(path):
    """These folders hold what format 1 could not. Like its own, they are never made again."""
    if path.name == "transformer":
        pytest.importorskip("transformers")
    model, expected = textnn.load(path), json.loads((path / "expected.json").read_bytes())
    texts, within = expected["texts"], 0.05 if path.name == "transformer" else 1e-4  # it may run in bfloat16
    if "probabilities" in expected:
        np.testing.assert_allclose(model.probabilities(texts), expected["probabilities"], atol=within)
        assert [p.labels or p.label for p in model.predict(texts)] == expected["chosen"]
    else:
        for key, fast in (("log_probs", False), ("fast", True)):
            assert [s.log_prob for s in model.score(texts, fast=fast)] == pytest.approx(expected[key], rel=within)
        following = dict(model.next_words(f"{texts[-1]}\nthe w7 and", None))
        assert {word: following[word] for word in expected["next"]} == pytest.approx(expected["next"], rel=within)


@pytest.mark.parametrize("path", sorted(RELEASED.with_name("format_3").glob("*")), ids=lambda path: path.name)
def test_format_3_gives_every_result_that_it_gave(path):
    model, expected = textnn.load(path), json.loads((path / "expected.json").read_bytes())
    inputs = expected["inputs"]
    if "log_probs" in expected:
        assert [score.log_prob for score in model.score(inputs)] == pytest.approx(expected["log_probs"], rel=1e-4)
    else:
        np.testing.assert_allclose(model.probabilities(inputs), expected["probabilities"], atol=1e-4)
        assert [prediction.label for prediction in model.predict(inputs)] == expected["labels"]
    if "familiarity" in expected:
        found = [prediction.familiarity for prediction in model.predict(inputs, reject=0.05)]
        assert found == pytest.approx(expected["familiarity"], abs=0.02)
    assert model.evaluate().items() >= expected["held_out"].items()


def test_a_loaded_model_does_not_follow_its_files(run, tmp_path):
    model = textnn.load(run)
    before = answers(model)
    for name in MODEL_FILES:
        with (run / name).open("r+b") as file:
            file.write(bytes((run / name).stat().st_size))
            file.truncate(10)
    assert answers(model) == before


def test_the_config_is_provenance_only(fit):
    model = fit("dan")
    config = model.path / "config.yaml"
    config.write_text(config.read_text().replace("activation: relu", "activation: tanh"))
    assert answers(textnn.load(model.path)) == answers(model)
    config.unlink()
    assert answers(textnn.load(model.path)) == answers(model)


@pytest.mark.parametrize("name", MODEL_FILES)
def test_one_changed_byte_is_noticed(run, name):
    data = bytearray((run / name).read_bytes())
    data[data.rindex(b"food") if name == "model.json" else len(data) * 3 // 4] ^= 1
    (run / name).write_bytes(data)
    with pytest.raises(TextnnError, match=f"damaged.*{name}"):
        textnn.load(run)


def test_other_line_ends_in_the_manifest_are_no_damage(run):
    before = answers(textnn.load(run))
    (run / "model.json").write_bytes((run / "model.json").read_bytes().replace(b"\n", b"\r\n"))
    assert answers(textnn.load(run)) == before


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    if path:
        yield path


def set_at(values, path, value):
    for step in path[:-1]:
        values = values[step]
    values[path[-1]] = value


@pytest.mark.parametrize("version", [1, 2])
def test_a_wrong_type_anywhere_in_the_manifest_is_harmless_or_refused(tmp_path, version):
    run = resaved("mix", tmp_path) if version == 2 else shutil.copytree(RELEASED / "mix", tmp_path / "run")
    original, refused = (run / "model.json").read_bytes(), 0
    for path in leaves(json.loads(original)):
        for wrong in ("x", None, [[]], -1):
            set_at(values := json.loads(original), path, wrong)
            values |= {"checksum": manifest.checksum_of(values)} if version == 2 else {}
            (run / "model.json").write_text(json.dumps(values))
            try:
                assert len(answers(textnn.load(run))) == len(TEXTS)
            except TextnnError:
                refused += 1
    assert refused > 80


@pytest.mark.parametrize("name", ["mix", "cnn", "linear", "kneser_ney"])
def test_random_damage_to_a_run_without_checksums_is_an_answer_or_an_error(tmp_path, name):
    """The sanitisers watch this test too: `make sanitise`."""
    run, draw, refused = resaved(name, tmp_path), random.Random(0), 0
    edit_manifest(run, lambda values: values.update(checksums=None))
    for file in [run / manifest.WEIGHTS, run / manifest.FEATURES] * 40:
        original = file.read_bytes()
        data = bytearray(original)
        for _ in range(draw.choice([1, 4, 30])):
            data[draw.randrange(draw.choice([0, len(data) // 2]), len(data))] = draw.choice(b"\0\x7f\xff019")
        file.write_bytes(data)
        try:
            with np.errstate(all="ignore"):
                assert len(answers(textnn.load(run))) == len(TEXTS)
        except TextnnError:
            refused += 1
        file.write_bytes(original)
    assert refused


def test_a_model_with_a_nan_is_not_saved(tmp_path):
    run = load_run(RELEASED / "dan")
    run.parts[0].arrays["output.bias"][0] = np.nan
    with pytest.raises(TextnnError, match=r"output\.bias is not a finite number"):
        save_run(run, RunFolder(tmp_path))
    assert not list(tmp_path.iterdir())


def test_a_run_notices_when_its_script_is_cut_in_another_way(fit, capsys, monkeypatch):
    path = fit("kneser_ney", rows=["ខ្មែរ ភាសា", "ព្រះ ខ្មែរ"] * 10).path
    edit_manifest(path, lambda values: values["unicode"].update(regex="2025.9.18"))
    capsys.readouterr()
    textnn.load(path)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("textnn.runtime.tokenizer._CHARACTER", r".\p{M}*")  # as `\X` was in that release
    textnn.load(path)
    assert "install regex==2025.9.18" in capsys.readouterr().err


def test_format_1_warns_of_khmer_that_was_cut_after_each_virama(tmp_path, capsys):
    run = shutil.copytree(RELEASED / "dan", tmp_path / "run")
    text = (run / "vocabulary.json").read_text("utf-8")
    (run / "vocabulary.json").write_text(text.replace('"soup"', '"ខ្"'), "utf-8")
    textnn.load(run)
    assert "older than 2025.11.3" in capsys.readouterr().err


def test_a_pickled_tokenizer_still_takes_special_tokens_for_text():
    model = textnn.load(RELEASED / "pretrained_tokenizer")
    before = model._run.tokenizers[1].split("[CLS]")
    assert before != ["[CLS]"]
    assert pickle.loads(pickle.dumps(model))._run.tokenizers[1].split("[CLS]") == before


@pytest.mark.parametrize("name", ["dan", "rnn", "rnn_lm"])
def test_a_callers_autocast_and_inference_mode_change_nothing(name):
    path = RELEASED / name
    expected = answers(textnn.load(path))
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        assert answers(textnn.load(path)) == expected


def test_texts_that_are_not_strings_or_are_too_long_are_refused():
    run = replace(load_run(RELEASED / "dan"), max_text_chars=20)
    model = type(textnn.load(RELEASED / "dan"))(run)
    for texts, message in [(None, "the texts are None"), ([3], "not a string"), (["a", "b" * 21], "max_text_chars")]:
        for call in (model.predict, model.probabilities, model.embed):
            with pytest.raises(TextnnError, match=message):
                call(texts)


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=100)


@pytest.mark.skipif(native.kernels is None, reason="installed without a compiler")
def test_loading_predicting_explaining_and_evaluating_need_no_torch(run, files):
    code = """if True:
        import sys, textnn
        model = textnn.load(sys.argv[1])
        model.predict("soup", explain=True), model.probabilities("é"), model.tokenize("a b")
        print(sorted({"torch", "pyarrow", "pydantic", "scipy", "typer", "tqdm"} & sys.modules.keys()))
        print(model.evaluate(sys.argv[2])["accuracy"] > 0.9, "torch" in sys.modules)"""
    ended = python(code, run, files / "more.csv")
    assert ended.stdout == "[]\nTrue False\n", ended.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_workers_answer_after_the_parent_has_used_its_threads():
    code = """if True:
        import multiprocessing, sys, textnn, torch
        torch.set_num_threads(2)
        model, texts = textnn.load(sys.argv[1]), ["soup and a goal " * 30] * 400
        def answer(through_torch):
            return model.embed(texts).shape if through_torch else model.predict(texts)[-1].label
        expected = [answer(False), answer(True)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(answer, [False, True]).get(60) == expected)"""
    ended = python(code, RELEASED / "classifier_recipe")
    assert ended.stdout == "True\n", ended.stderr
