"""Encoders, their students, and the speed of encoding. It needs the encoder and bench extras."""

import json
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean, median
from typing import Any

import accuracy
import harness

import textnn
from textnn.config.models import TransformerConfig
from textnn.pretrained.encoder import Encoder
from textnn.pretrained.encoder_files import read_encoder

SENTENCES = ["cr", "trec", "mr", "sst2"]
FEW = ["banking77", "clinc150", "mr", "trec"]
NAMED = ["banking77", "clinc150", "mr", "cr"]
DESCRIPTIONS = {
    "mr": {"positive": "a good film", "negative": "a bad film"},
    "cr": {"positive": "a good product", "negative": "a bad product"},
}
"""The other sets' labels are described by their names."""


def table(titles: list[str], sets: list[str], measure: Callable[[str], list[float]]) -> None:
    harness.header("test %", *titles)
    found = []
    for name in sets:
        found.append(measure(name))
        harness.row(name, *(f"{figure:.1f}" for figure in found[-1]))
    harness.row("mean", *(f"{mean(column):.1f}" for column in zip(*found, strict=True)))


def train(arguments: Namespace, name: str, run: str, rows: Path, *options: object) -> float:
    """The test accuracy of a run, which is kept as NAME-RUN."""
    test = arguments.data / name / "test.tsv.gz"
    trained = harness.train(rows, f"data.test={test}", *options, out=arguments.runs / f"{name}-{run}")
    return 100 * trained.result["test"]["accuracy"]


def teachers_accuracy(arguments: Namespace, name: str, run: str) -> float:
    figures = json.loads((arguments.runs / f"{name}-{run}-teacher" / "evaluation.json").read_text())["test"]["figures"]
    return 100 * figures["accuracy"]


def all_labels(arguments: Namespace) -> None:
    def measure(name: str) -> list[float]:
        rows = arguments.data / name / "train.tsv.gz"
        return [train(arguments, name, "encoder", rows, "--encoder", f"hf:{arguments.encoder}")]

    table(["encoder"], arguments.sets or accuracy.NINE, measure)


def students(arguments: Namespace) -> None:
    """One command, with all the labels and no pool."""

    def measure(name: str) -> list[float]:
        rows, test = (arguments.data / name / f"{side}.tsv.gz" for side in ("train", "test"))
        alone = train(arguments, name, "default", rows)
        taught = train(arguments, name, "student", rows, "--teacher", f"hf:{arguments.encoder}")
        student = arguments.runs / f"{name}-student"
        result = json.loads(harness.textnn("eval", student, test, "--fallback", f"{student}-teacher", "--json").output)
        fifth = min(result["fallback"]["curve"], key=lambda point: abs(point["share"] - 0.2))
        return [alone, taught, 100 * fifth["accuracy"], teachers_accuracy(arguments, name, "student")]

    table(["no teacher", "student", "a fifth deferred", "teacher"], arguments.sets or SENTENCES, measure)


def students_speed(arguments: Namespace) -> None:
    """In bulk on one thread, with the runs that `students` left in --runs."""
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.header("µs a text", "no teacher", "student", "ratio")
    for name in arguments.sets or SENTENCES:
        texts = [text for _, text in harness.labelled_rows(arguments.data / name / "train.tsv.gz")]
        models: list[Any] = [textnn.load(arguments.runs / f"{name}-{run}") for run in ("default", "student")]
        turns = [[1e6 / rate(model.predict, texts) for model in models] for _ in range(5)]
        plain, taught = map(median, zip(*turns, strict=True))
        harness.row(name, f"{plain:.1f}", f"{taught:.1f}", f"{taught / plain:.1f}")


def few_labels(arguments: Namespace) -> None:
    teacher = ("--teacher", f"hf:{arguments.encoder}")

    def measure(name: str) -> list[float]:
        rows, pool = (arguments.data / "few" / name / file for file in ("train.tsv.gz", "unlabelled.txt.gz"))
        alone = train(arguments, name, "few", rows)
        with_pool = train(arguments, name, "pool", rows, *teacher, f"data.unlabelled={pool}")
        return [alone, with_pool, teachers_accuracy(arguments, name, "pool")]

    table(["no teacher", "student", "teacher"], arguments.sets or FEW, measure)


def no_pool(arguments: Namespace) -> None:
    def measure(name: str) -> list[float]:
        rows = arguments.data / "few" / name / "train.tsv.gz"
        return [train(arguments, name, "no-pool", rows, "--teacher", f"hf:{arguments.encoder}")]

    table(["student"], arguments.sets or FEW, measure)


def names(arguments: Namespace) -> None:
    """The training file's texts are the pool, without their labels."""

    def measure(name: str) -> list[float]:
        rows = harness.labelled_rows(arguments.data / name / "train.tsv.gz")
        pool = _written(arguments.runs / f"{name}.txt", [text for _, text in rows])
        student = train(arguments, name, "names", pool, *_from_names(arguments, name, rows))
        return [student, teachers_accuracy(arguments, name, "names")]

    table(["student", "teacher"], arguments.sets or NAMED, measure)


def names_and_rows(arguments: Namespace) -> None:
    """The first five rows of each label keep it, and the other texts are the pool."""

    def measure(name: str) -> list[float]:
        rows = harness.labelled_rows(arguments.data / name / "train.tsv.gz")
        few = [row for label in dict(rows) for row in [row for row in rows if row[0] == label][:5]]
        labelled = _written(arguments.runs / f"{name}-five.tsv", map("\t".join, [("label", "text"), *few]))
        pool = "data.unlabelled=" + str(_written(arguments.runs / f"{name}.txt", [text for _, text in rows]))
        return [
            train(arguments, name, "five", labelled, pool, "--teacher", f"hf:{arguments.encoder}"),
            train(arguments, name, "names-five", labelled, pool, *_from_names(arguments, name, rows)),
        ]

    table(["five rows", "names and five rows"], arguments.sets or ["banking77"], measure)


def _from_names(arguments: Namespace, name: str, rows: list[tuple[str, str]]) -> list[object]:
    labels = _written(arguments.runs / f"{name}.yaml", [json.dumps(DESCRIPTIONS.get(name) or sorted(dict(rows)))])
    return ["--labels", labels, "--teacher", f"hf:{arguments.encoder}"]


def _written(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def speed(arguments: Namespace) -> None:
    from sentence_transformers import SentenceTransformer

    config = TransformerConfig(encoder=f"hf:{arguments.encoder}")
    ours = Encoder(*read_encoder(config), config.max_tokens, "cpu")
    theirs = SentenceTransformer(arguments.encoder, device="cpu")
    harness.header("texts a second", "textnn", "sentence-transformers", "ratio")
    for name in arguments.sets or FEW:
        first, second = (rate(encode, sample(arguments, name)) for encode in (ours.features, theirs.encode))
        harness.row(name, f"{first:.1f}", f"{second:.1f}", f"{first / second:.2f}")


def sample(arguments: Namespace, name: str) -> list[str]:
    texts = [text for _, text in harness.labelled_rows(arguments.data / name / "test.tsv.gz")]
    return texts[:: max(1, len(texts) // arguments.texts)][: arguments.texts]


def rate(answer: Callable[[list[str]], Any], texts: list[str]) -> float:
    answer(["a warm-up"])
    started = time.perf_counter()
    answer(texts)
    return len(texts) / (time.perf_counter() - started)


def main() -> None:
    checks = (all_labels, students, students_speed, few_labels, no_pool, names, names_and_rows, speed)
    named = {check.__name__: check for check in checks}
    parser = harness.parser(__doc__)
    parser.add_argument("check", choices=list(named))
    parser.add_argument("--encoder", default="sentence-transformers/all-mpnet-base-v2", help="its name on the hub")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--runs", type=Path, help="a folder to keep the runs in")
    parser.add_argument("--texts", type=int, default=1000, help="how many test texts the encoder is timed on")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        arguments.runs = arguments.runs or Path(scratch)
        arguments.runs.mkdir(parents=True, exist_ok=True)
        named[arguments.check](arguments)


if __name__ == "__main__":
    main()
