"""What annotation, survey and ticket tools and spreadsheets export."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textnn.data.formulas import guarded, unguarded
from textnn.data.rows import DoubtfulColumns, InMemory
from textnn.runtime.amounts import decimal_mark, plain_number

STORIES = [f"my card {n} was charged for item{n} twice" for n in range(60)]
TEAMS = ["billing", "cards", "loans"] * 20


def table(**columns):
    return InMemory("rows", {name.replace("_", " "): cells for name, cells in columns.items()})


@pytest.mark.parametrize(
    "others",
    [
        {"Company_response": ["We are sorry to hear of this, and will look into it as soon as we can."] * 60},
        {"Reply": [f"Thank you for writing to us about case {n}. We have looked into it closely." for n in range(60)]},
        {"Antwort": [f"Thank you for writing to us about case {n}. We will look into it soon." for n in range(60)]},
        {"Comment": [f"checked on site {n}" if n % 3 == 0 else "" for n in range(60)]},
    ],
)
def test_a_stock_reply_or_a_mostly_empty_column_is_not_taken_for_the_text(others, read):
    with pytest.raises(DoubtfulColumns, match=r"any of the columns Story, .*data\.text"):
        read(table(Story=STORIES, label=TEAMS, **others))


def test_a_mostly_empty_story_is_not_passed_over_for_a_stock_reply(read):
    stories = [story if n % 5 == 0 else "" for n, story in enumerate(STORIES)]
    with pytest.raises(DoubtfulColumns, match="Story, Outcome"):
        read(table(Story=stories, Outcome=["Closed with an explanation to the customer"] * 60, label=TEAMS))


@pytest.mark.parametrize("name", ["Story", "review_text", "Description"])
def test_titles_names_and_dates_raise_no_doubt(name, read):
    others = {"Title": [f"Charged twice {n}" for n in range(60)], "Name": [f"Ann{n} Lee{n}" for n in range(60)]}
    others["Created"] = [f"01/Mar/24 10:{n:02} AM" for n in range(60)]
    title = "" if name == "Story" else "Charged twice 0 "  # a title is joined to what is known as a body
    assert read(table(**{name: STORIES}, **others, label=TEAMS))[0] == (title + STORIES[0], "billing")


@pytest.mark.parametrize("others", [{"Status_Category": ["Done", "To Do"] * 30}, {"Labels": ["urgent", *[""] * 9] * 6}])
def test_a_name_alone_does_not_settle_a_doubtful_label(others, read):
    with pytest.raises(DoubtfulColumns, match=r"any of the columns Issue Type, .*data\.label"):
        read(table(text=STORIES, Issue_Type=TEAMS, **others))


def test_repeated_columns_are_one_label_cell_unless_both_are_full(write, read, refusal):
    rows = "".join(
        f"{story},{team},{'urgent' * (n == 1)}\n" for n, (story, team) in enumerate(zip(STORIES, TEAMS, strict=True))
    )
    path = write("a.csv", "Summary,Component/s,Component/s\n" + rows)
    assert read(path) == read(path, label="Component/s")
    assert [labels for _, labels in read(path)[:2]] == ["billing", "cards+urgent"]
    assert read(path, label=1)[1][1] == read(path, tidy=False)[1][1] == "cards"
    assert "columns 1, 2" in refusal(write("b.csv", "text,label,label\n" + "a b,x,x\nc d,y,x\n" * 3))


def test_choices_are_found_where_most_rows_have_several(read):
    rooms = ["hall", *[{"choices": ["hall", "loft"]}] * 9] * 6
    assert [row[1] for row in read(table(text=STORIES, room=rooms))[:2]] == ["hall", "hall+loft"]


def test_rasas_json_is_read_and_its_markdown_is_named(write, read, refusal):
    rows = [{"text": text, "intent": team, "entities": []} for text, team in zip(STORIES, TEAMS, strict=True)]
    assert read(write("a.json", json.dumps({"rasa_nlu_data": {"common_examples": rows}})))[1] == (STORIES[1], "cards")
    assert "Rasa" in refusal(write("a.md", "## intent:greet\n- hey\n"))


def test_only_accepted_rows_of_prodigy_are_read(write, read, capsys):
    answers = ["accept", "reject", "ignore"] * 20
    assert read(table(text=STORIES, label=TEAMS, answer=answers)) == list(zip(STORIES, TEAMS, strict=True))[::3]
    assert "left out 40 rows whose answer is not accept" in capsys.readouterr().err
    assert read(table(text=STORIES, accept=[["a"], ["a", "b"]] * 30, answer=answers))[1] == (STORIES[3], "a+b")
    for keys in ({"label": "answer"}, {"tidy": False}):
        assert len(read(table(text=STORIES, label=TEAMS, answer=answers), **keys)) == 60


@pytest.mark.parametrize("pattern", ["{:.1f}%", "${:,.2f}", "{:,.2f} EUR", "-£{:,.2f}", "{:_.2f} €", "{:,.1f}"])
@pytest.mark.parametrize("name", ["label", "cost"])
def test_formatted_numbers_are_asked_about_and_then_read(pattern, name, read, refusal):
    values = [round(n * 137.3, 1) for n in range(60)]
    cells = [pattern.format(value) for value in values]
    rows = table(text=STORIES, **{name: [c.replace(".", ",").replace("_", ".") if "€" in c else c for c in cells]})
    assert "data.label_type=number" in refusal(rows)
    assert [abs(float(label)) for _, label in read(rows, label_type="number")] == values


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_mark_that_may_group_thousands_is_asked_about(mark, other, read, refusal):
    rows = table(text=STORIES, label=[f"{500 + 41 * n:,}".replace(",", mark) for n in range(60)])
    for keys in ({}, {"label_type": "number"}):
        assert "thousands" in refusal(rows, **keys) and "data.decimal_mark" in refusal(rows, **keys)
    assert read(rows, label_type="number", decimal_mark=other)[-1][1] == "2919"
    assert read(rows, label_type="number", decimal_mark=mark)[-1][1] == "2.919"


def test_counts_are_asked_about_and_ids_and_classes_are_not(read, refusal):
    counts = [n**3 % 1009 for n in range(60)]
    for rows in (table(text=STORIES, likes=counts), table(text=STORIES, label=counts)):
        assert "data.label_type=number" in refusal(rows)
    assert read(table(Nr=list(range(60)), tweet_id=counts, text=STORIES)) == STORIES
    for classes in (range(60), range(1000, 7000, 100), ["10%", "20%"] * 30, [1.333, 2, 2.667] * 20):
        assert len(read(table(text=STORIES, label=list(classes)))) == 60


@pytest.mark.parametrize("gap", ["NaN", "n/a", "#DIV/0!"])
@pytest.mark.parametrize("name", ["label", "score"])
def test_a_gap_among_numbers_makes_neither_classes_nor_a_corpus(gap, name, refusal):
    assert "data.label_type=number" in refusal(table(text=STORIES, **{name: [gap, *(n / 8 for n in range(59))]}))


@pytest.mark.parametrize("pattern", ["a:{:.2f} b:{:.2f}", "{:.2f} {:.2f}", "a={:.3f};b={:.3f}"])
def test_probabilities_in_one_cell_are_no_classes(pattern, refusal):
    cells = [pattern.format(n / 60, 1 - n / 60) for n in range(60)]
    assert "soft label" in refusal(table(text=STORIES, label=cells))
    assert "data.label" in refusal(table(text=STORIES, votes=cells))


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from(["", " €"]))
def test_any_amount_reads_as_its_value(value, marks, unit):
    text = f"{value:,f}".translate(str.maketrans(",.", marks)) + unit
    assert Decimal(plain_number(text, decimal_mark([text]))) == value


@given(st.text("=+-@ 1a\t", max_size=5))
def test_a_guard_comes_off_again(text):
    assert unguarded(guarded(text)) == text


def test_a_guarded_text_is_read_without_its_apostrophe_from_a_table_only(write, read):
    assert read(write("a.csv", "text,label\n'@ann hi,a\n'tis so,b\n")) == [("@ann hi", "a"), ("'tis so", "b")]
    assert read(write("b.csv", "text,label\n'-' is a dash,a\n- so,b\n@bo,b\n"))[0] == ("'-' is a dash", "a")
    assert read("a.csv", tidy=False)[0] == read(write("a.jsonl", json.dumps({"text": "'@ann hi", "label": "a"})))[0]
