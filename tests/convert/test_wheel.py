import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.tags import mac_platforms
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from textnn.convert.wheel import write_wheel

# Only what the wheel requires can be imported.
USE = """
import json, pickle, sys
sys.modules.update(dict.fromkeys(["textnn", "torch", "pyarrow", "pydantic", "scipy", "typer", "tqdm", "tokenizers"]))
sys.path.insert(0, "site")
import my_model
model = pickle.loads(pickle.dumps(my_model.load()))
print(json.dumps({call}))
"""
TEXTS = ["soup and cheese", "the old cat sang .", "Naïve 球 goal 🙂", ""]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("cnn", f"[[p.label, p.probability] for p in model.predict({TEXTS}, explain=True)]"),
        ("fasttext", f"model.probabilities({TEXTS}).tolist()"),
        ("kneser_ney", f"[[s.log_prob for s in model.score({TEXTS})], model.sample(seed=1)]"),
    ],
    ids=["cnn", "fasttext", "kneser_ney"],
)
def test_an_installed_wheel_answers_alike_without_textnn(fit, cli, tmp_path, kind, call):
    model = fit(kind)
    said = cli("export", model.path, "--format", "wheel", "--out", "out/my-model").out
    (wheel,) = (tmp_path / "out/my-model").iterdir()
    assert wheel.name in said
    assert "this platform" in said
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", "site", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    printed = subprocess.check_output([sys.executable, "-I", "-c", USE.format(call=call)])
    assert json.loads(printed) == eval(call)


def test_what_no_wheel_can_hold_is_refused(fit, cli, tmp_path):
    path = fit("rnn").path
    cli("export", path, "--format", "wheel", "--out", "model").refused("needs torch", "onnx", "--teacher")
    for name in ("2nd", "class", "json", "numpy", "a b"):
        cli("export", path, "--format", "wheel", "--out", name).refused("name to import")
    assert [path.name for path in tmp_path.iterdir()] == [".stdin"]


def test_a_wheel_needs_the_releases_that_textnn_needs(fit, cli):
    assert cli("export", fit("linear", {"tokenizer.type": "bpe"}).path, "--format", "wheel", "--out", "m").status == 0
    (wheel,) = Path("m").iterdir()
    (installed,) = importlib.metadata.distributions(path=[str(wheel)])
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert len(installed.requires) == 5
    assert set(installed.requires) <= set(project["dependencies"])


def written(run, folder):
    """The version and the tags of its wheel."""
    folder.mkdir()
    write_wheel(run, "m", folder)
    (wheel,) = folder.iterdir()
    _, version, _, tags = parse_wheel_filename(wheel.name)
    (installed,) = importlib.metadata.distributions(path=[str(wheel)])
    assert installed.version == wheel.name.split("-")[1] == str(version)
    return version, tags


def test_a_later_model_has_a_higher_version(fit, tmp_path):
    run = fit("naive_bayes")._run
    times = ["2026-01-09T00:00:00Z", "2026-01-09T00:00:01Z", "2026-01-09T09:59:59Z", "2026-01-09T10:00:00Z"]
    times += ["2026-01-11T01:00:00Z", "2026-11-01T01:00:00Z"]
    versions = [written(replace(run, trained=time), tmp_path / str(n))[0] for n, time in enumerate(times)]
    assert versions == sorted(set(versions))
    assert versions[2].major == 20260109095959
    assert versions[0] > Version("1.0+mffffffffff")  # the highest that textnn 0.1.0 gave
    assert versions[0].local is None

    other = replace(fit("linear")._run, trained=times[0])
    assert written(other, tmp_path / "other")[0] != versions[0]


def test_a_run_without_a_date_has_that_of_its_manifest(cli):
    shutil.copytree(Path(__file__).parents[1] / "runs/format_1/dan", "old")
    os.utime("old/model.json", (1_700_000_000, 1_700_000_000))
    assert "m-20231114221320." in cli("export", "old", "--format", "wheel", "--out", "m").out


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("macosx-14.5-arm64", "macosx_14_0_arm64"),
        ("macosx-15-arm64", "macosx_15_0_arm64"),
        ("macosx-10.15-arm64", "macosx_11_0_arm64"),
        ("macosx-12.7-x86_64", "macosx_12_0_x86_64"),
        ("macosx-10.13-universal2", "macosx_10_13_universal2"),
    ],
)
def test_the_macos_tag_is_one_that_pip_accepts(fit, tmp_path, monkeypatch, platform, expected):
    run = fit("naive_bayes")._run
    monkeypatch.setattr(sysconfig, "get_platform", lambda: platform)
    (tag,) = written(run, tmp_path / "out")[1]
    assert tag.platform == expected
    assert expected in mac_platforms((15, 2), "x86_64" if "x86_64" in platform else "arm64")
