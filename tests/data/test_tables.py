"""Headers, columns and malformed rows."""

import csv
from itertools import cycle
from pathlib import Path

import pytest

from textnn.config.data import DataConfig, SplitConfig
from textnn.data.reader import Reader, column_names
from textnn.data.rows import Columns

ROWS = [("we will come back", "pos"), ("slow and rude", "neg"), ("a lovely meal", "pos"), ("no good", "neg")]


def body(pattern="{text},{label}"):
    return "".join(pattern.format(n=n, text=text, label=label) + "\n" for n, (text, label) in enumerate(ROWS))


SAME_ROWS = {
    "no header": body(),
    "a title over no header": "Reviews\n\n" + body(),
    "a title that is a usual name": "Reviews\nAvis,Verdict\n" + body(),
    "a title as wide as the table": "Report,March\n\nAvis,Verdict\n" + body(),
    "export details": "Exported,today\nBy,me\nRows,4\ntext,label\n" + body(),
    "Excel's separator line": "sep=;\n" + body("{text};{label}"),
    "bars": "text|label\n" + body("{text}|{label}"),
    "spaces after separators": "label, text\n" + body('{label}, "{text}"'),
    "old Mac line ends": ("text,label\n" + body()).replace("\n", "\r"),
    "separators after the rows only": "text,label\n" + body("{text},{label},"),
    "an unused last cell left out": "text,label,notes\n" + body(),
    "ids, dates and links": "Nr,Tag,Link,Avis,Verdict\n"
    + body("{n},2024-03-01,https://example.org/reviews/by-number/{n},{text},{label}"),
    "names that end in usual ones": "shop,reviewText,user_sentiment\n" + body("shop {n},{text},{label}"),
    "a constant column": "Avis,Verdict,Langue\n" + body("{text},{label},en"),
    "a nearly empty column": "Avis,Verdict,Note\n" + body("{text},{label},").replace(",\n", ",see me\n", 1),
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_a_table_as_people_save_it(form, write, read):
    assert read(write("a.csv", SAME_ROWS[form])) == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "очень хороший фильм"),
        ("shift_jis", "とても良い映画でした。友達にもおすすめしたいと思います"),
        ("utf-16", "the café"),
        ("utf-8", "😀"),
        ("utf-8", "字"),
    ],
)
def test_encodings(encoding, text, write, read):
    assert read(write("a.csv", f"text;label\r\n{text};a\r\n".encode(encoding))) == [(text, "a")]


def test_an_accent_late_in_a_file_is_seen(write, read):
    content = "text,label\n" + "a plain row of some length,a\n" * 9000 + "the café was lovely,b\n"
    assert read(write("a.csv", content.encode("cp1252")))[-1] == ("the café was lovely", "b")


def test_a_wrong_encoding_is_named_with_its_line(write, refusal):
    message = refusal(write("a.csv", b"text,label\na,b\nc\xe9,d\n"), encoding="utf-8")
    assert "line 3" in message and "data.encoding" in message


def test_utf16_without_its_mark_is_asked_about(write, read, refusal):
    assert "data.encoding" in refusal(write("a.csv", ("text,label\n" + body()).encode("utf-16-le")))
    assert read("a.csv", encoding="utf-16-le") == ROWS


@pytest.mark.parametrize("text", ["le café était très bon", "очень хороший фильм", "とても良い映画でした", "so “good”"])
def test_one_cut_character_leaves_a_file_utf8(text, write, read, refusal):
    row = f"{text},a\n".encode()
    table = write("a.csv", b"text,label\n" + row * 9 + "caf€".encode()[:-1] + b",a\n" + row * 9)
    assert "line 11: this is not utf-8" in refusal(table)
    assert read(table, on_error="skip") == [(text, "a")] * 18


def test_a_label_that_is_a_usual_name_makes_no_header(write, read):
    assert len(read(write("a.tsv", "question\thow do I pay for it\nreview\tit was very good indeed\n"))) == 2


def test_a_first_label_that_recurs_only_far_below_makes_no_header(write, read):
    labels = ["rare", *["common"] * 500, "rare"]
    assert len(read(write("a.tsv", "".join(f"{x}\tthe text of row {n}\n" for n, x in enumerate(labels))))) == 502


def test_a_guessed_header_is_announced_and_can_be_overruled(write, read):
    table = write("a.csv", "Avis du client,Verdict\n" + body())
    assert "data.header=false" in Reader([table], DataConfig(), "classify").notes[0]
    assert read(table, header=False) == [("Avis du client", "Verdict"), *ROWS]
    assert read(write("b.csv", body()), header=True) == ROWS[1:]


RATINGS = "".join(f"{n},the meal of day {n},{n % 3 + 1}\n" for n in range(20))
PRICES = "".join(f"{n},the meal of day {n},{n / 7}\n" for n in range(20))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Nr,Avis,Note\n,(free text),(1-3)\n" + RATINGS, "line 2 looks like a second header, or units: (free text)"),
        ("Nr,Avis,Prix\n,,EUR\n" + PRICES, "line 2 looks like a second header, or units: EUR"),
        ("Q1,Q2\nWhat did you think?,And overall?\n" + body() * 5, "line 2 looks like a second header"),
        ("text,label\n----,-----\n" + body() * 5, "line 2 looks like a second header"),
        ("Nr,Avis,Prix\n" + PRICES + ",Average:,1.36\n", "looks like a total: Average:, 1.36"),
        ("Nr,Avis,Note\n" + RATINGS + ",Yhteensä,39\n", "looks like a total: Yhteensä, 39"),
        ("text,label\n" + body() * 5 + "Total,20\n", "looks like a total: Total, 20"),
        ("Nr,Avis,Prix\n" + PRICES, None),
        ("Nr,Avis,Note\n,no idea,n/a\n" + RATINGS, None),
        ("text,label\nso so,mixed\n" + body() * 5, None),
        ("text,label\nso so,Not sure\nwho knows,Not sure\n" + body() * 5, None),
        ("Nr,Avis,Note\n" + RATINGS + "20,average,2\n", None),
        ("text,label\n" + body() * 5 + "so so,mixed\n", None),
        ('text,label\nso so,"pos,neg"\n' + body() * 5, None),
        ("Nr,text,label\n" + body("{n},{text},{label}") * 5 + "5,so so,average\n6,not bad,average\n", None),
    ],
)
def test_a_row_of_units_or_totals_is_left_out_and_named(content, warning, write, read):
    label, lines = content.split("\n")[0].split(",")[-1], content.count("\n") - 1
    reader = Reader([write("a.csv", content)], DataConfig(label=label), "classify")
    assert sum(map(len, reader)) == lines - bool(warning)
    assert [warning in given for given in reader.warnings] == ([True] if warning else [])
    assert len(read("a.csv", label=label, tidy=False)) == len(read("a.csv", "predict", text=0)) == lines


def test_odd_rows_do_not_hide_the_label(write, read):
    content = "Avis,Prix\nText,Price\n,EUR\n" + "".join(f"the meal of day {n},{n / 8}\n" for n in range(60))
    rows = read(write("a.csv", content + "Total,221.25\nMean,3.6875\n"))
    assert rows == [(f"the meal of day {n}", str(n / 8)) for n in range(60)]


def test_a_label_that_the_model_knows_is_no_second_header(write):
    table = write("a.csv", "text,label\nso so,Not sure\n" + body() * 5)
    reader = Reader([table], DataConfig(), "score", Columns(("text",), ("label",)), known=[["pos", "neg", "Not sure"]])
    assert sum(map(len, reader)) == 21


def test_a_sorted_file_hides_no_candidate_for_the_label(write, refusal):
    rows = "".join(f"this is text {n},{'ab'[n > 6000]},{'xy'[n % 2]}\n" for n in range(8000))
    assert "first, second" in refusal(write("a.csv", "text,first,second\n" + rows))


def test_columns_by_position_and_by_name_in_any_case(write, read, refusal):
    table = write("a.csv", "Subject,Body,Team\nhello,there,x\n")
    assert read(table, text=[1, "subject"], label=2) == [("there hello", "x")]
    assert "Did you mean Team?" in refusal(table, label="Teams")
    assert "no column 3" in refusal(table, label=3)
    assert "both name Body" in refusal(table, text="body", label=1)
    assert "position: 0, 1" in refusal(write("b.csv", "text,text,label\na,b,c\n"), text="text")


def test_a_table_without_labels_is_a_corpus(write, read, refusal):
    table = write("a.csv", 'id,text\n1,"one\r\n\r\ntwo"\n2,three\n')
    assert read(table) == ["one", "two", "three"]
    assert "data.label" in refusal(table, "classify")


def test_empty_texts_and_labels_are_kept_and_labels_are_tidied(write, read):
    table = write("a.csv", "text,label\n,a\nb,\n,\nc, A \nd,e\u0301\n")
    assert read(table) == [("", "a"), ("b", ""), ("c", "A"), ("d", "é")]


def test_a_label_cell_is_split_only_when_its_parts_occur_alone(write, read):
    several = write("a.tsv", "text\tlabel\n" + "one\tjoy\n" * 6000 + "two\tfear\nthree\tjoy, fear,joy\n")
    assert read(several)[-1] == ("three", "joy+fear")
    assert read(several, label_separator="")[-1] == ("three", "joy, fear,joy")
    whole = write("b.tsv", "text\tlabel\none\tFood, Drink\ntwo\tFood\n")
    assert read(whole)[0] == ("one", "Food, Drink")
    assert read(whole, label_separator=",")[0] == ("one", "Food+Drink")


def test_a_new_file_inherits_names_and_label_splitting(write, read, refusal):
    trained = Columns(("question",), ("team",), None, "/")
    table = write("a.csv", " Question ;answer;TEAM;urgency\nwhy;because;a/b;low\n")
    assert read(table, "classify", trained, "test") == [("why", "a+b")]
    assert read(table, "classify", trained, text="answer") == [("because", "a+b")]
    assert read(write("b.csv", body()), "classify", trained, "test") == ROWS
    assert "needs 2" in refusal("b.csv", "classify", Columns(("text",), ("team", "urgency"), None, None), "test")


def test_tags_groups_and_splits_are_read_only_where_they_apply(write):
    config = DataConfig(tags="pos", split=SplitConfig(group="thread", column="part"))
    table = write("a.csv", "thread,part,text,pos,kind\n7,dev,a cat,DT NN,x\n7,train,dogs,NNS,x\n")
    reader = Reader([table], config, "classify")
    (rows,) = reader
    assert reader.columns == Columns(("text",), ("kind",), "pos", None)
    assert [rows.roles[role][0].as_py() for role in ("tags", "group", "split")] == ["DT NN", "7", "dev"]
    (rows,) = Reader([write("b.csv", "text,pos,kind\nrun,VB,x\n")], config, "classify", reader.columns, "test")
    assert {role: column.to_pylist() for role, column in rows.roles.items()} == {"tags": ["VB"]}


FAULTY = 'text,label\none,a\n"open,b\ntwo,b\nthree, four,a\nshort\nfive,a\n'


def test_skipped_rows_are_counted_and_named(write, capsys):
    reader = Reader([write("a.csv", FAULTY)], DataConfig(on_error="skip"), "classify")
    for _ in range(2):
        (rows,) = reader
        assert (rows.text.to_pylist(), rows.line.tolist()) == (["one", "two", "five"], [2, 4, 7])
        assert reader.skipped == 3
        assert "3 malformed rows: a.csv, line 3; a.csv, line 5; a.csv, line 6" in capsys.readouterr().err


def test_predict_keeps_a_place_for_each_skipped_row(write):
    (rows,) = Reader([write("a.csv", FAULTY)], DataConfig(on_error="skip"), "predict")
    assert rows.text.to_pylist() == ["one", "", "two", "", "", "five"]


def test_a_piece_of_text_before_an_empty_label_is_no_label(write, refusal):
    assert "line 6" in refusal(write("a.csv", "text,label\n" + body() + "room 4, floor 2,\n"))


def test_repeated_headers_and_stray_cells_are_reported(write, read, capsys):
    assert read(write("a.csv", "text,label,\na,x,\ntext,label,\nb,y,note\nc,x,\n")) == list(
        zip("abc", "xyx", strict=True)
    )
    warnings = capsys.readouterr().err
    assert "header: a.csv, line 3" in warnings and "not read, in 1 row: a.csv, line 4" in warnings


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("text\nhello, world\nbye, now\n", ["hello, world", "bye, now"]),
        ('review\none\n""\n\ntwo\n', ["one", "", "", "two"]),
        ("Nr,Avis\n1,good film\n2,\n3,bad film\n", ["good film", "", "bad film"]),
        ("text,label\n", []),
    ],
)
def test_predict_needs_no_label(content, texts, write, read):
    assert read(write("a.csv", content), "predict") == texts


def test_a_long_text_is_read_and_the_callers_csv_limit_stays(write, read):
    limit, text = csv.field_size_limit(), "a few words, " * 16_000
    assert read(write("a.csv", f'text,label\n"{text}",a\n')) == [(text, "a")]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("keys", [{"encoding": "nonsense"}, {"encoding": "hex"}, {"separator": '"'}])
def test_the_config_refuses_what_no_file_could_use(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        DataConfig(**keys)


PARENT = Columns(("subject",), ("priority",), None, "/", "votes")


def test_a_training_file_is_read_as_its_parents_was(write):
    table = write("a.csv", "subject,text,label,priority,votes\nhelp,a long story,bug,HIGH/new,3\nhi,so,idea,low,1\n")
    reader = Reader([table], DataConfig(), "detect", PARENT, known=[["high", "low"]])
    (rows,) = reader
    assert reader.columns == PARENT
    assert (rows.labels[0].to_pylist(), rows.weight.tolist()) == ([["high", "new"], ["low"]], [3, 1])
    assert Reader([table], DataConfig(), "classify", PARENT, "test").columns.weight is None
    assert Reader([table], DataConfig(label="label", weight=""), "classify", PARENT).columns == Columns(
        ("subject",), ("label",)
    )


def test_a_training_file_without_its_parents_columns_is_a_new_file(write):
    table = write("a.csv", "review,kind\n" + body("{text},{label}/x"))
    reader = Reader([table, table], DataConfig(), "detect", PARENT, known=[["high", "low"]])
    assert (reader.columns, reader.warnings) == (Columns(("review",), ("kind",)), [])


def test_a_table_lists_its_columns_as_the_keys_take_them(write):
    assert column_names([write("a.csv", "text,label,label,\na,b,c,d\n")], DataConfig()) == ["text", 1, 2, 3]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_the_separator_is_found_though_the_texts_hold_other_quotes(write, cli, separator):
    texts = ["a, b", "Fix `np.pad`, again", "plain", 'say "hi"', "don't"]
    with Path(write("rows.csv", "")).open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("label", "text"), *zip(cycle("ab"), texts)])
    assert [row["text"] for row in cli("inspect", "rows.csv", "--dump").records] == texts


@pytest.mark.parametrize("place", range(3))
def test_a_quoted_cell_with_a_tab_on_each_line_stays_whole_where_other_cells_need_quotes(write, read, place):
    rows = [("two\nlines", "prose"), ("plain", "prose")]
    rows.insert(place, ("def f():\n\treturn 1", "code"))
    with Path(write("rows.tsv", "")).open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("label", "text"), *((label, text) for text, label in rows)])
    assert read("rows.tsv") == rows


def test_stray_quotes_join_no_rows_of_a_tsv(write, read):
    rows = [('"it starts', "a"), ("goes on", "b"), ('and ends"', "a"), ('"quoted"', "b")]
    assert read(write("rows.tsv", "label\ttext\n" + "".join(f"{label}\t{text}\n" for text, label in rows))) == rows
