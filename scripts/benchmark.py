"""Epoch speed and quality of textnn beside the same models in plain PyTorch, in one run."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import harness
from plain_baseline import Baseline

from textnn.evaluate.evaluation import evaluate
from textnn.ops.devices import choose_device, has_fast_bfloat16
from textnn.pipeline import prepare
from textnn.pipeline.featurize import featurize
from textnn.pipeline.fit import fit
from textnn.pipeline.read import Ancestors, read
from textnn.pipeline.request import Request
from textnn.pipeline.summary import summary_of
from textnn.runtime import progress

MODELS: dict[str, dict[str, Any]] = {
    "dan": {"model": {"type": "dan", "embedding": {"dim": 300}, "hidden": [300, 300]}},
    "cnn": {"model": {"type": "cnn", "embedding": {"dim": 300}, "dropout": 0.5}},
    "ngram_lm": {"model": {"type": "ngram_lm"}, "tokenizer": {"type": "whitespace", "lowercase": False}},
}
TRAINING: dict[str, Any] = {"data.split.valid": 0, "train.clip_norm": 5, "train.batch_size": 50}
# The model, the data set, epochs, seeds, and the steps from which the baseline's epoch is estimated.
CASES = {
    "dan-mr": ("dan", "mr", 3, 10, None),
    "dan-imdb": ("dan", "imdb", 3, 1, 60),
    "cnn-mr": ("cnn", "mr", 3, 10, None),
    "cnn-imdb": ("cnn", "imdb", 1, 1, 40),
    "lm-ptb": ("ngram_lm", "ptb", 1, 1, None),
}


def ours(kind: str, train: Path, test: Path, overrides: dict[str, Any], judged: bool) -> tuple[float, ...]:
    """Seconds an epoch; the same with its share of building the model and saving; and the quality on `test`."""
    fixed = TRAINING | {"data.train": train} | ({"train.batch_size": 512} if kind == "ngram_lm" else {})
    with progress.quiet(), tempfile.TemporaryDirectory() as scratch:
        request = Request.of(MODELS[kind], fixed | overrides | ({"data.test": test} if judged else {}))
        data = read(request, none := Ancestors())
        config = prepare.resolved(request, summary_of(data, request, none))
        context = featurize(prepare.split(request, config, data, none))
        start = time.perf_counter()
        run = fit(replace(context, checkpoints=Path(scratch)))
        whole = time.perf_counter() - start
        last = context.log.history("fit", 0)[-1]
        figures = evaluate(run, context.splits.test).figures if context.splits.test else {}
    quality: Any = figures.get("accuracy", figures.get("perplexity", 0.0))
    return last["seconds"] / last["epoch"], whole / last["epoch"], quality


def files(name: str, folder: Path) -> tuple[Path, Path]:
    """What a case trains on, and is judged on."""
    kind, data, *_ = CASES[name]
    train, test = ("train.txt.gz", "valid.txt.gz") if kind == "ngram_lm" else ("train.tsv.gz", "test.tsv.gz")
    return folder / data / train, folder / data / test


def compare(name: str, folder: Path) -> None:
    kind, data, epochs, seeds, sample = CASES[name]
    language = kind == "ngram_lm"
    train, test = files(name, folder)
    variants: dict[str, dict[str, str]] = {"": {}}
    if kind != "dan" and has_fast_bfloat16(choose_device("auto")):
        variants[", float32"] = {"train.precision": "float32"}
    if language:
        variants[", sampled softmax"] = {"train.softmax": "sampled"}
    plain = []
    found = {variant: list[tuple[float, ...]]() for variant in variants}
    for seed in range(seeds):
        baseline = Baseline(kind, train, seed)
        steps = baseline.plan(epochs)[:sample]
        before = baseline.train(steps[: len(steps) // 2])  # half on each side of ours, as a machine's pace drifts
        for variant, keys in variants.items():
            found[variant].append(ours(kind, train, test, {"seed": seed, "train.epochs": epochs, **keys}, not sample))
        after = baseline.train(steps[len(steps) // 2 :])
        plain.append(((before + after) / 2, 0.0 if sample else baseline.quality(test)))
    plain_seconds, plain_quality = map(mean, zip(*plain, strict=True))
    for variant, results in found.items():
        seconds, whole, quality = map(mean, zip(*results, strict=True))
        qualities = ["" if sample else f"{q:.1f}" if language else f"{q:.1%}" for q in (plain_quality, quality)]
        speeds = (
            f"{plain_seconds:.2f}",
            f"{seconds:.2f}",
            f"{plain_seconds / seconds:.2f}x",
            f"{plain_seconds / whole:.2f}x",
        )
        harness.row(f"{kind} on {data}{variant}", *speeds, *qualities)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    arguments = parser.parse_args()
    harness.header("", "plain, s an epoch", "textnn", "speed-up", "with setup", "plain, quality", "textnn")
    for name in arguments.only:
        compare(name, arguments.data)


if __name__ == "__main__":
    main()
