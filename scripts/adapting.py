"""What `train.init_from` keeps of a default classifier: with more rows of the same data, and with a new label."""

import gzip
import random
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from harness import parser

import textnn

Rows = list[tuple[str, str]]


def read(path: Path) -> Rows:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        cells = [line.rstrip("\n").split("\t") for line in file][1:]
    rows = [(text, label) for label, text in cells]
    random.Random(0).shuffle(rows)
    return rows


def accuracy(model: Any, rows: Rows) -> float:
    """Also on rows of a label that the model lacks, which `evaluate` would refuse."""
    predictions = model.predict([text for text, _ in rows])
    return mean(prediction.label == label for prediction, (_, label) in zip(predictions, rows, strict=True))


def compare(old: Rows, new: Rows, tests: dict[str, Rows]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        parent = textnn.train(old, Path(folder, "parent"), quiet=True)
        start = {"train.init_from": Path(folder, "parent")}
        child = textnn.train(new, Path(folder, "child"), overrides=start, quiet=True)
    for name, rows in tests.items():
        before, after = (accuracy(model, rows) for model in (parent, child))
        print(f"{name}: {before:.1%}, then {after:.1%}", flush=True)


def main() -> None:
    data = parser(__doc__).parse_args().data
    for name in ("trec", "banking77"):
        train, test = (read(data / name / f"{split}.tsv.gz") for split in ("train", "test"))
        compare(train[80:], train[:80], {f"{name}, 80 more rows": test})
    added = train[0][1]
    old, new = ([row for row in train if (row[1] == added) == is_new] for is_new in (False, True))
    old_test, new_test = ([row for row in test if (row[1] == added) == is_new] for is_new in (False, True))
    compare(old, new[:30] + old[:300], {"the old labels": old_test, added: new_test})


if __name__ == "__main__":
    main()
