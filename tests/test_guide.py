"""Follows the README and each page of the guide, on small stand-ins for the files and the encoders that they name."""

import csv
import re
import shlex
from pathlib import Path

import pytest

import textnn
from textnn.config import registry
from textnn.data import demo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guide").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(console|python|yaml)\n(.*?)^```")
SAVED_AS = {"yaml": "labels.yaml", "python": "mine.py"}


def write_table(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_tickets(topics):
    rows = [{"id": number, "text": text, "label": label} for number, (text, label) in enumerate(topics)]
    for name, own in {"tickets": rows[:90], "test": rows[90:], "few": rows[:30], "new": rows[90:]}.items():
        write_table(f"{name}.csv", own)
    Path("inbox.txt").write_text("".join(f"{text}\n" for text, _ in topics[30:90]))


def write_commits(topics):
    for name, year in {"commits": 2023, "2024": 2024, "latest": 2025}.items():
        rows = [
            {"id": number, "date": f"{year}-{1 + number % 12:02}-15", "text": f"{text} in {year}", "label": label}
            for number, (text, label) in enumerate(topics)
        ]
        write_table(f"{name}.csv", rows)


def write_records(topics):
    offers, reviews, products = [], [], []
    for number, (text, label) in enumerate(topics):
        is_same = number % 2
        offers.append({"ours": text, "theirs": f"the {text}" if is_same else topics[number - 1][0], "same": is_same})
        fields = {"age": 20 + number % 50, "department": ["tops", "dresses"][number % 2]}
        reviews.append({"title": label, "text": text, **fields, "recommended": int(label != "tech")})
        category = "work" if label == "tech" else "leisure"
        products.append({"text": text, "category": category, "subcategory": label, "kind": f"{label} {number % 2}"})
    for name, rows in {"offers": offers, "reviews": reviews, "products": products}.items():
        write_table(f"{name}.csv", rows)


@pytest.fixture
def folder(cli, topics, stories, monkeypatch):
    """The working folder, with every file that a page takes for granted."""
    pytest.importorskip("sklearn")
    monkeypatch.setattr(demo, "_docstrings", lambda: [(text, [label]) for text, label in topics])
    monkeypatch.setattr(demo, "_reference", lambda: [(f"{line} {n}",) for n, line in enumerate(stories)])
    for write in (write_tickets, write_commits, write_records):
        write(topics)
    Path("configs").symlink_to(ROOT / "configs")
    yield
    registry.MODELS.clear()
    registry.LOSSES.clear()


def export_models_of_others(cli, fit):
    for kind, format_, name in (("fasttext", "fasttext", "model.bin"), ("kneser_ney", "arpa", "model.arpa")):
        assert cli("export", fit(kind).path, "--format", format_, "--out", name).status == 0


def first_words(line):
    """What real data and its stand-in have in common: the start of a line, without its figures."""
    return re.findall(r"[^\W\d]+", line)[:3]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_can_be_followed(page, folder, cli, fit, topics, request):
    text = page.read_text("utf-8")
    if "model.bin" in text:
        export_models_of_others(cli, fit)
    commands = 0
    for language, block in BLOCK.findall(text):
        if language == "yaml" or "@textnn.register" in block:
            Path(SAVED_AS[language]).write_text(block)
        elif language == "python":
            exec(block, {"texts": [text for text, _ in topics], "labels": [label for _, label in topics]})
        else:
            for command, shown in re.findall(r"(?m)^\$ textnn (.*)\n((?:[^$].*\n)*)", block):
                if "hf:" in command:
                    command = re.sub(r"hf:\S+", lambda _: shlex.quote(str(request.getfixturevalue("bert"))), command)
                ended = cli(*shlex.split(command))
                assert ended.status == 0, (command, ended.err)
                if shown.startswith(("On ", "Columns", "label ", "trial ", "value ")):
                    assert first_words(shown) in map(first_words, (ended.out + ended.err).splitlines()), command
                commands += 1
    assert commands == text.count("\n$ textnn ") > 0
    for run in re.findall(r"\$ textnn .* --out (runs/(?!folds|search)\S+)", text):
        assert textnn.load(run).info
