"""A row comes out once, and with its values, from each format into each."""

import csv
import datetime
import gzip
import json
import os
import threading
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from textnn.data.formulas import guarded

ALL = "--label", "food", "--min", 0
TEXTS = st.text("ab é😀,;\t\n\r\"'=-@{\u2028", max_size=6)
NUMBERS = st.sampled_from(["2.50", "-7", "1E+5", "0.1", "12345678901234567890123", "9007199254740993"]).map(Decimal)
NESTED = st.sampled_from([{}, {"a": [Decimal("1.10"), None]}, [], ["x", "=y"], [True, Decimal("0.5")]])
FORMATS = ["csv", "tsv", "jsonl", "parquet"]


@pytest.fixture(scope="module")
def run(fit):
    return fit("naive_bayes").path


def json_text(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def from_json(text):
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def save(path, rows):
    if path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix in (".json", ".jsonl"):
        path.write_text(json_text(rows) if path.suffix == ".json" else "\n".join(map(json_text, rows)))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=",\t"[path.suffix == ".tsv"]).writerows([rows[0], *map(dict.values, rows)])


def load(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            return list(map(from_json, file))
        return list(csv.DictReader(file, delimiter=",\t"[path.suffix == ".tsv"]))


def is_same(written, value, form):
    """A table holds text, and Parquet does where no type would hold a column exactly."""
    if isinstance(value, str):
        return written == (guarded(value) if form in ("csv", "tsv") else value)
    if isinstance(written, str) and form != "jsonl":
        return written == ("" if value is None else json_text(value))
    if form == "jsonl":
        return json_text(written) == json_text(value)
    if isinstance(value, dict):  # a struct has the keys of all the rows
        return all(is_same(item, value.get(key), form) for key, item in written.items()) and written.keys() >= {*value}
    return isinstance(written, bool) == isinstance(value, bool) and from_json(json_text(written)) == value


@pytest.mark.parametrize("source", [*FORMATS, "json"])
@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_random_rows_come_out_once_with_their_values(cli, run, source, data, monkeypatch):
    monkeypatch.setattr("textnn.data.reader.BATCH_ROWS", 2)
    typed = {"parquet": st.none() | st.booleans()}.get(source, TEXTS)
    values = st.none() | st.booleans() | NUMBERS | NESTED | TEXTS if "json" in source else typed
    drawn = data.draw(st.lists(st.tuples(TEXTS, values, values), min_size=1, max_size=5))
    rows = [{"id": f"0{n}", "text": text, "a": a, "b": b} for n, (text, a, b) in enumerate(drawn)]
    save(Path(f"in.{source}"), rows)
    for form in FORMATS:
        for command, *options in (["filter", *ALL], ["predict", "--into", "p"]):
            ended = cli(command, run, "--input", f"in.{source}", "--output", f"out.{form}", *options)
            assert ended.status == 0, ended.err
            for written, row in zip(load(Path(f"out.{form}")), rows, strict=True):
                assert all(is_same(written[key], value, form) for key, value in row.items()), (form, written)


def test_text_is_guarded_in_a_table_and_numbers_are_not(cli, run):
    cells = ["=1+1", "@me", "-1.5", "-$3,708.28", "-42,9 %", "'=kept"]
    save(Path("in.csv"), [{"text": "soup", "-a": cell} for cell in cells])
    cli("filter", run, "--input", "in.csv", "--output", "out.csv", *ALL)
    assert [row["'-a"] for row in load(Path("out.csv"))] == ["'=1+1", "'@me", *cells[2:]]


def test_a_header_and_stray_cells_come_out_as_they_were(cli, run):
    Path("in.csv").write_text(",text,Labels,Labels,\n0,soup,a,b,note\n1,goal,c,,\n")
    cli("filter", run, "--input", "in.csv", "--output", "out.csv", *ALL)
    assert Path("out.csv").read_text() == Path("in.csv").read_text()
    assert list(cli("predict", run, "--input", "in.csv", "--into", "p").records[0].values())[:5] == [
        *("0", "soup", "a", "b", "note")
    ]


def test_empty_rows_units_and_totals_keep_their_places(cli, run):
    Path("in.csv").write_text("id,text,price\n,,EUR\n1,soup,2\n,,\n\n2,goal,3\n,Total,5\n,,\n")
    found = cli("predict", run, "--input", "in.csv", "--keep", "price", "--json").records
    assert [row["price"] for row in found] == ["EUR", "2", None, "3", "5"]
    assert cli("filter", run, "--input", "in.csv", "--output", "out.csv", *ALL, "--json").json["kept"] == 5


def test_arrows_own_types_pass_through(cli, run):
    columns = {
        "text": pa.array(["soup", "goal", "bread"], pa.string_view()),
        "tags": pa.array([["a"], [], None], pa.list_(pa.string_view())),
        "price": pa.array([Decimal("2.50")] * 3),
        "at": pa.array([1] * 3, pa.timestamp("ns")),
        "day": [datetime.date(2024, 1, 2)] * 3,
        "raw": [b"\xff"] * 3,
    }
    parquet.write_table(pa.table(columns), "in.parquet")
    for output in ("out.parquet", "out.jsonl"):
        cli("filter", run, "--input", "in.parquet", "--output", output, "--label", "food", "--min", 0.5)
    source, written = parquet.read_table("in.parquet"), parquet.read_table("out.parquet")
    assert (written.schema, written.to_pylist()) == (source.schema, source.to_pylist()[::2])
    assert Path("out.jsonl").read_text().splitlines()[0] == (
        '{"text": "soup", "tags": ["a"], "price": 2.50, "at": "1970-01-01T00:00:00.000000001", "day": "2024-01-02", '
        '"raw": "/w=="}'
    )


@pytest.mark.parametrize("form", FORMATS)
def test_folders_give_their_column_unless_the_output_has_them_too(cli, run, form):
    for lang in ("en", "fr"):
        Path(f"in/lang={lang}").mkdir(parents=True)
        save(Path(f"in/lang={lang}/0.{form}"), [{"id": "1", "text": "soup"}])
    for output in ("out.jsonl", "out.parquet", "out/"):
        cli("filter", run, "--input", "in", "--output", output, *ALL)
    expected = [{"id": "1", "text": "soup", "lang": lang} for lang in ("en", "fr")]
    assert load(Path("out.jsonl")) == load(Path("out.parquet")) == expected
    assert len(cli("inspect", f"out/lang=en/0.{form}", "data.label=lang").err.split("has no column lang")) == 2
    assert [row["lang"] for row in cli("predict", run, "--input", "in", "--keep", "lang", "--json").records] == [
        *("en", "fr")
    ]


@pytest.mark.parametrize("command", [["filter", *ALL], ["predict", "--into", "p"]])
def test_each_input_keeps_its_own_output(cli, run, command):
    def call(source, output="out/"):
        return cli(command[0], run, *command[1:], "--input", source, "--output", output)

    def written():
        return {str(path): [row["text"] for row in load(path)] for path in Path("out").rglob("*.jsonl")}

    for folder in ("a", "b"):
        Path("in", folder).mkdir(parents=True)
        save(Path("in", folder, "0.jsonl"), [{"text": folder}])
        call("in/*/0.jsonl")
    assert written() == {"out/a/0.jsonl": ["a"], "out/b/0.jsonl": ["b"]}
    call("in/a").refused("out/a/0.jsonl already")
    call("*/*/0.jsonl", "all/").refused("is the output of another")
    assert call("in/a", "flat/").status == call("in/a", "flat/").status == 0
    call("in/b", "flat/").refused("holds the rows of", "in/a/0.jsonl")
    assert load(Path("flat/0.jsonl"))[0]["text"] == "a"
    Path("flat/0.jsonl").unlink()
    assert call("in/b", "flat/").status == 0


def test_no_file_of_a_run_is_an_output(cli, run):
    Path("link.jsonl").symlink_to(run / "model.json")
    before = (run / "model.json").read_bytes()
    for output in (run / "model.json", run / "vocabulary.json", run / "metrics.jsonl", "link.jsonl"):
        cli("filter", run, "--input", "-", "--output", output, *ALL, stdin=b"soup").refused("a run's own files")
    assert (run / "model.json").read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_link_and_a_named_pipe_stay_what_they_are(cli, run, form):
    link, pipe, target, got = Path(f"link.{form}"), Path(f"pipe.{form}"), Path(f"target.{form}"), []
    link.symlink_to(target)
    os.mkfifo(pipe)
    listener = threading.Thread(target=lambda: got.append(pipe.read_bytes()), daemon=True)
    listener.start()
    for output in (link, pipe):
        assert cli("predict", run, "soup", "--output", output).status == 0
    listener.join()
    assert link.is_symlink() and pipe.is_fifo()
    assert (got, load(target)[0]["label"]) == ([target.read_bytes()], "food")


def test_a_report_follows_a_link_that_the_user_names_and_none_in_the_run(cli, fit):
    run = fit("naive_bayes").path
    Path("link.html").symlink_to("page.html")
    assert cli("report", run, "--out", "link.html").status == 0
    assert Path("link.html").is_symlink() and "<html" in Path("page.html").read_text()
    (run / "report.html").symlink_to(Path("elsewhere.html").absolute())
    cli("report", run).refused("report.html")
    assert not Path("elsewhere.html").exists()


@pytest.mark.parametrize("options", [ALL, ("--label", "food", "--best-share", 1), ()])
@pytest.mark.parametrize("output", ["out/", "out.jsonl"])
def test_a_shard_that_is_cut_short_is_named_and_the_others_are_done(cli, run, options, output):
    Path("in").mkdir()
    whole = gzip.compress(b'{"text": "soup"}\n' * 3)
    for number, content in enumerate([whole[:-12], whole, whole]):
        Path(f"in/{number}.jsonl.gz").write_bytes(content)
    command = "filter" if options else "predict", run, *options, "--output", output
    cli(*command, "--input", "in").refused("0.jsonl.gz")
    cli(*command, "--input", "in/0.jsonl.gz", "--set", "data.on_error=skip").refused("0.jsonl.gz")
    ended = cli(*command, "--input", "in", "--set", "data.on_error=skip")
    assert ended.err.count("warning: in/0.jsonl.gz can't be read") == 1
    assert cli("inspect", output, "data.format=text", "--json").json["rows"] == 6
