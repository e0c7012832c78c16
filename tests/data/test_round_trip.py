"""Rows written in any supported form read back equal."""

import csv
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

AWKWARD = "ab Zé字😀0.,;|'\"\\#{[<\x85\u2028"
LABELS = st.sampled_from(["pos", "neg", "NA", "01", "1", "é", "null"])


def delimited(separator, encoding, quoting=csv.QUOTE_MINIMAL):
    def save(path, rows):
        with path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=separator, quoting=quoting).writerows([("text", "label"), *rows])

    return save


def json_lines(path, rows):
    lines = (json.dumps({"text": text, "label": label}, ensure_ascii=False) for text, label in rows)
    path.write_text("\n".join(lines), "utf-8")


def json_array(path, rows):
    path.write_text(json.dumps([{"label": label, "text": text} for text, label in rows]))


def parquet(path, rows):
    pd.DataFrame(rows, columns=["text", "label"]).to_parquet(path)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *rows]:
        book.active.append(row)
    book.save(path)


def fasttext(path, rows):
    path.write_text("".join(f"__label__{label} {text}\n" for text, label in rows), "utf-8")


ANY_TEXT = st.text(AWKWARD + "\t\r\n", max_size=20)
ONE_LINE = st.text(AWKWARD, max_size=20).map(str.strip)
FORMS = {
    "commas.csv": (delimited(",", "utf-8"), ANY_TEXT),
    "semicolons.csv": (delimited(";", "utf-8-sig"), ANY_TEXT),
    "quoted.csv": (delimited(",", "utf-8", csv.QUOTE_ALL), ANY_TEXT),
    "tabs.tsv": (delimited("\t", "utf-16"), st.text(AWKWARD + "\n", max_size=20)),
    "lines.jsonl": (json_lines, ANY_TEXT),
    "array.json": (json_array, ANY_TEXT),
    "rows.parquet": (parquet, ANY_TEXT),
    "book.xlsx": (workbook, ONE_LINE),
    "fasttext.txt": (fasttext, ONE_LINE),
}


@pytest.mark.parametrize("name", FORMS)
@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(data=st.data())
def test_rows_read_back_equal(name, data, tmp_path_factory, read):
    save, texts = FORMS[name]
    rows = data.draw(st.lists(st.tuples(texts, LABELS), min_size=1, max_size=8))
    path = tmp_path_factory.getbasetemp() / name
    save(path, rows)
    assert read(str(path)) == rows
