import pytest

from textnn.config.data import DataConfig
from textnn.corpus.audit import Audit, corpus_warnings
from textnn.corpus.examples import as_table
from textnn.data.reader import Reader
from textnn.data.rows import InMemory

CLEAN = [("one", "a"), ("two", "a"), ("three", "b"), ("four", "b")]


def warnings(**splits):
    audit = Audit(["label"] * isinstance(splits["train"][0], tuple), None, DataConfig())
    for split, rows in splits.items():
        for batch in Reader([InMemory(split, rows)], DataConfig(), "detect"):
            audit.add(as_table(batch), split)
    return audit.warnings()


def test_clean_data_and_agreeing_duplicates_get_no_warning():
    assert warnings(train=[*CLEAN, ("five", ["a", "b"]), ("five", ["b", "a"])], test=[("six", "a")]) == []


def test_empty_texts_and_missing_labels_are_counted_and_are_no_conflict():
    assert warnings(train=[*CLEAN, ("", "a"), (" ", "b"), ("one", None)]) == [
        "2 rows have an empty text",
        "1 row has no label, and will be left out",
    ]


def test_conflicting_labels_are_located():
    assert warnings(train=[*CLEAN, ("two", "b")]) == ["conflicting labels for 1 text, such as at train, lines 2 and 5"]


def test_case_variants_and_single_examples_are_named():
    variants, single = warnings(train=[*CLEAN, ("five", "A"), ("six", " b ")])
    assert variants.endswith(": A / a")
    assert "only one example" in single and single.endswith(": A")


def test_overlap_is_counted_for_labelled_rows_only():
    valid, test = warnings(train=CLEAN, valid=CLEAN[:1], test=[*CLEAN[:2], ("new", "a")])
    assert "1 of the 1 validation row" in valid and "2 of the 3 test rows" in test
    assert warnings(train=["Amen.", "Amen."], test=["Amen."]) == []


@pytest.mark.parametrize(
    ("labels", "fix"),
    [
        (["a", "b", "a b"], "\"' '\""),
        (["a,b", "b,c", "c,a"], "','"),
        (["a,", "b,"], "','"),
        (["food#price", "food#taste", "wine#price"], None),
        (["good", "very good", "bad", "very bad"], None),
        (["C#", "C", "C++"], None),
        (["a", "a#b", "c#d", "e#f"], "'#'"),
        (["a b", "a c", "b c d", "c d", "d"], "\"' '\""),
        (["card", "card fee", "card loss", "bank fee"], None),
    ],
)
def test_labels_that_look_joined(labels, fix):
    found = warnings(train=[(f"text {n}", label) for n, label in enumerate(labels * 2)])
    assert [warning.partition("data.label_separator=")[2] for warning in found] == ([fix] if fix else [])


@pytest.mark.parametrize(
    ("pattern", "labelled"),
    [("{n} {text}", True), ("{text}\t{n}", True), ("{text}@c{n}", True), ("C{n}:x {text}", True), ("{text} .", False)],
)
def test_a_corpus_that_looks_labelled(pattern, labelled):
    lines = [pattern.format(n=n % 3, text=f"w{n} is, or so, w{n}") for n in range(40)]
    assert ["looks labelled" in warning for warning in corpus_warnings(lines)] == [True] * labelled


def test_gaps_among_numbers_are_named():
    (warning,) = warnings(train=[(f"text {n}", label) for n, label in enumerate(["0", "1", "NaN", "#N/A"] * 2)])
    assert "labels too: NaN, #N/A" in warning


def test_html_entities_are_named():
    (warning,) = warnings(train=[*CLEAN, ("th&#233; &amp; milk", "a"), ("R&D; Q&A", "b"), ("&lt;3", "b")])
    assert "HTML entities, such as &#233;, &lt;, are in 2 texts" in warning
    assert "&eacute;" in corpus_warnings(["caf&eacute; au lait", "tea"])[0]
