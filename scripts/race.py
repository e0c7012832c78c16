"""Seconds from a file to a model of a given accuracy: textnn, plain PyTorch, fastText and scikit-learn in one run.

Each system climbs a fixed ladder of ever longer trainings. Reading and tokenising are counted, and imports are not.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import harness
import peers
from benchmark import MODELS, TRAINING
from plain_baseline import Baseline

import textnn
from textnn.runtime import progress

TARGETS = {"mr": (0.72, 0.75, 0.78), "imdb": (0.85, 0.88, 0.9)}


@dataclass(frozen=True)
class Rung:
    seconds: float
    accuracy: float
    epochs: int | None = None


def ours(kind: str | None, folder: Path) -> Iterator[Rung]:
    train = folder / "train.tsv.gz"
    for epochs in (1, 2, 3) if kind else (1, None):
        keys: dict[str, Any] = {"train.epochs": epochs} if epochs else {}
        keys |= {"data.train": train, **TRAINING} if kind else {}
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            model = textnn.train(MODELS[kind] if kind else train, out, overrides=keys, quiet=True)
            seconds = time.perf_counter() - start
        with progress.quiet():
            accuracy = model.evaluate(folder / "test.tsv.gz")["accuracy"]
        yield Rung(seconds, accuracy, epochs)


def plain(kind: str, folder: Path) -> Iterator[Rung]:
    start = time.perf_counter()
    baseline = Baseline(kind, folder / "train.tsv.gz", seed=0)
    seconds = time.perf_counter() - start
    for epochs in (1, 2, 3):
        seconds += baseline.train(baseline.plan(1))
        yield Rung(seconds, baseline.quality(folder / "test.tsv.gz"), epochs)


def peer(fit: peers.Fit, ladder: list[dict[str, Any]], folder: Path) -> Iterator[Rung]:
    for options in ladder:
        start = time.perf_counter()
        predict = fit(harness.labelled_rows(folder / "train.tsv.gz"), options)
        seconds = time.perf_counter() - start
        yield Rung(
            seconds, peers.accuracy(predict, harness.labelled_rows(folder / "test.tsv.gz")), options.get("epoch")
        )


def systems(name: str) -> dict[str, Callable[[Path], Iterator[Rung]]]:
    """An epoch of the plain CNN on imdb takes minutes, so the CNNs race on mr alone."""
    short = name == "mr"
    found: dict[str, Callable[[Path], Iterator[Rung]]] = {"textnn, no config": partial(ours, None)}
    for kind in ("dan", "cnn") if short else ("dan",):
        found[f"textnn, {kind.upper()}"] = partial(ours, kind)
        found[f"plain PyTorch, {kind.upper()}"] = partial(plain, kind)
    features: list[dict[str, Any]] = [{"words": 1}, {"words": 2}, *[{"words": 2, "characters": True}] * short]
    found["fastText, bigrams"] = partial(
        peer, peers.fit_fasttext, [{"wordNgrams": 2, "epoch": n} for n in (2, 5, 10, 30)]
    )
    found["scikit-learn, TF-IDF + SVM"] = partial(peer, peers.fit_svm, [own | {"C": 1} for own in features])
    return found


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    arguments = parser.parse_args()
    for fit, options in ((peers.fit_svm, {"words": 1, "C": 1}), (peers.fit_fasttext, {"epoch": 1})):  # their imports
        fit([("a", "one"), ("b", "two")], options)
    next(ours("dan", arguments.data / "mr"))
    for name in arguments.only:
        harness.header(name, *(f"{target:.0%}" for target in TARGETS[name]), "Best, %", "An epoch")
        for title, climb in systems(name).items():
            rungs = list(climb(arguments.data / name))
            times = [next((f"{r.seconds:.1f}" for r in rungs if r.accuracy >= goal), "never") for goal in TARGETS[name]]
            first, last, epoch = rungs[0], rungs[-1], ""
            if first.epochs and last.epochs:
                epoch = f"{(last.seconds - first.seconds) / (last.epochs - first.epochs):.2f}"
            harness.row(title, *times, f"{100 * max(rung.accuracy for rung in rungs):.1f}", epoch)


if __name__ == "__main__":
    main()
