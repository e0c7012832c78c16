import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from textnn.cli.inspect import inspect
from textnn.runtime.errors import TextnnError

INPUTS = Path(__file__).parent / "inputs"
CASES = [json.loads(line) for line in (INPUTS / "cases.jsonl").read_text().splitlines()]
SHAPES = [json.loads(line) for line in (INPUTS / "shapes/cases.jsonl").read_text().splitlines()]
EXPORTS = [json.loads(line) for line in (INPUTS / "exports/cases.jsonl").read_text().splitlines()]


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def dump(*arguments):
    return [json.loads(line) for line in run(*arguments, "--dump").stdout.splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_inputs_as_people_have_them(case):
    arguments = [INPUTS / case["file"], *case.get("args", [])]
    if "rows" in case:
        assert dump(*arguments) == case["rows"]
    else:
        with pytest.raises(TextnnError) as caught:
            dump(*arguments)
        assert [part for part in case["error_mentions"] if part not in str(caught.value)] == []


@pytest.mark.parametrize("case", SHAPES + EXPORTS, ids=lambda case: case["file"])
def test_inputs_as_other_tools_write_them(case, cli):
    """What a case says is a warning or a refusal, and `train` says it too."""
    arguments = [INPUTS / ("shapes" if case in SHAPES else "exports") / case["file"], *case.get("args", [])]
    ended = cli("inspect", *arguments, "--json")
    if "says" in case:
        said = [ended.err.strip().removeprefix("error: ")] if ended.status else ended.json["warnings"]
        (message,) = (line for line in said if case["says"] in line)
        quick = "model.type=kneser_ney" if case["says"] in ("looks labelled", "</s>") else "train.epochs=1"
        assert message in ended.err and message in cli("train", *arguments, quick).err
    elif case["file"] in ("annotations.json", "nlu.yml"):
        ended.refused(case["or_says"])
    else:
        expected = {key: case[key] for key in ("rows", "labels", "unlabelled") if key in case}
        assert {key: ended.json[key] for key in expected} == expected


def test_pieces_are_learned_for_bpe(write):
    found = json.loads(run(write("a.txt", "low lower lowest\n" * 9), "tokenizer.type=bpe", "--json").stdout)
    assert found["lengths"]["max"] == 3


def test_dump_gives_each_kind_of_label_its_shape(write):
    table = write("a.csv", 'text,kind,team\none,"a,b",x\ntwo,a,\nthree,b,y\n')
    assert [row["label"] for row in dump(table, "data.label=kind")] == [["a", "b"], ["a"], ["b"]]
    assert [row["label"] for row in dump(table, "data.label=team")] == ["x", None, "y"]
    assert dump(table, "data.label=[kind,team]")[1]["label"] == {"kind": ["a"], "team": None}
    assert dump(write("a.jsonl", '{"text": "a", "label": {"x": 0.1}}'))[0]["label"] == {"x": 0.1}
    assert dump(write("a.txt", "just prose\n")) == [{"text": "just prose", "label": None}]


def test_figures(write):
    train = write("train.csv", "text,label\na b,x\na b,y\nb c d,x\n,y\ne,\n")
    test = write("test.csv", "text,label\na b,x\nnew,z\n")
    found = json.loads(run(train, f"data.test={test}", "tokenizer.min_count=2", "--json").stdout)
    assert (found["rows"], found["labels"]) == (5, {"x": 2, "y": 2})
    assert [found[key] for key in ("empty", "unlabelled", "duplicates", "conflicts")] == [1, 1, 1, 1]
    assert (found["lengths"]["min"], found["lengths"]["max"]) == (0, 3)
    assert [found["vocabulary"][key] for key in ("tokens", "distinct", "seen_once", "kept")] == [8, 5, 3, 2]
    assert (found["valid"], found["test"]) == (None, {"rows": 2, "overlap": 1, "unseen_labels": ["z"]})


def test_a_split_column_gives_the_overlap(write):
    table = write("a.csv", "text,label,part\na,x,train\nb,y,train\na,x,dev\n")
    found = json.loads(run(table, "data.split.column=part", "--json").stdout)
    assert (found["rows"], found["valid"]["overlap"]) == (2, 1)


def test_a_label_cannot_restyle_the_terminal(write):
    result = run(write("a.csv", "text,label\n\x1b[2Jone,\x1b[31m[bold]red\ntwo,plain\n"))
    assert "\x1b" not in result.stdout + result.stderr
    assert "\\x1b[31m[bold]red" in result.stdout


def test_inspect_imports_neither_torch_nor_pandas():
    program = (
        "import sys; from textnn.cli.inspect import inspect; inspect(sys.argv[1]);"
        "sys.exit(bool({'torch', 'datasets', 'pandas'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", program, INPUTS / "rows.jsonl"], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_many_unknown_words_get_a_warning(write, cli):
    path = write("a.txt", "".join(f"w{n} a w{n}x b\n" if n % 2 else f"w{n} c v{n}\n" for n in range(50)))
    for command in (["inspect", path], ["train", path, "model.type=kneser_ney"]):
        assert "of the words are unknown" in cli(*command).err


def test_real_values_are_summed_up(write):
    shown = run(write("a.csv", "text,label\na,-1.25\nb,3\n"), "data.label_type=number").stdout
    assert "2 numbers, from -1.25 to 3" in shown and "share" not in shown
