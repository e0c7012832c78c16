import importlib.metadata
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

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
