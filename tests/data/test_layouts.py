"""Files as other tools lay them out."""

import io
import json
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from textnn.config.data import DataConfig
from textnn.data import files
from textnn.data.reader import Reader
from textnn.data.rows import Columns, InMemory
from textnn.runtime.errors import TextnnError

ROWS = [("good film", "pos"), ("bad film", "neg"), ("a fine one", "pos"), ("a dull one", "neg")]
DICTS = [{"text": text, "label": label} for text, label in ROWS]


def lines(pattern):
    return "".join(pattern.format(text=text, label=label) + "\n" for text, label in ROWS)


@pytest.mark.parametrize("train", [DICTS, ROWS, pd.DataFrame(DICTS).to_dict("list")])
def test_one_object_with_a_list_for_each_split(train, write, read, refusal):
    assert read(write("b.json", json.dumps({"name": "x", "data": {"train": train, "test_set": DICTS[:1]}}))) == ROWS
    assert read("b.json", which="test") == ROWS[:1]
    assert "No other column looks like text" in refusal(write("c.json", json.dumps({"a": DICTS, "b": DICTS[:1]})))
    path = write("a.json", json.dumps({"version": 1, "val": DICTS[:1], "Train": train}))
    assert (read(path), read(path, which="valid")) == (ROWS, ROWS[:1])
    assert "no test split, only val, Train" in refusal(path, which="test")


@pytest.mark.parametrize(
    ("texts", "labels", "others"),
    [
        ("train_text.txt", "train_labels.txt", ["test_text.txt", "test_labels.txt", "mapping.txt"]),
        ("X.txt", "Y.txt", []),
        ("seq.in", "label", ["seq.out"]),
        ("films.txt", "labels.txt", []),
        ("us.text", "us.labels", []),
        ("a.txt", "sentiments.txt", []),
    ],
)
def test_texts_beside_labels(texts, labels, others, write, read, refusal):
    write(f"d/{texts}", lines("{text}"))
    write(f"d/{labels}", lines("{label}") + "\n")
    for other in others:
        write(f"d/{other}", "something else\n")
    assert read("d") == read([f"d/{labels}", f"d/{texts}"]) == ROWS
    assert read("d", "language") == [text for text, _ in ROWS]
    write(f"d/{texts}", lines("{text}") * 2)
    assert "line for line" in refusal("d")


def test_labels_that_only_their_content_shows(write, read):
    write("d/train.src", lines("{text}") * 3)
    write("d/train.tgt", lines("{label}") * 3)
    assert read("d") == ROWS * 3


def test_a_table_of_texts_beside_one_of_labels(write, read, refusal):
    frame = pd.DataFrame(ROWS, columns=["review", "sentiment"])
    Path("d").mkdir()
    frame["review"].to_csv("d/X_train.csv")
    frame["sentiment"].to_csv("d/y_train.csv")
    assert read("d") == ROWS
    frame["sentiment"][::-1].to_csv("d/y_train.csv")
    assert "line 2: the file of labels has another id" in refusal("d", label="sentiment")


def test_files_that_are_whole_are_not_paired(write, read):
    write("d/gold.csv", "text,label\n" + lines("{text},{label}"))
    write("d/silver.csv", "text,label\n" + lines("{text},{label}"))
    assert read("d") == ROWS * 2
    write("e/sentiments.txt", "what a day\nso it goes\n")
    write("e/facts.txt", "it is noon\nrain is wet\n")
    assert read("e")[0] == ("it is noon", "facts")


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("a.csv", "__label__{label} {text}"),
        ("a.tsv", "__label__{label}\t{text}"),
        ("a.json", "{text} __label__{label}"),
        ("a.tab", "{text}\t{label}"),
        ("a.txt", "\ufeff__label__{label} {text}"),
        ("a.csv", '\ufeff"{text}",{label}'),
    ],
)
def test_the_same_rows_under_any_suffix_or_mark(name, pattern, write, read):
    assert read(write(name, lines(pattern))) == ROWS


def test_a_table_may_hold_fasttext_labels(write, read):
    assert read(write("a.csv", "label,text\n" + lines("__label__{label},{text}")))[0] == ("good film", "__label__pos")


@pytest.mark.parametrize("separator", ",\t")
def test_quotes_as_spark_escapes_them(separator, write, read):
    content = 'text,label\n"say \\"no\\"",a\n"x \\",y\\" in C:\\\\",b\nC:\\temp,a\n'.replace(",", separator)
    assert read(write("a.csv", content)) == [('say "no"', "a"), (f'x "{separator}y" in C:\\', "b"), ("C:\\temp", "a")]


def test_a_backslash_before_a_closing_quote_is_text(write, read):
    assert read(write("a.csv", 'text,label\n"in C:\\",a\n"a ""b""",b\n')) == [("in C:\\", "a"), ('a "b"', "b")]


def test_parquet_partitions(write, read, refusal):
    pd.DataFrame(DICTS).replace("pos", "a/b c").assign(year=2024).to_parquet("d", partition_cols=["year", "label"])
    write("d/_committed_12", "{}")
    write("d/_manifest.json", "[]")
    assert (
        sorted(read("d")) == sorted(read("d/**/*.parquet")) == sorted((t, y.replace("pos", "a/b c")) for t, y in ROWS)
    )
    write("d/_delta_log/0.json", "{}")
    assert "deleted rows" in refusal("d")


def test_partitions_of_other_formats_get_a_warning(write, read, capsys):
    write("d/label=a/0.csv", "text\none\n")
    assert read("d") == ["one"] and "only to Parquet" in capsys.readouterr().err


def test_a_struct_is_kept_whole_and_only_its_usual_fields_are_chosen(write, read):
    meta = [{"lang": "en" if n % 2 else "de", "image": b"\xff" * 99} for n in range(4)]
    pd.DataFrame({"doc": [{"text": text} for text, _ in ROWS], "meta": meta}).to_parquet("a.parquet")
    assert read("a.parquet") == [text for text, _ in ROWS]
    assert read("a.parquet", label="meta.lang")[0] == ("good film", "de")
    (rows,) = Reader(["a.parquet"], DataConfig(), "predict", keep="all")
    assert [column.name for column in rows.kept] == ["doc", "meta"]


def test_keys_in_another_case_are_one_column_unless_a_row_has_both(write, read):
    assert read(write("a.jsonl", '{"text": "a", "label": "x"}\n{"Text": "b", "LABEL": "y"}')) == [
        ("a", "x"),
        ("b", "y"),
    ]
    assert read(write("a.jsonl", '{"text": "a", "Label": "x", "label": "y"}')) == [("a", "y")]


def test_a_late_key_is_kept(write, monkeypatch):
    monkeypatch.setattr("textnn.data.sniff._ROWS_FOR_KEYS", 2)
    path = write("a.jsonl", '{"text": "a"}\n' * 3 + '{"text": "b", "late": "here"}')
    (rows,) = Reader([path], DataConfig(), "predict", keep="all")
    assert {column.name: column.cells[-1] for column in rows.kept} == {"text": "b", "late": "here"}


def test_rows_with_keys_of_their_own_hold_only_their_own_cells(write, read, monkeypatch):
    monkeypatch.setattr("textnn.data.formats.objects.MOST_COLUMNS", 10)
    monkeypatch.setattr("textnn.data.columns.MOST_COLUMNS", 10)
    path = write("a.jsonl", "\n".join(json.dumps(row | {f"k{n}": n}) for n, row in enumerate(DICTS * 5)))
    assert read(path) == ROWS * 5
    with pytest.raises(TextnnError, match="over 10 keys"):
        Reader([path], DataConfig(), "predict", keep="all")


@pytest.mark.parametrize("depth", [300, 900, 5000])
@pytest.mark.parametrize(
    "form", ['{"text": DEEP}', '{"text": "a", "label": DEEP}', '[{"text": "a", "b": DEEP}]', "DEEP"]
)
def test_deep_json_is_refused(form, depth, write, refusal):
    assert "nested too deeply" in refusal(write("a.json", form.replace("DEEP", "[" * depth + "]" * depth)))


def test_a_long_json_array_is_streamed(write, read, refusal, monkeypatch):
    monkeypatch.setattr("textnn.data.files.File.longest_row", 20)
    monkeypatch.setattr("textnn.data.formats.json._PIECE", 16)
    content = json.dumps([*DICTS, {"text": "é", "label": 1.50}] * 3).replace("1.5", "1.50")
    assert read(write("a.json", content)) == [*ROWS, ("é", "1.50")] * 3
    assert "item 15" in refusal(write("a.json", content[:-9]))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json", "a.txt"])
def test_a_row_that_cannot_be_decoded(name, write, read, refusal, capsys):
    content = {
        "a.csv": lines("{text},{label}"),
        "a.jsonl": "\n".join(map(json.dumps, DICTS)),
        "a.json": "[" + ",\n".join(map(json.dumps, DICTS)) + "]",
        "a.txt": lines("__label__{label} {text}"),
    }[name]
    write(name, content.encode().replace(b"fine", b"f\xffne"))
    assert "line 3" in refusal(name, encoding="utf-8")
    assert read(name, encoding="utf-8", on_error="skip") == [*ROWS[:2], ROWS[3]]
    assert f"1 malformed row: {name}, line 3" in capsys.readouterr().err


@pytest.mark.parametrize("header", ["id,date", "key,link", "label,ticket"])
def test_ids_and_dates_do_not_stand_in_for_the_text(header, write, refusal):
    rows = "".join(f"a{n}f,2024-03-0{n}\n" for n in range(1, 9))
    message = refusal(write("a.csv", f"{header}\n{rows}"), "predict", Columns(("review",), ("label",)))
    assert "is the column review" in message and "data.text" in message


def test_training_on_ids_gets_a_warning(write, read, capsys):
    read(write("a.csv", "ticket,label\nT-1,a\nT-2,b\n"))
    assert "no column of words, so only ticket is read" in capsys.readouterr().err


def test_another_text_stands_in_with_a_warning(write, read, capsys):
    trained = Columns(("review",), ("label",))
    assert read(write("a.csv", "id,remark\n" + lines("1,{text}")), "predict", trained)[0] == "good film"
    assert "so only remark is read" in capsys.readouterr().err
    assert read(write("a.csv", "X-1\nX-2\n"), "predict", trained) == ["X-1", "X-2"]
    assert not capsys.readouterr().err
    assert read(write("a.csv", "http://a.org/1,x\nhttp://b.org/2,x\n"), "classify", trained, "test")[0] == (
        "http://a.org/1",
        "x",
    )


def test_more_kinds_of_rows_in_memory(read):
    dataset = datasets.Dataset.from_list(DICTS)
    assert read(InMemory("rows", dataset["text"])) == [text for text, _ in ROWS]
    for rows in (
        datasets.DatasetDict(train=dataset, test=dataset.take(1)),
        {"train": ROWS},
        pa.Table.from_pylist(DICTS),
    ):
        assert read(InMemory("rows", rows)) == ROWS


@pytest.mark.parametrize("sample", [1 << 25, 1 << 15])
def test_a_plain_table_is_read_twice_at_most(sample, write, read, monkeypatch):
    path, sizes = write("a.tsv", lines('{label}\t{text} said "so"' + " and on" * 20) * 2500), []

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    monkeypatch.setattr(files, "_ENCODING_SAMPLE", sample)
    monkeypatch.setattr(files, "_opened", lambda path, _: io.BufferedReader(Counted(path)))
    assert len(read(path)) == 10_000
    assert 1 <= sum(sizes) / Path(path).stat().st_size < 2.1


def test_columns_of_different_lengths_are_not_one_row(write, refusal):
    columns = {"text": ["good", "bad", "fine"], "label": ["pos", "neg"]}
    for source in (write("a.json", json.dumps(columns)), InMemory("rows", columns)):
        assert "text has 3, label has 2" in refusal(source)


@pytest.mark.parametrize("metadata", ["{", "[]", '{"info": null}', '{"info": {"features": null}}'])
def test_a_parquet_file_needs_no_sound_description(metadata, write, read):
    parquet.write_table(pa.Table.from_pylist(DICTS, metadata={"huggingface": metadata}), "a.parquet")
    assert read("a.parquet") == ROWS
