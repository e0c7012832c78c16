import csv
import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import textnn
from textnn.config.data import DataConfig
from textnn.pipeline import folds
from textnn.pipeline.recipes import Summary
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run
from textnn.tools.review import Review, read_rows

FLIPPED = {7: "tech", 50: "food", 90: "sport"}
FIELDS = ["row", "text", "label", "label_probability", "suggested", "probability"]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.fixture(scope="module")
def noisy(topics):
    """Each text has a word of its own, by which a model can learn a wrong label by heart."""
    return [{"text": f"{text} id{i}", "label": FLIPPED.get(i, label)} for i, (text, label) in enumerate(topics)]


@pytest.fixture(scope="module")
def run(fit, noisy):
    keys = {"train.epochs": 40, "train.optimizer.lr": 0.2, "data.split.valid": 0}
    model = fit("linear", keys, noisy)
    assert model.evaluate([(row["text"], row["label"]) for row in noisy])["accuracy"] == 1
    return model.path


def test_labels_that_the_run_learned_by_heart_are_found_and_the_file_trains(cli, run, noisy, topics):
    ended = cli("review", run, write("rows.jsonl", noisy), "--json", "--output", "fixed.csv")
    found = ended.records
    assert (list(found[0]), len(found)) == (FIELDS, len(noisy))
    assert {row["row"] - 1: row["suggested"] for row in found[:3]} == {i: topics[i][1] for i in FLIPPED}
    assert all(noisy[row["row"] - 1] == {"text": row["text"], "label": row["label"]} for row in found)
    assert found[2]["label_probability"] < 0.3 < found[2]["probability"]
    with Path("fixed.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["row"]) for row in rows] == [row["row"] for row in found]
    assert cli("inspect", "fixed.csv", "--json").json["labels"] == cli("inspect", "rows.jsonl", "--json").json["labels"]


def test_a_few_training_rows_are_judged_by_the_runs_other_rows(cli, run, noisy):
    ended = cli("review", run, write("some.jsonl", [*noisy[5:9], {"text": "soup goal", "label": "art"}]), "--json")
    assert "trained on 4 of these rows, so they are checked by cross-validation, in 1 fold" in ended.err
    assert "never saw come first: art" in ended.err
    assert [(row["row"], row["label_probability"] < 0.3) for row in ended.records[:2]] == [(5, True), (3, True)]


def test_a_run_that_keeps_few_fingerprints_is_not_trusted_with_the_other_rows(cli, run, noisy):
    whole = load_run(run, "cpu")
    rows = read_rows(whole, write("rows.jsonl", noisy), DataConfig())
    assert Review(replace(whole, trained_on=whole.trained_on[:5], most_fingerprints=5), rows).remembered.all()


def test_unlabelled_rows_come_by_doubt_and_repeats_last(cli, run, noisy):
    texts = ["soup bread cheese", "", "soup goal", noisy[0]["text"], "soup goal", "team coach goal"]
    Path("pool.txt").write_text("\n".join(texts) + "\n")
    ended = cli("review", run, "pool.txt", "--json")
    found = ended.records
    assert (found[0]["row"], {row["row"] for row in found[3:]}, "quick" in ended.err) == (3, {2, 4, 5}, False)
    assert {(row["label"], row["label_probability"]) for row in found} == {(None, None)}
    table = write("pool.jsonl", [{"text": text, "lang": "en" if i % 2 else "fr"} for i, text in enumerate(texts)])
    assert cli("review", run, table, "--json").records == found
    inbox = [{"text": text, "lang": "ef"[i % 2], "channel": "wm"[i // 3]} for i, text in enumerate(texts)]
    assert cli("review", run, write("inbox.jsonl", inbox), "--json").records == found
    cli("review", run, write("empty.txt", [])).refused("has no rows")
    assert cli("review", run, "pool.txt", "-n", 2).out.split("\n")[0].split() == [
        "row",
        "suggested",
        "P(suggested)",
        "text",
    ]


def test_the_rows_to_label_spread_over_the_pairs_of_labels(cli, fit):
    rows = [(word, word) for word in "abc" for _ in range(5)]
    path = fit("naive_bayes", {"data.split.valid": 0}, rows).path
    Path("pool.txt").write_text("a b\nb a\na b x\nb c\n")
    assert [row["text"] for row in cli("review", path, "pool.txt", "-n", 2, "--json").records][1] == "b c"


def test_disputed_labels_come_before_unlabelled_rows_and_confirmed_ones_after(cli, run):
    rows = [("soup bread", "food"), ("apple code", None), ("laptop bug \x1b[2J", "sport")]
    file = write("mixed.jsonl", [{"text": text, "label": label} for text, label in rows])
    assert [row["row"] for row in cli("review", run, file, "--json").records] == [3, 2, 1]
    assert "\x1b" not in cli("review", run, file).out
    cli("review", run, file, "--output", file).refused("is the input")
    cli("review", run, file, "data.split.folds=3").refused("no effect")


def test_numbers_and_sets_of_labels_are_reviewed(cli, fit):
    words = [("low", 1, []), ("mid", 5, ["a"]), ("high", 9, ["a", "b"])] * 20
    keys = {"train.epochs": 20, "train.optimizer.lr": 0.1}
    for column, more, wrong in ((1, {"data.label_type": "number"}, 9), (2, {}, ["b"])):
        rows = [{"text": f"{row[0]} w{i}", "label": wrong if i == 12 else row[column]} for i, row in enumerate(words)]
        path = fit("linear", keys | more, rows).path
        (found,) = cli("review", path, write("rows.jsonl", rows), "-n", 1, "--json").records
        assert (found["row"], found["label"]) == (13, wrong)
        assert found["suggested"] == (pytest.approx(1, abs=2) if more else [])


def test_a_row_is_shown_for_its_most_doubtful_head(cli, fit, topics):
    rows = [{"text": f"{t} {'!?'[i % 2]}", "topic": label, "mood": "lc"[i % 2]} for i, (t, label) in enumerate(topics)]
    path = fit("linear", {"data.label": ["topic", "mood"], "train.epochs": 10}, rows).path
    new = [
        {"text": "goal team league ?", "topic": "sport", "mood": "l"},
        {"text": "soup soup apple !", "topic": "food"},
    ]
    found = cli("review", path, write("new.jsonl", new), "--json", "--output", "out.jsonl").records
    assert [found[0][name] for name in ("row", "head", "label", "suggested")] == [1, "mood", "l", "c"]
    written = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [(row["topic"], row.get("mood")) for row in written] == [("sport", "l"), ("food", None)]


@pytest.mark.parametrize(
    ("keys", "labels"),
    [
        ({"data.label": "sign"}, [["+ve", "-"]]),
        ({"data.label": ["sign", "stars"]}, [["+ve", "-"], ["1", "5"]]),
        ({"data.label": "stars", "data.label_type": "number", "data.weight": "w"}, [["stars"]]),
    ],
)
def test_the_command_that_it_gives_trains_a_model_of_the_same_kind(cli, fit, topics, keys, labels):
    rows = [{"text": t, "sign": ["-", "+ve"][i % 2], "stars": 1 + i % 2 * 4, "w": 2} for i, (t, _) in enumerate(topics)]
    said = cli("review", fit("linear", keys, rows).path, write("rows.jsonl", rows), "--output", "a b.csv").err
    command = shlex.split(said.partition("then: textnn ")[2])
    assert cli(*command, "--out", "again").status == 0
    assert [sorted(head.labels) for head in load_run(Path("again")).heads] == labels
    assert ("weight: w" in Path("again/config.yaml").read_text()) == ("data.weight" in keys)


def test_retraining_changes_nothing_but_the_file(cli, topics):
    Path("rows.txt").write_text("".join(f"{label};{text}\n" for text, label in topics))
    layout = "data.format=csv", "data.separator=;", "data.header=false", "data.text=1", "data.label=0"
    keys = "model.type=linear", "predict.target_precision=0.6", "train.class_weights={food: 2}"
    assert cli("train", "rows.txt", *layout, *keys, "--out", "run").status == 0
    said = cli("review", "run", "rows.txt", *layout, "--output", "fixed.csv").err
    assert cli(*shlex.split(said.partition("then: textnn ")[2]), "--out", "again").status == 0
    before, after = (RunFolder(Path(name)).read_config().model_dump(exclude={"data"}) for name in ("run", "again"))
    assert after == before
    assert textnn.load("again").evaluate("fixed.csv")["trained_on"] > 100


def test_reviews_own_columns_are_not_offered_as_fields(cli, fit, topics):
    rows = [{"text": text, "label": label, "channel": ["web", "mail"][n % 2]} for n, (text, label) in enumerate(topics)]
    cli("review", fit("linear", {"data.label": "label"}, rows).path, write("rows.jsonl", rows), "--output", "fixed.csv")
    said = cli("inspect", "fixed.csv")
    assert "data.fields=[channel]" in said.out + said.err


def test_corrections_are_not_overwritten_and_an_honest_test_is_explained(cli, run):
    command = "review", run, write("new.jsonl", [{"text": "soup", "label": "tech"}]), "--output", "fixed.csv"
    assert "data.test" in cli(*command).err
    Path("fixed.csv").write_text("corrected")
    cli(*command).refused("fixed.csv exists", "--overwrite")
    assert Path("fixed.csv").read_text() == "corrected"
    assert cli(*command, "--overwrite").status == 0
    assert "soup" in Path("fixed.csv").read_text()


def retrained(cli, run, source, output, *keys):
    """The rows that the printed command trains on, and its keys."""
    ended = cli("review", run, source, *keys, "--output", output)
    command = shlex.split(ended.err.partition("then: textnn train ")[2])
    assert cli("train", *command, "--out", "again", "--overwrite").status == 0
    data = textnn.load("again").info["columns"]
    keys = [f"data.{role}={json.dumps(data[role])}" for role in ("text", "label")]
    return cli("inspect", output, *keys, "--dump").records, command[1:]


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.parquet"])
def test_the_file_has_the_users_own_columns_and_reads_back_as_it_was(cli, fit, topics, output):
    starts = ["@ann", "-so", "'@bo", "plain", "=1+1"]
    rows = [
        {"id": f"{n:03}", "subject": starts[n % 5], "body": f"{text} w{n}", "source": label, "row": n, "thread": n // 2}
        for n, (text, label) in enumerate(topics)
    ]
    keys = {"data.text": ["subject", "body"], "data.label": "source", "data.split.group": "thread", "train.epochs": 8}
    run = fit("linear", keys, rows).path
    rows[0]["source"] = "tech"
    found, printed = retrained(cli, run, write("rows.jsonl", rows), output)
    assert printed[:-1] == [f"data.train={output}", "--out"]
    assert "group: thread" in Path("again/config.yaml").read_text()
    assert sorted((row["text"], row["label"]) for row in found) == sorted(
        (f"{row['subject']} {row['body']}", row["source"]) for row in rows
    )
    assert sorted(map(str, retrained(cli, run, output, "again.jsonl")[0])) == sorted(map(str, found))
    first, *others = map(json.loads, Path("again.jsonl").read_text().splitlines())
    added = [f"review_{name}" for name in ("suggested", "disputed", "probability", "label_probability", "row")]
    assert list(first) == [*rows[0], *added]
    assert [first[name] for name in ("id", "source", *added[:2])] == ["000", "tech", "food", True]
    assert not others[-1]["review_disputed"]


@pytest.mark.parametrize(
    ("name", "header", "pattern"),
    [
        ("a.txt", "", "__label__{1} {0}"),
        ("a.tsv", "", "{1}\t{0}"),
        ("a.csv", "Summary,Labels,Labels\n", "{0},{1},"),
        ("a.jsonl", "", '{{"doc": {{"text": "{0}"}}, "meta": {{"label": "{1}"}}}}'),
    ],
)
@pytest.mark.parametrize("output", ["out.csv", "out.jsonl"])
def test_any_layout_reads_back(cli, run, topics, name, header, pattern, output):
    rows = [(f"@{text} new", label) for text, label in topics]
    Path(name).write_text(header + "".join(pattern.format(*row) + "\n" for row in rows))
    assert sorted((row["text"], row["label"]) for row in retrained(cli, run, name, output)[0]) == sorted(rows)


def test_rows_without_labels_get_an_empty_column_of_the_runs_name(cli, fit, topics):
    run = fit("linear", rows=[{"message": text, "team": label} for text, label in topics]).path
    cli("review", run, "-", "--output", "out.csv", stdin=b"soup goal\n")
    with Path("out.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert list(row.items())[:2] == [("message", "soup goal"), ("team", "")]


def test_the_file_of_a_run_with_a_label_map_is_whole_and_in_the_users_labels(cli, fit, topics):
    stars = {"food": "1", "sport": "2", "tech": "5"}
    rows = [{"text": text, "label": stars[label]} for text, label in topics] + [{"text": "no idea", "label": "3"}]
    label_map = {"1": "0", "2": "1", "3": None, "5": "2"}
    run = fit("linear", {"data.label_map": label_map}, rows).path
    cli("review", run, write("rows.jsonl", rows), "--output", "out.jsonl")
    *judged, dropped = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert (len(judged), dropped["label"], dropped["suggested"]) == (len(topics), "3", None)
    assert {
        (row["label"], label_map.get(row["suggested"], row["suggested"])) for row in judged if not row["disputed"]
    } == {
        ("1", "0"),
        ("2", "1"),
        ("5", "2"),
    }


@pytest.mark.parametrize("keys", [{"data.pair": ["a", "b"]}, {"data.text": ["a", "b"], "data.fields": ["size"]}])
def test_the_training_rows_of_a_pair_or_of_joined_texts_with_fields_are_judged(cli, fit, topics, keys):
    rows = [
        {"a": text, "b": text if n % 2 else topics[n - 1][0], "size": n % 2, "label": str(n % 2)}
        for n, (text, _) in enumerate(topics)
    ]
    rows[7]["label"] = "0"
    found = cli("review", fit("linear", keys, rows).path, write("rows.jsonl", rows), "--json").records
    assert (found[0]["row"], found[0]["suggested"]) == (8, "1")


def test_the_svm_judges_also_where_training_skips_it(fit, monkeypatch):
    run = fit("linear")._run
    monkeypatch.setattr(folds, "measured", lambda _: Summary(rows=20_000, words_per_row=12))
    monkeypatch.setattr(folds, "logit_count", lambda _: 50)
    assert folds._judge_config(run, None).model.type == "linear"
