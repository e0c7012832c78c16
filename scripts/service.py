"""What the tools for a model in service find on real data: a split by time, comparisons, rejection and drift."""

import random
from itertools import combinations, islice
from pathlib import Path
from statistics import mean
from typing import Any

import harness

import textnn
from textnn.config.data import DataConfig
from textnn.corpus.inputs import as_source
from textnn.tools.description import drift_in

SETS = ["clinc150", "banking77", "trec", "mr"]
FOREIGN = {"clinc150": "clinc150/out_of_scope_test", "banking77": "trec/test", "trec": "mr/test"}
REJECT = 0.05


def texts_of(data: Path, name: str) -> list[str]:
    return [text for _, text in harness.labelled_rows(data / f"{name}.tsv.gz")]


def default_model(data: Path, name: str, scratch: Path) -> Any:
    return textnn.train(data / name / "train.tsv.gz", scratch / name, quiet=True)


def by_time(data: Path, _: Path) -> None:
    folder = data / "numpy_commits"
    for title, keys in (("at random", []), ("by time", ["data.split.time=date"])):
        found = harness.train(folder / "train.tsv.gz", f"data.test={folder / 'test.tsv.gz'}", *keys).result
        harness.row(
            f"split {title}", f"promises {found['valid']['accuracy']:.1%}; {found['test']['accuracy']:.1%} later"
        )


def equal_runs(data: Path, scratch: Path) -> None:
    """Each run has its own random half of mr's training rows."""
    rows = [(text, label) for label, text in harness.labelled_rows(data / "mr/train.tsv.gz")]
    halves = (random.Random(seed).sample(rows, len(rows) // 2) for seed in range(15))
    runs = [textnn.train(half, scratch / str(number), quiet=True) for number, half in enumerate(halves)]
    pairs = islice(combinations(runs, 2), 100)
    intervals = [one.evaluate(data / "mr/test.tsv.gz", against=other)["against"]["interval"] for one, other in pairs]
    harness.row("pairs called different", f"{sum(low > 0 or high < 0 for low, high in intervals)} of {len(intervals)}")


def rejection(data: Path, scratch: Path) -> None:
    for name in SETS:
        model = default_model(data, name, scratch)
        for rows in filter(None, [f"{name}/test", FOREIGN.get(name)]):
            answers = model.predict(texts_of(data, rows), reject=REJECT)
            harness.row(f"{name} rejects of {rows}", f"{mean(answer.label is None for answer in answers):.1%}")


def drift(data: Path, scratch: Path) -> None:
    """In samples of 200 texts."""
    draw = random.Random(0)
    for name in SETS:
        run = default_model(data, name, scratch)._run
        for other in [*SETS, "subj", "cr"]:
            texts, samples = texts_of(data, f"{other}/test"), 20 if other == name else 5
            found = [drift_in(run, as_source(draw.sample(texts, 200)), DataConfig()) for _ in range(samples)]
            alarms, distance = sum(own["drift"] for own in found), mean(own["distance"] for own in found)
            harness.row(f"{name} on {other}", f"{alarms} alarms in {samples}, at a distance of {distance:.2f}")


if __name__ == "__main__":
    harness.run_checks(__doc__, by_time, equal_runs, rejection, drift)
