"""Encoders, their students, and the speed of encoding. It needs the encoder and bench extras."""

import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import accuracy
import harness

import textnn
from textnn.api import Classifier
from textnn.config.models import TransformerConfig
from textnn.pretrained.encoder import Encoder
from textnn.pretrained.encoder_files import read_encoder
from textnn.runs.format import load_run

FEW = ["banking77", "clinc150", "mr", "trec"]


def score(run: harness.Trained) -> float:
    return 100 * run.result["test"]["accuracy"]


def table(titles: list[str], sets: list[str], measure: Callable[[str], list[float]]) -> None:
    harness.header("test %", *titles)
    found = []
    for name in sets:
        found.append(measure(name))
        harness.row(name, *(f"{figure:.1f}" for figure in found[-1]))
    harness.row("mean", *(f"{mean(column):.1f}" for column in zip(*found, strict=True)))


def train(arguments: Namespace, rows: str, name: str, *options: object, out: Path | None = None) -> harness.Trained:
    test = arguments.data / name / "test.tsv.gz"
    return harness.train(arguments.data / rows / name / "train.tsv.gz", f"data.test={test}", *options, out=out)


def all_labels(arguments: Namespace) -> None:
    encoder = ("--encoder", f"hf:{arguments.encoder}")
    table(["encoder"], arguments.sets or accuracy.NINE, lambda name: [score(train(arguments, "", name, *encoder))])


def few_labels(arguments: Namespace) -> None:
    encoder = ("--encoder", f"hf:{arguments.encoder}")
    table(["encoder"], arguments.sets or FEW, lambda name: [score(train(arguments, "few", name, *encoder))])


def chinese(arguments: Namespace) -> None:
    """On the first 100 rows of each label."""
    folder = arguments.data / "waimai_zh"
    rows = harness.labelled_rows(folder / "train.tsv.gz")
    few = [(text, label) for label in sorted(dict(rows)) for text in [t for own, t in rows if own == label][:100]]
    harness.header("test %", "waimai_zh")
    for encoder in (None, f"hf:{arguments.encoder}"):
        with tempfile.TemporaryDirectory() as scratch:
            model = textnn.train(few, scratch, encoder=encoder, quiet=True)
            harness.row(encoder or "no encoder", f"{100 * model.evaluate(folder / 'test.tsv.gz')['accuracy']:.1f}")


def students(arguments: Namespace) -> None:
    def measure(name: str) -> list[float]:
        with tempfile.TemporaryDirectory() as scratch:
            teacher, small = Path(scratch, "teacher"), Path(scratch, "small")
            taught = ("--teacher", teacher, f"data.unlabelled={arguments.data / 'few' / name / 'unlabelled.txt.gz'}")
            runs = [
                train(arguments, "few", name),
                train(arguments, "few", name, "--encoder", f"hf:{arguments.encoder}", out=teacher),
                train(arguments, "few", name, *taught),
                train(arguments, "few", name, *taught, "--max-mb", 1, out=small),
            ]
            texts = sample(arguments, name)
            slow, fast = (rate(Classifier(load_run(run)).predict, texts) for run in (teacher, small))
        return [*map(score, runs), fast / slow]

    titles = ["labelled rows alone", "teacher", "student", "with --max-mb 1", "its speed over the teacher's"]
    table(titles, arguments.sets or FEW, measure)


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
    checks = {check.__name__: check for check in (all_labels, few_labels, chinese, students, speed)}
    parser = harness.parser(__doc__)
    parser.add_argument("check", choices=list(checks))
    parser.add_argument("--encoder", default="sentence-transformers/all-mpnet-base-v2", help="its name on the hub")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--texts", type=int, default=1000, help="how many test texts are timed")
    arguments = parser.parse_args()
    checks[arguments.check](arguments)


if __name__ == "__main__":
    main()
