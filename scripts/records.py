"""Pairs, fields, nested labels and small classes, with no config but the columns. The peers need the bench extra."""

import csv
import os
import random
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import harness
import pandas as pd
import peers
import record_peers
from sklearn.metrics import accuracy_score, f1_score

import textnn

PAIR = ["text_a", "text_b"]
PAIRS = {"mrpc": "accuracy", "stsb": "spearman", "abt_buy": "average_precision"}
CLOTHING = ["rating", "age", "helpful_votes", "division", "department", "garment"]
LEVELS = ["category", "subcategory", "kind"]
TABLE, ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2", "hf:intfloat/e5-small-v2"


def tables(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    options: dict[str, Any] = {"sep": "\t", "quoting": csv.QUOTE_NONE, "keep_default_na": False}
    return pd.read_csv(folder / "train.tsv.gz", **options), pd.read_csv(folder / "test.tsv.gz", **options)


def figures(folder: Path, *arguments: object, out: Path | None = None) -> dict[str, Any]:
    test = f"data.test={folder / 'test.tsv.gz'}"
    return harness.train(folder / "train.tsv.gz", test, *arguments, out=out).result["test"]


def key(name: str, columns: list[str]) -> str:
    return f"data.{name}=[{','.join(columns)}]"


def pairs(data: Path, _: Path) -> None:
    for name, metric in PAIRS.items():
        ours = figures(data / name, key("pair", PAIR))[metric]
        theirs = record_peers.pair_figure(*tables(data / name), metric)
        harness.row(f"{name}, {metric}", f"{100 * ours:.1f}; the peer {100 * theirs:.1f}")


def pairs_with_vectors(data: Path, _: Path) -> None:
    for option, source in (("--pretrained", TABLE), ("--encoder", ENCODER)):
        found = [100 * figures(data / name, key("pair", PAIR), option, source)[own] for name, own in PAIRS.items()]
        harness.row(option, f"{'; '.join(f'{figure:.1f}' for figure in found)}; mean {mean(found):.1f}")


def fields(data: Path, _: Path) -> None:
    ours = figures(data / "clothing", key("text", ["title", "text"]), key("fields", CLOTHING))["average_precision"]
    theirs = record_peers.fields_figure(*tables(data / "clothing"), CLOTHING)
    harness.row("clothing, average precision", f"{100 * ours:.1f}; the peer {100 * theirs:.1f}")


def nested(data: Path, scratch: Path) -> None:
    train, test = tables(data / "bigbasket")
    columns = key("label", LEVELS), "data.text=text", key("fields", ["brand", "price"])
    ours = figures(data / "bigbasket", *columns, out=scratch)["path_accuracy"]
    model: Any = textnn.load(scratch)
    paths = {tuple(answer.heads[level].label for level in LEVELS) for answer in model.predict(test)}
    new = paths - set(train[LEVELS].itertuples(index=False, name=None))
    theirs = record_peers.path_accuracy(train, test, LEVELS)
    harness.row("bigbasket, all levels right", f"{100 * ours:.1f}, {len(new)} new paths; the peer {100 * theirs:.1f}")


def small_classes(data: Path, _: Path) -> None:
    for name in ("cfpb", "numpy_commits", "ohsumed"):
        train, test = tables(data / name)
        ours = figures(data / name, "data.text=text", "data.label=label")
        harness.row(f"{name}, macro-F1 and accuracy", f"{ours['macro_f1']:.1%} and {ours['accuracy']:.1%}")
        rows = list(zip(train.label, train.text, strict=True))
        with_characters = peers.fit_svm(rows, {"words": 2, "characters": True, "class_weight": "balanced", "C": 0.5})
        for title, svm in (("on words and characters", with_characters), ("on words, tuned", peers.balanced_svm(rows))):
            given = svm(test.text)
            macro_f1, accuracy = f1_score(test.label, given, average="macro"), accuracy_score(test.label, given)
            harness.row(f"a balanced SVM {title}", f"{macro_f1:.1%} and {accuracy:.1%}")


def noise(data: Path, scratch: Path) -> None:
    """Over three seeds."""
    draw = random.Random(0)
    train, test = (
        table.assign(number=[draw.gauss(0, 1) for _ in table.text], kind=draw.choices("abcdefghij", k=len(table)))
        for table in tables(data / "mr")
    )
    for names in ([], ["number"], ["kind"]):
        keys = {"data.text": "text", "data.label": "label", "data.fields": names}
        runs = (
            textnn.train(train, scratch, overrides=keys | {"seed": s}, overwrite=True, quiet=True) for s in range(3)
        )
        harness.row(f"mr with the fields {names}", f"{mean(run.evaluate(test)['accuracy'] for run in runs):.2%}")


def speed(data: Path, scratch: Path) -> None:
    """In bulk on one thread, beside a default model of single texts on the same two columns."""
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in PAIRS:
        train, test = tables(data / name)
        pair: Any = textnn.train(train, scratch / name, overrides={"data.pair": PAIR}, quiet=True)
        keys = {"data.text": PAIR[0], "data.label": "label"}
        single: Any = textnn.train(train, scratch / f"{name}-single", overrides=keys, quiet=True)
        records, texts = test.to_dict("records"), [*test.text_a, *test.text_b]
        ratio = median(_seconds(pair, records) / _seconds(single, texts) for _ in range(7))
        harness.row(f"{name}, a pair's time over its two texts'", f"{ratio:.1f}")


def _seconds(model: Any, rows: list[Any]) -> float:
    started = time.perf_counter()
    model.predict(rows)
    return time.perf_counter() - started


if __name__ == "__main__":
    harness.run_checks(__doc__, pairs, pairs_with_vectors, fields, nested, small_classes, noise, speed)
