import bz2
import gzip
import io
import json
import lzma
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from textnn.data.files import zstd
from textnn.tools.filtering import _Ranking

FOOD = "--label", "food", "--min", 0.5


@pytest.fixture(scope="module")
def model(fit):
    return fit("linear", {"train.epochs": 8})


def line(text, number=0):
    return f'{{"id":{number}.10,"meta":{{"tags":["\\u00e9",{{}}]}},  "text":"{text}"}}\n'


@pytest.fixture
def shards(cli, topics, monkeypatch):
    """Three shards, each of several batches."""
    monkeypatch.setattr("textnn.data.reader.BATCH_ROWS", 16)
    Path("in").mkdir()
    lines = [line(text, number) for number, (text, _) in enumerate(topics)]
    for number in range(3):
        Path(f"in/{number}.jsonl.gz").write_bytes(gzip.compress("".join(lines[40 * number :][:40]).encode()))
    return lines


def kept_in(folder):
    files = sorted(Path(folder).glob("*.gz"))
    return [line for file in files for line in gzip.decompress(file.read_bytes()).decode().splitlines(keepends=True)]


def food(model, lines):
    return model.probabilities([json.loads(line)["text"] for line in lines])[:, model.labels.index("food")]


def test_rows_within_the_limits_are_kept_untouched(cli, model, shards):
    scores = food(model, shards)
    least, most = np.quantile(scores, [0.302, 0.902])
    command = "filter", model.path, "--input", "in/*.gz", "--label", "food", "--output", "out/", "--json"
    outcome = cli(*command, "--min", least, "--max", most).json
    expected = [line for line, score in zip(shards, scores, strict=True) if least <= score <= most]
    assert kept_in("out") == expected
    assert outcome == {"rows": 120, "kept": len(expected), "shards": 3, "skipped": 0, "threshold": None}


def test_the_best_share_is_of_all_the_shards_together(cli, model, shards):
    Path("in/3.jsonl.gz").write_bytes(gzip.compress(line("soup bread cheese apple").encode() * 40))
    lines = kept_in("in")
    command = "filter", model.path, "--input", "in", "--label", "food", "--output", "out/", "--best-share"
    for share in (0.1, 0.4):
        best = sorted(np.argsort(-food(model, lines), kind="stable")[: round(160 * share)])
        assert f"Kept {len(best)} of 160 rows" in cli(*command, share).out
        assert kept_in("out") == [lines[row] for row in best]
    Path("out/1.jsonl.gz").unlink()
    assert cli(*command, 0.4, "--json").json["skipped"] == 3
    assert kept_in("out") == [lines[row] for row in best]
    Path("in/3.jsonl.gz").unlink()
    assert cli(*command, 0.4, "--json").json["skipped"] == 0


@settings(max_examples=50)
@given(st.lists(st.floats() | st.sampled_from([0.0, -0.0, 0.5]), max_size=30), st.integers(0, 31))
def test_ranking_agrees_with_a_stable_sort(scores, count):
    scores = np.array(scores, np.float64)
    ranking = _Ranking(io.BytesIO(scores.tobytes()), count)
    wanted = np.concatenate([ranking.next(len(part)) for part in np.array_split(scores, 2)])
    best = np.argsort(-scores, kind="stable")[: min(count, np.sum(~np.isnan(scores)))]
    assert np.flatnonzero(wanted).tolist() == sorted(best)


def test_a_rerun_skips_only_what_is_done_with_the_same_model_options_and_input(cli, fit, model, shards):
    def skipped(run=model.path, least=0.5):
        options = "--input", "in", "--output", "out/", "--label", "food", "--min", least, "--json"
        outcome = cli("filter", run, *options).json
        assert (outcome["rows"], outcome["kept"]) == (len(kept_in("in")), len(kept_in("out")))
        return outcome["skipped"]

    assert [skipped(), skipped()] == [0, 3]
    Path("in/0.jsonl.gz").write_bytes(gzip.compress(line("soup").encode()))
    Path("out/1.jsonl.gz").write_bytes(b"cut short")
    Path("out/1.jsonl.gz.0123abcd.partial").touch()
    assert skipped() == 1
    assert not list(Path("out").glob("*.partial"))
    assert [skipped(least=0.6), skipped(fit("linear").path, 0.6)] == [0, 0]


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data + gzip.compress(b'{"text": \n')])
def test_a_shard_appears_whole_or_not_at_all(cli, model, shards, damage):
    whole = Path("in/1.jsonl.gz").read_bytes()
    Path("in/1.jsonl.gz").write_bytes(damage(whole))
    command = "filter", model.path, "--input", "in", "--output", "out/", *FOOD, "--json"
    cli(*command).refused("1.jsonl.gz")
    assert [path.name for path in Path("out").iterdir() if path.is_file()] == ["0.jsonl.gz"]
    Path("in/1.jsonl.gz").write_bytes(whole)
    assert cli(*command).json["skipped"] == 1


def test_a_malformed_row_may_be_skipped_aloud(cli, model):
    Path("in.jsonl").write_text("oops\n" + line("soup") + "\n[1]\n" + line("goal"))
    command = "filter", model.path, "--input", "in.jsonl", "--output", "out.jsonl", "--label", "food", "--best-share", 1
    cli(*command).refused("line 1", "data.on_error=skip")
    assert cli(*command, "--set", "data.on_error=skip").err.count("skipped 2 malformed rows") == 1
    assert Path("out.jsonl").read_text() == line("soup") + line("goal")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("zst", zstd), ("bz2", bz2), ("xz", lzma)])
def test_output_is_compressed_as_its_name_says(cli, model, suffix, module):
    piped = (line("goal") + line("soup").strip()).encode()
    cli("filter", model.path, "--input", "-", "--output", f"out.jsonl.{suffix}", *FOOD, stdin=piped)
    assert module.decompress(Path(f"out.jsonl.{suffix}").read_bytes()).decode() == line("soup")


def test_parquet_keeps_its_schema_and_shards_keep_their_folders(cli, model):
    columns = {
        "doc": [{"body": text, "at": [1, 2]} for text in ("soup", "goal", "bread")],
        "when": pa.array([1, 2, 3], pa.timestamp("ns", "UTC")),
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "nothing": [None] * 3,
    }
    table = pa.table(columns, metadata={"made": "here"})
    for name, rows in (("a", table), ("b", table.slice(1, 1)), ("c", table.slice(0, 0))):
        Path("in", name).mkdir(parents=True)
        parquet.write_table(rows, f"in/{name}/0.parquet")
    cli("filter", model.path, "--input", "in/*/0.parquet", "--output", "out/", *FOOD, "--set", "data.text=doc.body")
    source = parquet.read_table("in/a/0.parquet")
    written = [parquet.read_table(f"out/{name}/0.parquet") for name in "abc"]
    assert all(each.schema.equals(source.schema, check_metadata=True) for each in written)
    assert written[0].drop_columns("kind").equals(source.take([0, 2]).drop_columns("kind"))
    assert [each["kind"].to_pylist() for each in written] == [["a", "a"], [], []]


def test_other_formats_keep_what_they_hold(cli, model):
    Path("in").mkdir()
    Path("in/a.csv").write_bytes(b'id,text\r\n007,"soup, bread"\r\n2,goal\r\n')
    Path("in/b.txt").write_bytes(b"__label__x soup\r\n__label__y goal\r\n")
    Path("in/c.json").write_text('{"Text": "soup \\ud83d", "m": {"a": 1}}\n{"Text": "goal"}\n')
    cli("filter", model.path, "--input", "in", "--output", "out/", *FOOD)
    for path in Path("in").iterdir():
        assert Path("out", path.name).read_bytes().splitlines(True) == path.read_bytes().splitlines(True)[:-1]
    cli("filter", model.path, "--input", "in/c.json", "--output", "c.parquet", *FOOD)
    assert parquet.read_table("c.parquet")["m"].to_pylist() == [{"a": 1}]
    rows = [{"text": "soup", "m": {"a": [1.5], "b": {}}}, {"text": "bread", "a.b": None}, {"text": "goal"}]
    Path("array.json").write_text(json.dumps(rows, indent=2))
    cli("filter", model.path, "--input", "array.json", "--output", "rows.jsonl", *FOOD)
    assert list(map(json.loads, Path("rows.jsonl").read_text().splitlines())) == rows[:2]
    cli("filter", model.path, "--input", "in/a.csv", "--output", "a.txt", *FOOD).refused("can't hold")


def test_a_label_of_one_of_several_heads(cli, fit, topics):
    rows = [{"text": text, "a": label, "b": "food" if label == "sport" else "other"} for text, label in topics]
    path = fit("linear", {"data.label": ["a", "b"], "train.epochs": 8}, rows).path
    Path("in.txt").write_text("soup bread\ngoal match\n")
    command = "filter", path, "--input", "in.txt", "--output", "out.txt", "--min", 0.5, "--label"
    cli(*command, "food").refused("several heads", "b.food")
    cli(*command, "b.food")
    assert Path("out.txt").read_text() == "goal match\n"


def test_refusals(cli, model, shards):
    command = "filter", model.path, "--input", "in", "--output"
    cli(*command, "out/", "--label", "food").refused("--best-share")
    cli(*command, "out/", "--min", 0.5).refused("--label", "food, sport, tech")
    cli(*command, "out/", "--min", 0.5, "--label", "fod").refused("no label fod")
    cli(*command, "out/", "--label", "food", "--min", 90).refused("from 0 to 1")
    cli(*command, "out/", "--label", "food", "--min", "nan").refused("no score")
    cli(*command, "out/", *FOOD, "--max", 0.2).refused("no score")
    cli(*command, "out/", *FOOD, "--best-share", 10).refused("0.1 for a tenth")
    for output in ("in/", "in/kept/", "in/0.jsonl.gz"):
        cli(*command, output, *FOOD).refused("is the input")
    assert not Path("out").exists()


def test_the_documented_datatrove_step_keeps_the_same_rows_on_several_workers(model, shards):
    pytest.importorskip("datatrove")
    page = (Path(__file__).parents[2] / "docs/pipelines.md").read_text("utf-8")
    Path("step.py").write_text(
        re.search(r"```python\n(from datatrove.*?)```", page, re.DOTALL)[1].replace('"good"', '"food"')
    )
    Path("in").rename("crawl")
    Path("runs").mkdir()
    Path("runs/quality").symlink_to(model.path)
    subprocess.run(
        [sys.executable, "step.py"], check=True, capture_output=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    kept = sorted(map(json.loads, kept_in("kept")), key=lambda row: float(row["id"]))
    scores = food(model, shards)
    assert 0 < len(kept) < len(shards)
    assert [row["text"] for row in kept] == [json.loads(shards[row])["text"] for row in np.flatnonzero(scores >= 0.9)]
    assert [row["metadata"]["food"] for row in kept] == pytest.approx(scores[scores >= 0.9])
    assert len(list(Path("kept").glob("*.gz"))) == 3


def test_a_number_head_filters_by_its_value_and_a_language_model_by_fluency(cli, fit, topics):
    rows = [(text, {"food": 10.5, "sport": 20.5, "tech": 30.5}[label]) for text, label in topics]
    number = fit("linear", {"data.label_type": "number", "train.epochs": 8}, rows).path
    lines = ["soup bread", "laptop code", "the old cat chased the mouse .", "mouse old the . cat the chased"]
    Path("in.txt").write_text("\n".join(lines[:2]))
    cli("filter", number, "--input", "in.txt", "--output", "out.txt", "--min", 22)
    assert Path("out.txt").read_text() == "laptop code\n"
    assert list(cli("predict", number, "soup", "--json").json) == ["label", "value"]
    assert float(cli("predict", number, "soup bread").out) < 18
    Path("in.txt").write_text("\n".join(lines))
    command = "filter", fit("kneser_ney").path, "--input", "in.txt", "--output", "out.txt", "--best-share", 0.25
    cli(*command)
    assert Path("out.txt").read_text() == lines[2] + "\n"
    cli(*command, "--label", "good").refused("no labels")


@pytest.mark.parametrize("how", [["filter", "--min", 0, "--label", "food"], ["predict"], ["predict", "--into", "x"]])
def test_a_row_that_lacks_the_texts_key_is_not_scored_in_silence(cli, model, how):
    rows = [{"text": "soup"}, {"body": "soup"}, {"text": None}, {"text": {"en": "soup"}}, {"Text": ""}]
    Path("mixed.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    ended = cli(how[0], model.path, *how[1:], "--input", "mixed.jsonl", "--output", "out.jsonl")
    assert "missing from 2 objects, so the text is empty: mixed.jsonl, line 2; mixed.jsonl, line 4\n" in ended.err
