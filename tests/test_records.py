"""Rows that are more than one text: pairs, fields and nested labels, in every command."""

import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import textnn
from textnn import TextnnError

PAIR = {"data.pair": ["left", "right"]}
FIELDS = {"data.text": "text", "data.label": "label", "data.fields": ["price", "channel"]}
TREE = {"food": {"bakery": "bread cake", "dairy": "milk cheese"}, "tools": {"hand": "saw file", "power": "drill mill"}}


def pairs(count, seed):
    """Two texts match if they share their code, and no code comes twice."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        code, other = (f"{draw.choice('xyz')}k-{draw.randrange(10**5, 10**6)}" for _ in range(2))
        words = [" ".join(draw.choices(["red", "big", "lamp", "desk", "new", "steel"], k=3)) for _ in range(2)]
        right = f"{words[1]} {(other, code)[number % 2].replace('-', '')}"
        rows.append({"left": f"{code} {words[0]}", "right": right, "label": ("other", "same")[number % 2]})
    return pd.DataFrame(rows)


def orders(count, seed):
    """An order is urgent if it is dear or came by phone. Its text says nothing."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        price, channel = draw.choice([draw.uniform(1, 40), draw.uniform(60, 99)]), draw.choice(["web", "mail", "phone"])
        label = "urgent" if price > 50 or channel == "phone" else "calm"
        text = " ".join(draw.choices(["please", "send", "my", "order", "soon", "thanks", "box", "the"], k=7))
        rows.append({"text": text, "price": round(price, 2), "channel": channel, "label": label})
    return pd.DataFrame(rows)


def products(count, seed):
    draw, rows = random.Random(seed), []
    for number in range(count):
        family = draw.choice(list(TREE))
        kind = draw.choice(list(TREE[family]))
        text = f"a fine {draw.choice(TREE[family][kind].split())} of lot{number}"
        rows.append({"text": text, "family": family, "kind": kind})
    return pd.DataFrame(rows)


def trained(tmp_path_factory, table, keys, **options):
    folder = tmp_path_factory.mktemp("records")
    table.to_csv(folder / "rows.csv", index=False)
    model = textnn.train(folder / "rows.csv", folder / "run", overrides=keys, **options)
    model.path, model.data = folder / "run", folder / "rows.csv"
    return model


@pytest.fixture(scope="module")
def matcher(tmp_path_factory):
    return trained(tmp_path_factory, pairs(300, 0), PAIR)


@pytest.fixture(scope="module")
def router(tmp_path_factory):
    return trained(tmp_path_factory, orders(400, 0), FIELDS)


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    return trained(tmp_path_factory, products(200, 0), {"data.label": ["family", "kind"]})


@pytest.fixture(params=["pair", "fields"])
def case(request):
    """A model, and new rows for it."""
    if request.param == "pair":
        return request.getfixturevalue("matcher"), pairs(60, 1)
    return request.getfixturevalue("router"), orders(60, 1)


def test_what_joined_texts_cannot_show_is_learned(case):
    model, rows = case
    assert model.evaluate(rows)["accuracy"] > 0.95


def test_every_form_of_records_gets_the_same_answers(case, cli):
    model, rows = case
    expected = model.probabilities(rows)
    for form in (rows.to_dict("records"), rows.to_dict("list"), rows[rows.columns[::-1]].rename(columns=str.upper)):
        np.testing.assert_array_equal(model.probabilities(form), expected)
    rows.to_csv("new.csv", index=False)
    rows.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        found = cli("predict", model.path, "--input", name, "--json").records
        assert [row["probability"] for row in found] == pytest.approx(expected.max(axis=1), abs=1e-5)
    assert model.embed(rows).shape[0] == len(rows)


def test_plain_texts_and_missing_columns_are_refused_by_name(case, cli):
    model, rows = case
    needed = rows.columns[1]
    with pytest.raises(TextnnError, match="needs records"):
        model.predict(["a text"])
    with pytest.raises(TextnnError, match=f"row 1: there is no column {needed}"):
        model.predict(rows.drop(columns=needed))
    rows.drop(columns=needed).to_csv("new.csv", index=False)
    cli("predict", model.path, "--input", "new.csv").refused(needed)
    cli("export", model.path, "--format", "onnx", "--out", "onnx").refused("ONNX")


def test_they_filter_review_and_report(case, cli):
    model, rows = case
    label = rows.label[0]
    rows.to_csv("new.csv", index=False)
    cli("filter", model.path, "--input", "new.csv", "--label", label, "--min", 0.5, "--output", "kept.csv")
    assert pd.read_csv("kept.csv").equals(rows[[p.label == label for p in model.predict(rows)]].reset_index(drop=True))
    rows.loc[0, "label"] = next(own for own in model.labels if own != label)
    assert model.review(rows, 1)[0]["suggested"] == label
    rows.to_csv("new.csv", index=False)
    assert cli("report", model.path, "--data", "new.csv", "--out", "report.html").status == 0
    assert rows.iloc[0, 0] in Path("report.html").read_text("utf-8")


def test_they_teach_adapt_and_meet_a_budget(case, tmp_path):
    model, rows = case
    keys = PAIR if "left" in rows else FIELDS
    student = textnn.train(rows[:20], tmp_path / "a", teacher=model.path, overrides={"data.unlabelled": model.data})
    adapted = textnn.train(rows[:20], tmp_path / "b", overrides={"train.init_from": model.path})
    small = textnn.train(model.data, tmp_path / "c", overrides=keys, max_mb=0.1)
    for own in (student, adapted, small):
        assert own.evaluate(rows[20:])["accuracy"] > 0.9
    assert small.info["mb"] <= 0.1


def test_they_predict_without_torch(case):
    model, rows = case
    code = "import json, sys, textnn; m = textnn.load(sys.argv[1]); p = m.predict(json.loads(sys.argv[2]))"
    code += "; print(p[0].label, 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, model.path, rows[:1].to_json(orient="records")]
    assert subprocess.check_output(command, text=True).split() == [rows.label[0], "False"]


def test_a_server_and_a_wheel_take_them(case, cli):
    testclient = pytest.importorskip("fastapi.testclient")
    from textnn.server.app import create_app
    from textnn.server.settings import Settings

    model, rows = case
    records = rows[:5].to_dict("records")
    with testclient.TestClient(create_app(Settings(model.path), "127.0.0.1"), "http://localhost") as client:
        answers = client.post("/predict", json={"rows": records}).json()
        assert "rows" in client.post("/predict", json={"texts": ["a text"]}).text
    assert [answer["label"] for answer in answers["results"]] == list(rows.label[:5])
    cli("export", model.path, "--format", "wheel", "--out", "mine")
    zipfile.ZipFile(next(Path("mine").glob("*.whl"))).extractall("site")
    code = "import sys; sys.modules['textnn'] = None; import mine"
    code += f"; print(*(p.label for p in mine.load().predict({records})))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd="site").split() == list(rows.label[:5])


def test_the_estimator_takes_a_table():
    sklearn = pytest.importorskip("textnn.sklearn")
    rows, new = orders(300, 0), orders(60, 1)
    estimator = sklearn.TextClassifier(overrides={"data.text": "text", "data.fields": ["price", "channel"]})
    assert estimator.fit(rows.drop(columns="label"), rows.label).score(new.drop(columns="label"), new.label) > 0.9


def test_a_pair_is_a_copy_of_itself_in_either_order(matcher):
    swapped = pairs(300, 0).rename(columns={"left": "right", "right": "left"})
    assert matcher.evaluate(swapped)["trained_on"] == 300


def test_a_pair_predicts_a_number(tmp_path):
    rows = pairs(300, 0).assign(label=lambda table: (table.label == "same") * 4.5)
    model = textnn.train(rows, tmp_path, overrides=PAIR | {"data.label_type": "number"})
    assert [p.value for p in model.predict(pairs(4, 1))] == pytest.approx([0, 4.5, 0, 4.5], abs=1)


def test_what_looks_like_a_pair_gets_a_question(cli):
    pairs(60, 0).rename(columns={"left": "sentence1", "right": "sentence2"}).to_csv("rows.csv", index=False)
    cli("train", "rows.csv").refused("data.pair", "sentence1", "sentence2")


def test_a_subject_is_joined_to_its_body(cli, topics):
    rows = pd.DataFrame(
        [{"subject": text, "body": f"hello from desk {n}", "label": y} for n, (text, y) in enumerate(topics)]
    )
    rows.to_csv("rows.csv", index=False)
    assert "subject" in cli("train", "rows.csv", "model.type=naive_bayes", "--out", "run").err
    model = textnn.load("run")
    assert model.predict([{"subject": "soup", "body": "hello"}]) == model.predict("soup hello")


def test_missing_and_unseen_values_are_ordinary_and_words_are_no_numbers(router, cli):
    rows = [{"text": "my order", "price": price, "channel": way} for price, way in ((None, "phone"), (1e9, "pigeon"))]
    assert [p.label for p in router.predict(rows)] == ["urgent", "urgent"]
    with pytest.raises(TextnnError, match="row 2: the field price holds numbers, and here is 'cheap'"):
        router.predict([rows[0], rows[1] | {"price": "cheap"}])
    Path("new.csv").write_text("text,price,channel\nmy order,3,web\nmy box,cheap,web\n")
    cli("predict", router.path, "--input", "new.csv").refused("line 3", "price", "cheap")


def test_an_explanation_names_its_columns(router, matcher, cli):
    Path("new.jsonl").write_text(json.dumps({"text": "my order", "price": 5, "channel": "phone"}))
    (row,) = cli("predict", router.path, "--input", "new.jsonl", "--explain", "--json").records
    assert max(row["explanation"], key=lambda part: part["weight"])["column"] == "channel"
    pairs(2, 1).to_csv("new.csv", index=False)
    row = cli("predict", matcher.path, "--input", "new.csv", "--explain", "--json").records[1]
    assert {part["column"] for part in row["explanation"]} == {"left", "right"}


def test_a_value_of_one_row_is_in_no_file_and_fields_are_never_chosen_unasked(tmp_path, cli):
    rows = orders(100, 0).assign(giveaway=lambda table: table.label.str[0])
    rows.loc[0, ["channel", "price"]] = "ann@example.org", 98765.43
    textnn.train(rows, tmp_path / "run", overrides=FIELDS)
    saved = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert not any(own in saved for own in (b"ann@", b"98765", np.float64(98765.43).tobytes()))
    assert textnn.train(rows, tmp_path / "plain", overrides={"model.type": "linear"}).info["columns"]["fields"] == []
    rows.to_csv("rows.csv", index=False)
    found = cli("inspect", "rows.csv")
    assert [
        word for word in ("data.fields", "channel", "giveaway alone gives") if word not in found.out + found.err
    ] == []


def test_nested_labels_never_contradict_themselves(catalogue):
    assert catalogue.info["nested"] and catalogue.evaluate(products(40, 1))["path_accuracy"] == 1
    texts = ["bread saw", "milk drill mill", "cake file saw", "unheard", "cheese drill"]
    assert all(p.heads["kind"].label in TREE[p.heads["family"].label] for p in catalogue.predict(texts))


def test_a_nested_answer_stops_at_the_deepest_level_that_is_sure(catalogue):
    (answer,) = catalogue.predict("a fine bread milk")
    family, kind = (answer.heads[name].probability for name in ("family", "kind"))
    assert family > kind
    (answer,) = catalogue.predict("a fine bread milk", threshold=(family + kind) / 2)
    assert [own.label for own in answer.heads.values()] == ["food", None]
    (answer,) = catalogue.predict("unheard", threshold=1)
    assert [own.label for own in answer.heads.values()] == [None, None]


def test_labels_are_merged_and_dropped_in_later_files_too(fit, topics):
    model = fit("naive_bayes", {"data.label_map": {"sport": "play", "tech": None}})
    assert model.labels == ["food", "play"]
    figures = model.evaluate(topics)
    assert (figures["rows"], figures["accuracy"]) == (80, 1)


def uneven(count, seed):
    draw = random.Random(seed)
    words = [f"w{number}" for number in range(300)]
    labels = [f"small{number % 4}" if number % 10 == 1 or number % 20 == 2 else "usual" for number in range(count)]
    own = {label: words[place * 40 : place * 40 + 40] for place, label in enumerate(sorted(set(labels)))}
    return [(" ".join(draw.choices(own[label], k=4) + draw.choices(words, k=6)), label) for label in labels]


@pytest.mark.parametrize("keys", [{"predict.favour_rare": True}, {"train.class_weights": "balanced"}], ids=str)
def test_small_classes_are_given_more_often(keys, tmp_path):
    def small_answers(keys, name):
        model = textnn.train(uneven(400, 0), tmp_path / name, overrides={"predict.favour_rare": False} | keys)
        return sum(p.label != "usual" for p in model.predict([text for text, _ in uneven(1000, 1)]))

    assert small_answers(keys, "with") > 1.05 * small_answers({}, "without")
