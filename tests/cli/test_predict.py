import csv
import datetime
import gzip
import json
import lzma
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from textnn.data.atomic import leftovers, replacing
from textnn.data.carried import Carried
from textnn.data.values import json_lines


@pytest.fixture(scope="module")
def model(fit):
    return fit("dan", {"train.epochs": 8})


def rows_of(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t" if name.endswith(".tsv") else ","))


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n"])
def test_arguments_a_pipe_a_file_and_python_agree(cli, model, ending):
    texts = ["soup", "", "goal </s> match"]
    data = "\n".join(texts).encode() + ending
    Path("texts.txt").write_bytes(data)
    expected = [{"label": p.label, "probability": p.probability} for p in model.predict(texts)]
    assert cli("predict", model.path, *texts, "--json").records == expected
    assert cli("predict", model.path, "--json", stdin=data).records == expected
    assert cli("predict", model.path, "--input", "texts.txt", "--json").records == expected
    assert cli("predict", model.path, stdin=data).out.splitlines()[0] == f"food\t{expected[0]['probability']:.4f}"


def test_top_k_and_threshold(cli, model):
    sure, unsure = cli(
        "predict", model.path, "soup bread", "soup goal code", "--top-k", 2, "--threshold", 0.99, "--json"
    ).records
    assert (sure["label"], unsure["label"]) == ("food", None)
    assert list(unsure["probabilities"].values()) == sorted(unsure["probabilities"].values(), reverse=True)
    assert len(sure["probabilities"]) == 2
    cli("predict", model.path, "soup", "--top-k", "all", "--output", "all.csv")
    assert list(rows_of("all.csv")[0]) == ["label", "probability", *(f"probability.{label}" for label in model.labels)]
    cli("predict", model.path, "soup", "--top-k", "0").refused("--top-k")


def test_likely_slips_get_a_warning(cli, model):
    Path("a.txt").touch()
    assert "--input a.txt" in cli("predict", model.path, "a.txt").err
    assert "--set data.text=x" in cli("predict", model.path, "data.text=x").err
    assert "data.format=jsonl" in cli("predict", model.path, stdin=b'{"text": "soup"}').err
    assert (
        cli("predict", model.path, "--set", "data.format=jsonl", "--json", stdin=b'{"text": "soup"}').json["label"]
        == "food"
    )


def test_a_missing_text_column_gets_a_warning(cli, fit, topics):
    rows = [{"subject": "help", "body": text, "label": label} for text, label in topics]
    path = fit("linear", {"data.text": ["subject", "body"]}, rows).path
    Path("same.csv").write_text("Body,Subject\nsoup and bread,help\n")
    Path("renamed.csv").write_text("title,body\nhelp,soup and bread\n")
    assert "warning" not in cli("predict", path, "--input", "same.csv").err
    assert "renamed.csv lacks subject, which is read as empty" in cli("predict", path, "--input", "renamed.csv").err
    assert "warning" not in cli("predict", path, "--input", "renamed.csv", "--set", "data.text=body").err


def test_kept_columns_keep_their_types(cli, model):
    columns = {
        "id": pa.array([1, None], pa.int16()),
        "day": [datetime.date(2024, 1, 2)] * 2,
        "meta": [{"a": [1.5]}, None],
        "text": ["soup", "goal"],
    }
    parquet.write_table(pa.table(columns), "in.parquet")
    for name in ("out.parquet", "out.jsonl"):
        cli("predict", model.path, "--input", "in.parquet", "--keep", "all", "--output", name)
    written = parquet.read_table("out.parquet")
    assert written.select(list(columns)).equals(parquet.read_table("in.parquet"))
    assert written["label"].to_pylist() == ["food", "sport"]
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert [first[name] for name in columns] == [1, "2024-01-02", {"a": [1.5]}, "soup"]
    Path("in.jsonl").write_text('{"n": 7, "code": "007", "ok": true, "text": "soup"}\n')
    cli("predict", model.path, "--input", "in.jsonl", "--keep", "n,code,ok", "--output", "out.parquet")
    assert list(parquet.read_table("out.parquet").to_pylist()[0].values())[:4] == [7, "007", True, "food"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_formulas_stay_text_and_numbers_stay_numbers(cli, model, name):
    cells = ["=SUM(A1)", "+1 great", "@me", "-cmd", "-1.5", "+3", 'two\n"lines"\there']
    Path("in.jsonl").write_text("".join(json.dumps({"text": cell}) + "\n" for cell in cells))
    cli("predict", model.path, "--input", "in.jsonl", "--keep", "text", "--output", name)
    assert [row["text"] for row in rows_of(name)] == [f"'{cell}" for cell in cells[:4]] + cells[4:]


def test_a_bad_row_stops_the_job_and_writes_nothing_unless_it_may_be_skipped(cli, model):
    Path("in.csv").write_text("id,text\n1,soup\n2,too,many\n3,goal\n")
    Path("out.csv").write_text("earlier")
    command = "predict", model.path, "--input", "in.csv", "--keep", "id", "--output", "out.csv"
    cli(*command).refused("line 3")
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob("*.partial"))
    assert "skipped 1 malformed row" in cli(*command, "--set", "data.on_error=skip").err
    assert [(row["id"], row["label"]) for row in rows_of("out.csv")] == [("1", "food"), ("", ""), ("3", "sport")]


def test_refusals(cli, model, files):
    source = "--input", files / "topics.csv"
    cli("predict", model.path, *source, "--keep", "all").refused("its own label", "--keep text")
    cli("predict", model.path, *source, "--keep", "txet").refused("Did you mean text")
    cli("predict", model.path, *source, "--output", "out.xls").refused(".parquet")
    cli("predict", model.path, *source, "--output", files / "topics.csv").refused("is the input")
    cli("predict", model.path, "--input", files / "t*.csv", "--output", files / "topics.csv").refused("is the input")
    cli("predict", model.path, "soup", *source).refused("one or the other")


def test_no_input_gives_a_file_with_no_rows(cli, model):
    cli("predict", model.path, "--output", "out.parquet")
    assert parquet.read_table("out.parquet").to_pydict() == {"label": [], "probability": []}


def test_score_gives_a_row_for_each_row(cli, fit):
    language = fit("kneser_ney")
    found = cli("score", language.path, "--keep", "text", "--json", stdin=b"the cat\n\nzebra").records
    assert found == [{"text": t, **vars(language.score(t)[0])} for t in ("the cat", "", "zebra")]


def test_a_typed_line_is_answered_at_once_and_a_closed_pipe_ends_quietly(spawn, model):
    child = spawn("predict", model.path)
    for text, label in (("soup", "food"), ("goal", "sport")):
        print(text, file=child.stdin, flush=True)
        assert child.stdout.readline().startswith(label)
    child.stdout.close()
    print("nobody is listening", file=child.stdin, flush=True)
    assert child.stderr.read() == ""


@pytest.mark.parametrize("given", [["new.csv"], ["--input=~/new.csv"], ["--input", "link.csv"], ["--input", "."], []])
def test_the_input_is_never_replaced_however_it_is_given(cli, model, monkeypatch, given):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path(".stdin").write_text("text\nsoup\n")
    for name in ("new.csv", "link.csv"):
        Path(name).hardlink_to(".stdin")
    cli("predict", model.path, *given, "--output", "new.csv", stdin=b"text\nsoup\n").refused("is the input")
    assert Path("new.csv").read_text() == "text\nsoup\n"


def test_an_input_named_like_a_temporary_file_survives(cli, model):
    Path("o.csv.partial").write_text("soup\n")
    cli("predict", model.path, "--input", "o.csv.partial", "--output", "o.csv")
    assert Path("o.csv.partial").read_text() == "soup\n"
    assert rows_of("o.csv")[0]["label"] == "food"


def test_two_writers_of_one_file_each_write_it_whole(tmp_path):
    path = tmp_path / f"{'é' * 120}.csv"
    with replacing(path) as first:
        first.write_text("first")
        with replacing(path) as second:
            second.write_text("second")
            assert set(leftovers(path)) == {first, second}
        assert path.read_text() == "second"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_mode(cli, model, mode):
    Path("out.csv").touch()
    Path("out.csv").chmod(mode)
    cli("predict", model.path, "soup", "--output", "out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == mode
    assert rows_of("out.csv")[0]["label"] == "food"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_keys_that_first_appear_late_are_kept_in_their_types(cli, model, monkeypatch, name):
    monkeypatch.setattr("textnn.data.reader.BATCH_ROWS", 5000)
    rows = [{"text": "", "n": 1, "mixed": 1}] * 10_001 + [{"text": "goal", "n": 2.5, "mixed": "x", "late": 7}]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    cli("predict", model.path, "--input", "in.jsonl", "--keep", "all", "--output", name)
    if name == "out.parquet":
        written, expected = parquet.read_table(name).to_pylist(), [2.5, "x", 7, "sport"]
    elif name == "out.csv":
        written, expected = rows_of(name), ["2.5", "x", "7", "sport"]
    else:
        written, expected = list(map(json.loads, Path(name).read_text().splitlines())), [2.5, "x", 7, "sport"]
    assert len(written) == len(rows)
    assert [written[-1][key] for key in ("n", "mixed", "late", "label")] == expected


def test_files_with_different_columns_give_them_all(cli, model):
    Path("a.csv").write_text("id,text\n1,soup\n")
    Path("b.csv").write_text("text,source\ngoal,web\n")
    cli("predict", model.path, "--input", "[ab].csv", "--keep", "all", "--output", "out.tsv")
    assert [list(row.values())[:4] for row in rows_of("out.tsv")] == [
        ["1", "soup", "", "food"],
        ["", "goal", "web", "sport"],
    ]


def test_into_adds_the_results_to_each_whole_row(cli, model):
    lines = ['{"text":"soup","label":"mine","meta":{"a":[1.10],"b":{}}}', '{"id": 1e400, "text": "goal \x9b"} ', "{}"]
    Path("in.jsonl").write_text("\n".join(lines), encoding="utf-8")
    command = "predict", model.path, "--input", "in.jsonl", "--top-k", 2
    results = cli(*command, "--json").records
    expected = [json.loads(line) | {"topic": result} for line, result in zip(lines, results, strict=True)]
    printed = cli(*command, "--into", "topic")
    assert printed.records == expected
    assert "\x9b" not in printed.out
    cli(*command, "--into", "topic", "--output", "out.jsonl.gz")
    written = gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode().split("\n")[:-1]
    assert list(map(json.loads, written)) == expected
    assert written[0].startswith(lines[0][:-1])
    cli(*command, "--into", "topic", "--output", "out.csv")
    assert [rows_of("out.csv")[0][key] for key in ("label", "topic.label")] == ["mine", "food"]
    cli(*command, "--into", "meta").refused("its own meta")
    assert (
        cli("predict", model.path, "--into", "p", stdin=b"soup").json
        == cli("predict", model.path, "soup", "--into", "p").json
    )


def test_a_folder_gets_a_file_for_each_input_file(cli, model):
    Path("in").mkdir()
    table = pa.table({"text": ["soup", "goal"], "label": pa.array([1, 2], pa.int8()), "meta": [{"a": 1}, None]})
    parquet.write_table(table, "in/a.parquet")
    Path("in/b.jsonl.xz").write_bytes(lzma.compress(b'{"text": "laptop"}\n'))
    Path("in/c.txt").write_text("soup\n")
    cli("predict", model.path, "--input", "in", "--into", "topic", "--output", "out/")
    written = parquet.read_table("out/a.parquet")
    assert written.drop_columns("topic").equals(table)
    assert [row["label"] for row in written["topic"].to_pylist()] == ["food", "sport"]
    assert json.loads(lzma.decompress(Path("out/b.jsonl.xz").read_bytes()))["topic"]["label"] == "tech"
    cli("predict", model.path, "--input", "in/*", "--output", "plain/")
    assert Path("plain/c.txt").read_text() == cli("predict", model.path, "soup").out
    cli("predict", model.path, "--input", "in/*", "--output", "in/").refused("is the input")
    cli("predict", model.path, "--input", "in", "--output", "out").refused("slash")
    cli("predict", model.path, "--output", "out/").refused("names none")


def test_a_text_is_answered_without_the_slow_imports(spawn, model):
    out, err = spawn("predict", model.path, "soup", launcher=["-X", "importtime"]).communicate()
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert out.startswith("food")
    assert "numpy" in imported
    assert not imported & {"torch", "pyarrow", "pydantic", "tqdm", "yaml", "rich"}


def test_a_decimal_id_keeps_all_its_digits():
    rows = Carried([{"id": Decimal(10**20 + 1)}, {"id": Decimal("1.50")}], {"id": "id"})
    assert json_lines(rows, {}) == ['{"id": 100000000000000000001}', '{"id": 1.50}']
