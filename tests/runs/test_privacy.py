"""A classifier's run quotes no one."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import textnn

SECRET = "4929813377215506"


@pytest.fixture
def rows(topics, tmp_path):
    """The secret is in one text, twice, and that row is repeated. Its label is wrong, so it is listed as a mistake."""
    rows = [*topics, *[(f"soup bread card {SECRET} {SECRET}", "tech")] * 2]
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    return "rows.csv"


@pytest.mark.parametrize(
    "keys",
    [
        [],
        ["model.type=dan", "data.test=rows.csv"],
        ["model.type=cnn", "tokenizer.type=bpe"],
        ["model.type=fasttext"],
        ["model.type=linear", "model.words=true", "data.cache=true"],
    ],
    ids=str,
)
def test_a_token_of_one_text_is_in_no_file_of_the_run_or_its_wheel(cli, rows, keys):
    assert cli("train", rows, "data.split.valid=0", *keys, "--out", "run").status == 0
    assert cli("export", "run", "--format", "wheel", "--out", "shipped").status == 0
    contents = [path.read_bytes() for path in Path("run").rglob("*") if path.is_file()]
    with zipfile.ZipFile(next(Path("shipped").iterdir())) as wheel:
        contents += map(wheel.read, wheel.namelist())
    assert not any(SECRET[start : start + 9].encode() in data for data in contents for start in (0, 7))


def test_a_word_that_is_kept_by_its_hash_is_still_known(cli, rows):
    cli("train", rows, "model.type=dan", "data.split.valid=0", "train.epochs=30", "--out", "run")
    model = textnn.load("run")
    known, unknown = model.probabilities([SECRET, "1111222233334444"])
    assert known[model.labels.index("tech")] > unknown[model.labels.index("tech")] + 0.1
    assert not np.allclose(*model.embed([SECRET, "1111222233334444"]))
    ended = cli("export", "run", "--format", "vectors", "--out", "words.vec")
    assert "Leaving out 2 words" in ended.err
    assert "soup " in Path("words.vec").read_text() and "# " not in Path("words.vec").read_text()


def test_the_report_quotes_from_the_data_while_it_is_there(cli, rows, files):
    cli("train", files / "topics.csv", "model.type=linear", f"data.test={rows}", "--out", "run")
    cli("report", "run")
    assert SECRET in Path("run/report.html").read_text()
    Path(rows).write_text(Path(rows).read_text().replace(SECRET, "gone"))
    assert "in no file that it names" in cli("report", "run").err
    assert "soup bread card" not in Path("run/report.html").read_text()
