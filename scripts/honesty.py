"""Whether what a default run prints holds on its test file: scores, thresholds, students and adapted runs."""

import random
from pathlib import Path
from typing import Any

import harness
from accuracy import NINE

import textnn

TARGETS = (0.9, 0.95)
Rows = list[tuple[str, Any]]


def shuffled_rows(path: Path) -> Rows:
    rows = [(text, label) for label, text in harness.labelled_rows(path)]
    random.Random(0).shuffle(rows)
    return rows


def beside_the_test(name: str, model: Any, test: Path) -> None:
    printed, found = model.evaluate(), model.evaluate(test)
    found = found.get("unseen") or found
    low, high = printed["accuracy_interval"]
    agrees = low <= found["accuracy"] <= high or abs(found["accuracy"] - printed["accuracy"]) <= 0.025
    figures = f"printed {printed['accuracy']:.1%} ({low:.1%} to {high:.1%}), test {found['accuracy']:.1%}"
    harness.row(
        name, f"{figures}, {'agrees' if agrees else 'DIFFERS'}; calibration error {found['calibration_error']:.3f}"
    )


def scores_and_thresholds(data: Path, scratch: Path) -> None:
    held = []
    for name in NINE:
        model: Any = textnn.train(data / name / "train.tsv.gz", scratch / name, quiet=True)
        beside_the_test(name, model, data / name / "test.tsv.gz")
        for target in TARGETS:
            threshold = model.evaluate(target_precision=target)["at_precision"]["threshold"]
            if threshold is not None:
                found = model.evaluate(data / name / "test.tsv.gz", threshold=threshold)
                point = (found.get("unseen") or found)["at_threshold"]
                held.append(point["precision"] >= target)
                harness.row(f"for {target:.0%}", f"precision {point['precision']:.1%}, answers {point['share']:.0%}")
    harness.row("thresholds that hold", f"{sum(held)} of {len(held)}")


def students(data: Path, scratch: Path) -> None:
    """The teacher is a default run on 2,000 labelled rows, and the other training texts are the pool."""
    for name in ("mr", "trec", "banking77"):
        rows, teacher = shuffled_rows(data / name / "train.tsv.gz"), scratch / f"{name}-teacher"
        textnn.train(rows[:2000], teacher, quiet=True)
        pool = {"data.unlabelled": [{"text": text} for text, _ in rows[2000:]]}
        student = textnn.train(rows[:2000], scratch / name, overrides=pool, teacher=teacher, quiet=True)
        beside_the_test(f"a student on {name}", student, data / name / "test.tsv.gz")


def adapted(data: Path, scratch: Path) -> None:
    """The parent has half of the rows, and is adapted on all of them."""
    for name in ("mr", "trec", "banking77"):
        rows, parent = shuffled_rows(data / name / "train.tsv.gz"), scratch / f"{name}-parent"
        textnn.train(rows[: len(rows) // 2], parent, quiet=True)
        child = textnn.train(rows, scratch / name, overrides={"train.init_from": parent}, quiet=True)
        beside_the_test(f"adapted on {name}", child, data / name / "test.tsv.gz")


def high_ratings(data: Path, scratch: Path) -> None:
    rows, test = shuffled_rows(data / "ratings/train.tsv.gz"), data / "ratings/test.tsv.gz"
    parent = textnn.train(rows[500:], scratch / "parent", quiet=True)
    highest = sorted(rows[:500], key=lambda row: -float(row[1]))[:15]
    child = textnn.train(highest, scratch / "child", overrides={"train.init_from": scratch / "parent"}, quiet=True)
    before, after = (model.evaluate(test)["rmse"] for model in (parent, child))
    harness.row("15 more rows, all high", f"RMSE {before:.3f}, then {after:.3f}: {after / before - 1:+.1%}")


if __name__ == "__main__":
    harness.run_checks(__doc__, scores_and_thresholds, students, adapted, high_ratings)
