"""Whatever a file holds, the result is rows or a `TextnnError`. Whatever texts are written well are read back."""

import csv
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textnn.config.data import DataConfig
from textnn.data.reader import Reader
from textnn.data.rows import InMemory
from textnn.runtime.errors import TextnnError

INPUTS = Path(__file__).parent / "inputs"
PIECES = [
    *(
        "text",
        "label",
        "train",
        "data",
        "columns",
        "__label__",
        "a",
        "b c",
        "0",
        "1",
        "1.0",
        "1e999",
        "null",
        "true",
        "é",
    ),
    *(
        '"text":',
        '"label":',
        '"a"',
        "sep=",
        "\\u",
        "\\ud83d",
        "\ufeff",
        "\r\n",
        "\0",
        "np.x(",
        *'\n\n\n,,;|\t""\'\\[]{}(): .',
    ),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
KEYS = st.fixed_dictionaries(
    {"on_error": st.sampled_from(["stop", "skip"])},
    optional={
        "encoding": st.sampled_from(["utf-8", "utf-16", "shift_jis"]),
        "header": st.booleans(),
        "label": st.sampled_from([0, 1, "label"]),
        "label_type": st.sampled_from(["single", "number"]),
        "weight": st.just(2),
    },
)
PURPOSES = st.sampled_from(["detect", "classify", "predict", "language"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.floats() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(PIECES[:8]), inner, max_size=3),
    max_leaves=8,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@st.composite
def damaged(draw, name):
    content = (INPUTS / name).read_bytes()[:2000]
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        patch = draw(st.binary(max_size=3) | st.sampled_from(PIECES).map(str.encode))
        content = content[:start] + patch + content[start + draw(st.sampled_from([0, 1, 9, 2000])) :]
    return content


def check(source, keys, purpose):
    with suppress(TextnnError):
        for rows in Reader([source], DataConfig(**keys), purpose, keep="all" if purpose == "predict" else ()):
            for column in (rows.text, *rows.labels, *rows.probabilities.values()):
                column.validate(full=True)
                assert len(column) == len(rows.line)


@pytest.mark.parametrize(
    "name",
    [
        "quoted_newline.csv",
        "stray_quotes.tsv",
        "fasttext.txt",
        "rows.json",
        "shapes/zero_one_vectors.jsonl",
        "shapes/printed_lists.csv",
    ],
)
@seeded
@given(data=st.data(), keys=KEYS, purpose=PURPOSES)
def test_any_bytes(name, data, keys, purpose, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / Path(name).name
    path.write_bytes(data.draw(st.binary(max_size=60) | TEXTS.map(str.encode) | damaged(name)))
    check(str(path), keys, purpose)


@seeded
@given(VALUES | st.lists(st.tuples(TEXTS, VALUES), max_size=4), KEYS, PURPOSES)
def test_any_values(rows, keys, purpose):
    check(InMemory("rows", rows), keys, purpose)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json"])
@seeded
@given(texts=st.lists(TEXTS.map(lambda text: f"<{text.replace(chr(0), '')}>"), min_size=1, max_size=6))
def test_any_texts_that_are_written_well_are_read_as_they_were(suffix, texts, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / f"written.{suffix}"
    unwritten = "\ufeff\t" if suffix == "tsv" else "\ufeff"  # lines that each have a tab are rows, quoted or not
    texts = [text.translate(dict.fromkeys(map(ord, unwritten))) for text in texts]
    records = [{"text": text, "label": "ab"[number % 2]} for number, text in enumerate(texts)]
    with path.open("w", encoding="utf-8", newline="") as file:
        if suffix.endswith("sv"):
            table = csv.DictWriter(file, ["text", "label"], delimiter="," if suffix == "csv" else "\t")
            table.writeheader()
            table.writerows(records)
        else:
            file.write(json.dumps(records) if suffix == "json" else "".join(f"{json.dumps(own)}\n" for own in records))
    read = [text for rows in Reader([str(path)], DataConfig(), "predict") for text in rows.text.to_pylist()]
    assert read == [record["text"] for record in records]
