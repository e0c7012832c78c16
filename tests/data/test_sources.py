"""Formats, folders, data sets, pipes and limits."""

import gzip
import io
import json
import os
import sys

import datasets
import fsspec
import openpyxl
import pandas as pd
import pytest

from textnn.config.data import DataConfig
from textnn.data.reader import Reader
from textnn.data.rows import InMemory

ROWS = [("good film", "pos"), ("bad film", "neg")]
DICTS = [{"text": text, "label": label} for text, label in ROWS]
FRAME = pd.DataFrame(DICTS)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(orient, write, read):
    assert read(write("a.json", FRAME.to_json(orient=orient, indent=1))) == ROWS


def test_json_cells_are_text_as_written(write, read):
    lines = '{"doc": {"text": "cut \\ud83d"}, "label": 1.50}\n{"doc": {"text": 7}, "label": [true, null]}\n'
    assert read(write("a.json", lines)) == [("cut \ufffd", "1.50"), ("7", "true")]


def test_a_json_array_is_streamed_with_its_lines(write, read, refusal):
    rows = [{"text": f"{n} " * 100, "label": "a"} for n in range(5000)]
    content = json.dumps(rows, indent=1)
    assert read(write("a.json", content)) == [tuple(row.values()) for row in rows]
    assert "line 20001" in refusal(write("a.json", content[:-2]))


def test_fasttext_labels_stand_anywhere(write, read):
    lines = "__label__a __label__b first\nsecond one __label__b\n\nin __label__a between\nnone\n"
    assert read(write("a.train", lines)) == [("first", "a+b"), ("second one", "b"), ("in between", "a"), ("none", "")]


def test_a_workbook_gives_its_longest_sheet_and_cells_as_shown(write, read):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Rows")
    for row in [["Reviews"], [], [None, "Text", "Label"], [None, "fine", 1], [None, 42, 0.5]]:
        sheet.append(row)
    book.save("a.xlsx")
    assert read("a.xlsx") == [("fine", "1"), ("42", "0.5")]
    assert "sheet Rows (not read: Sheet)" in Reader(["a.xlsx"], DataConfig(), "detect").notes[0]


@pytest.mark.parametrize("purpose", ["language", "detect", "predict"])
def test_prose_is_not_taken_for_a_table(purpose, write, read):
    lines = [f"Verse {n}, and then its ending {n}" for n in range(40)]
    assert read(write("a.txt", "\n".join(lines)), purpose) == lines


def test_a_table_named_txt_is_found_except_by_a_language_model(write, read):
    table = write("a.txt", "".join(f"i feel it {n} times;{'ab'[n % 2]}\n" for n in range(40)))
    assert read(table)[0] == ("i feel it 0 times", "a")
    assert read(table, "language")[0] == "i feel it 0 times;a"


@pytest.mark.parametrize("end", ["", "\n", "\r\n", "\r"])
def test_a_file_and_standard_input_give_the_same_texts(end, write, read, monkeypatch):
    content = f"\ufeff<s> one\r\n\nwait\x85what\rlast{end}".encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("-", "predict") == read(write("a.txt", content), "predict") == ["<s> one", "", "wait\x85what", "last"]


def test_a_line_in_a_pipe_is_passed_on_at_once(monkeypatch):
    source, sink = os.pipe()
    with os.fdopen(source) as stdin, os.fdopen(sink, "wb", buffering=0) as typist:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = iter(Reader(["-"], DataConfig(), "predict"))
        typist.write(b"first\nsec")
        assert next(batches).text.to_pylist() == ["first"]
        typist.write(b"ond\nthird\n")
        assert next(batches).text.to_pylist() == ["second", "third"]


def test_standard_input_may_be_a_table(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAME.to_csv().encode())))
    assert read("-", "predict", format="csv") == ["good film", "bad film"]


@pytest.mark.parametrize(
    ("source", "good", "bad"),
    [
        ("d/film.*", "d/film.pos", "d/film.neg"),
        ("d", "d/train_pos.txt", "d/train_neg.txt"),
        (["neg.txt", "pos.txt"], "pos.txt", "neg.txt"),
        ("d", "d/pos/1.txt", "d/neg/1.txt"),
        ("d/*/*.txt", "d/pos/1.txt", "d/neg/1.txt"),
    ],
)
def test_files_and_folders_name_their_labels(source, good, bad, write, read):
    write(good, "good film\n")
    write(bad, "bad film\n")
    write("d/.DS_Store", b"\0\1")
    assert read(source) == ROWS[::-1]
    assert read(source, "language") == ["bad film", "good film"]


def test_numbered_files_are_one_corpus(write, read):
    write("part-1.txt", "one\n\ntwo\n")
    write("part-2.txt", "three")
    assert read("part-*.txt") == ["one", "two", "three"]


def test_shards_may_differ_in_form(write, read):
    write("d/a.csv", "Avis,Verdict\nun mot,x\ndeux mots,x\n")
    write("d/b.csv", "Avis,Verdict\n")
    write("d/c.jsonl", '{"verdict": "y", "extra": "a longer cell", "avis": "trois"}')
    assert read("d", text="avis") == [("un mot", "x"), ("deux mots", "x"), ("trois", "y")]


def test_a_folder_of_splits_gives_only_the_one_asked_for(write, read, refusal):
    write("d/train.csv", "text,label\na,x\n")
    write("d/dev.csv", "text,label\nb,x\n")
    assert (read("d"), read("d", which="valid")) == ([("a", "x")], [("b", "x")])
    assert "no test split" in refusal("d", which="test")


def test_class_labels_give_their_names(write, read, refusal):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"]))
    rows = datasets.Dataset.from_dict({"text": ["good film", "bad film", "?"], "label": [1, 0, -1]}, features)
    datasets.DatasetDict(train=rows, validation=rows.select([1])).save_to_disk("saved")
    rows.to_parquet("a.parquet")
    assert read("saved") == read("a.parquet") == read(InMemory("rows", rows)) == [*ROWS, ("?", "")]
    assert read("saved", which="valid") == ROWS[1:]
    assert "only train, validation" in refusal("saved", which="test")


def test_an_hf_source_names_a_split_and_fails_in_one_line(write, read, refusal, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write("films/train.jsonl", json.dumps(DICTS[0]))
    write("films/test.jsonl", json.dumps(DICTS[1]))
    assert read("hf:films") + read("hf:./films::test") == ROWS
    assert capsys.readouterr().err.count("can't be had from the hub, so the local folder is read") == 1
    assert refusal("hf:nobody/nothing").startswith("hf:nobody/nothing can't be loaded")


@pytest.mark.parametrize("rows", [ROWS, DICTS, FRAME, FRAME.to_dict("list"), list(map(list, ROWS))])
def test_rows_in_memory(rows, read):
    assert read(InMemory("rows", rows)) == ROWS


def test_missing_values_in_memory_are_empty(read):
    frame = pd.DataFrame({"text": ["a", None, "c"], "label": [1, 0, None]})
    assert read(InMemory("rows", frame)) == [("a", "1"), ("", "0"), ("c", "")]
    assert read(InMemory("texts", ["", "a\nb"]), "predict") == ["", "a\nb"]


def test_the_demo_data(read):
    rows = read("demo:docstrings")
    assert len(dict(rows)) == len(rows) > 2000
    assert len({label for _, label in rows}) == 8
    assert sum(len(text.split()) for text in read("demo:pydoc")) > 40_000


@pytest.mark.parametrize(
    ("source", "mention"),
    [
        ("review.csv", "Did you mean reviews.csv?"),
        ("https://example.org/a.csv", "only local files"),
        ("demo:films", "demo:docstrings"),
        ("a.zip", "Unpack it"),
        ("a.xlsx", "workbook"),
        ("a.parquet", "Parquet"),
        ("a.csv.gz", "can't be read"),
        (InMemory("rows", 3), "list of texts"),
    ],
)
def test_a_wrong_source_is_refused(source, mention, write, refusal):
    for name in ("reviews.csv", "a.zip", "a.xlsx", "a.parquet", "a.csv.gz"):
        write(name, "not what its name says")
    assert mention in refusal(source)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_is_read_whole_or_refused(suffix, write, read, refusal, tmp_path):
    lines, path = [f"line {n}" for n in range(3000)], tmp_path / f"a.txt.{suffix}"
    with fsspec.open(path, "wt", compression="infer") as file:
        file.write("\n".join(lines))
    assert read(path.name) == lines
    assert "can't be read" in refusal(write(path.name, path.read_bytes()[:-20]))


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [
        ("a.txt", "", "so, on "),
        ("a.csv", 'text,label\n"', "and so on\n"),
        ("a.jsonl", '{"text": "', "on "),
        ("a.json", '[{"text": "', "on "),
    ],
)
def test_an_endless_text_is_refused_before_its_end(name, start, unit, write, refusal):
    # The damage at the end would give another message, were it reached.
    content = gzip.compress(start.encode()) + gzip.compress(unit.encode() * 400_000) * 10 + b"damage"
    message = refusal(write(f"{name}.gz", content), max_text_chars=1000, encoding="utf-8")
    assert "data.max_text_chars" in message


def test_the_limit_on_a_text_is_exact(write, read, refusal):
    assert read(write("a.txt", "ok\nfive!\n"), max_text_chars=5) == ["ok", "five!"]
    assert "line 2" in refusal("a.txt", max_text_chars=4)


def test_batches_are_bounded():
    def sizes(texts):
        return [len(rows) for rows in Reader([InMemory("texts", texts)], DataConfig(), "predict")]

    assert sizes(["a"] * 70_000) == [65_536, 4_464]
    assert sizes(["a" * 2**20] * 6) == [4, 2]
