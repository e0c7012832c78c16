"""Files as other tools lay them out."""

import gzip
import io
import json
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from textnn.config.data import DataConfig
from textnn.data import files
from textnn.data.rows import Columns, InMemory
from textnn.data.values import json_lines
from textnn.runtime.errors import TextnnError
from textnn.tools.batches import Batches, Wanted

ROWS = [("good film", "pos"), ("bad film", "neg"), ("a fine one", "pos"), ("a dull one", "neg")]
DICTS = [{"text": text, "label": label} for text, label in ROWS]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)


def kept(source, keep="all"):
    (batch,) = Batches(DataConfig(), Columns(("text",), ())).read([source], Wanted(keep, "csv"))
    return batch.rows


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


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("0.csv", "id,text\n1,{}\n"),
        ("0.jsonl", '{{"text": "{}"}}'),
        ("0.json", '[{{"text": "{}"}}]'),
        ("0.txt", "{}\n"),
    ],
)
def test_partitions_of_every_format(name, pattern, write, read):
    for label in ("pos", "neg"):
        write(f"d/year=2024/mood={label}/{name}", pattern.format(f"a {label} text"))
    assert read("d") == read("d/**/0.*", label="mood") == [("a neg text", "neg"), ("a pos text", "pos")]
    assert read("d/year=2024/mood=pos") == ["a pos text"]


def test_a_run_inside_a_data_folder_is_not_data(cli, write):
    for label in ("pos", "neg"):
        write(f"table/{label}.csv", "text,label\n" + f"a {label} text,{label}\n" * 3)
        write(f"documents/{label}/1.txt", f"a {label} text")
    for folder in ("table", "documents"):
        before = cli("inspect", folder, "--json").json
        assert cli("train", folder, "model.type=naive_bayes", "--out", f"{folder}/runs/first").status == 0
        write(f"{folder}/runs/first/report.html", "<html>")
        assert cli("inspect", folder, "--json").json == before
    cli("inspect", "table/runs").refused("no data files")


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl.gz", "a.parquet", "a.xlsx"])
def test_a_git_lfs_pointer_is_refused_as_one(name, write, refusal):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
    assert f"{name} is a Git LFS pointer" in refusal(write(name, pointer))


def test_a_file_that_is_cut_short_may_be_skipped_among_others(write, read, refusal, capsys):
    whole = gzip.compress(("text,label\n" + lines("{text},{label}")).encode())
    write("d/a.csv.gz", whole[:-12])
    assert "can't be read" in refusal("d", on_error="skip")
    write("d/b.csv.gz", whole)
    assert "a.csv.gz can't be read" in refusal("d")
    assert read("d", on_error="skip") == ROWS
    assert "warning: d/a.csv.gz can't be read" in capsys.readouterr().err


def test_a_struct_is_kept_whole_and_only_its_usual_fields_are_chosen(write, read):
    meta = [{"lang": "en" if n % 2 else "de", "image": b"\xff" * 99} for n in range(4)]
    pd.DataFrame({"doc": [{"text": text} for text, _ in ROWS], "meta": meta}).to_parquet("a.parquet")
    assert read("a.parquet") == [text for text, _ in ROWS]
    assert read("a.parquet", label="meta.lang")[0] == ("good film", "de")
    assert list(kept("a.parquet").titles) == ["doc", "meta"]


def test_keys_in_another_case_are_one_column_unless_a_row_has_both(write, read):
    assert read(write("a.jsonl", '{"text": "a", "label": "x"}\n{"Text": "b", "LABEL": "y"}')) == [
        ("a", "x"),
        ("b", "y"),
    ]
    assert read(write("a.jsonl", '{"text": "a", "Label": "x", "label": "y"}')) == [("a", "y")]


def test_a_late_key_is_kept(write, monkeypatch):
    monkeypatch.setattr("textnn.data.sniff._ROWS_FOR_KEYS", 2)
    path = write("a.jsonl", '{"text": "a"}\n' * 3 + '{"text": "b", "late": "here"}')
    assert kept(path).rows[-1] == kept(path, ["text", "late"]).rows[-1] == {"text": "b", "late": "here"}


def test_rows_with_keys_of_their_own_hold_only_their_own_cells(write, read, monkeypatch):
    monkeypatch.setattr("textnn.data.formats.objects.MOST_COLUMNS", 10)
    monkeypatch.setattr("textnn.tools.batches.MOST_COLUMNS", 10)
    path = write("a.jsonl", "\n".join(json.dumps(row | {f"k{n}": n}) for n, row in enumerate(DICTS * 5)))
    assert read(path) == ROWS * 5
    with pytest.raises(TextnnError, match="over 10 keys"):
        kept(path)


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
    assert "line 1: this is not valid JSON" in refusal(write("a.json", content[:-9]))


@given(st.lists(st.dictionaries(st.sampled_from("ab"), JSON, min_size=1), max_size=4), st.sampled_from([None, 1]))
def test_an_array_reads_the_same_wherever_its_pieces_end(tmp_path_factory, rows, indent):
    path = tmp_path_factory.getbasetemp() / "pieces.json"
    path.write_text(json.dumps([row | {"text": "x"} for row in [{}, *rows]], indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textnn.data.formats.json._PIECE", 3)
        (batch,) = Batches(DataConfig(), Columns(("text",), ())).read([str(path)], Wanted("all", "jsonl", True))
    assert list(map(json.loads, json_lines(batch.rows, {}))) == json.loads(path.read_text())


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


def test_a_plain_table_is_read_twice_at_most(write, read, monkeypatch):
    path, sizes = write("a.tsv", lines('{label}\t{text} said "sô"' + " and on" * 20) * 2500), []

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    monkeypatch.setattr(files, "_PIECE_BYTES", 1 << 15)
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
