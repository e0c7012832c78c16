"""A default classifier at work: memory, confidence, explanations and ONNX."""

import random
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

import harness
import numpy as np

import textnn
from textnn.runtime.classifier import Classifier
from textnn.runtime.onnx import Model


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def texts_of(path: Path) -> list[str]:
    return [text for _, text in harness.labelled_rows(path)]


def trained(data: Path, out: Path) -> Classifier:
    harness.train(data / "train.tsv.gz", out=out)
    model = textnn.load(out)
    assert isinstance(model, Classifier)
    return model


def mr(data: Path, out: Path) -> None:
    model = trained(data / "mr", out)
    texts = texts_of(data / "mr/test.tsv.gz")[::2]
    draw = random.Random(0)
    falls: tuple[list[float], list[float]] = [], []
    for text, prediction in zip(texts[::3], model.predict(texts[::3], explain=True), strict=True):
        evidence = prediction.explanation or []
        for found, chosen in zip(falls, (evidence[:3], draw.sample(evidence, min(3, len(evidence)))), strict=True):
            kept = "".join(c if all(not e.start <= i < e.end for e in chosen) else " " for i, c in enumerate(text))
            after = model.predict([kept], top_k="all")[0].probabilities or {}
            found.append((prediction.probability or 0) - after[str(prediction.label)])
    harness.row(
        "Fall in probability without three words",
        "the top three {:.3f}; three at random {:.3f}".format(*map(mean, falls)),
    )


def banking77(data: Path, out: Path) -> None:
    model, texts = trained(data / "banking77", out), texts_of(data / "banking77/test.tsv.gz")
    harness.textnn("export", out, "--format", "onnx", "--out", out / "onnx")
    exported = Model(out / "onnx")
    difference = np.abs(exported.probabilities(texts) - model.probabilities(texts)).max()
    taken = min(seconds(lambda: exported.probabilities(texts)) for _ in range(3)) / len(texts)
    harness.row("ONNX on banking77's test rows", f"{1e6 * taken:.0f} µs a text, within {difference:.0e} of the run")


def clinc150(data: Path, out: Path) -> None:
    model = trained(data / "clinc150", out)
    known, foreign = (
        np.array([p.probability for p in model.predict(texts_of(data / f"clinc150/{name}.tsv.gz"))])
        for name in ("valid", "out_of_scope_test")
    )
    rejected = (foreign < np.quantile(known, 0.05)).mean()
    harness.row("clinc150's out-of-scope rows rejected, keeping 95% of validation rows", f"{rejected:.1%}")


def memory(data: Path, out: Path) -> None:
    trained(data / "mpqa", out)
    texts, peaks = texts_of(data / "mpqa/test.tsv.gz"), []
    for count in (10**6, 10**7):
        with (out / "rows.txt").open("w", encoding="utf-8") as file:
            file.writelines(f"{text}\n" for text in islice(cycle(texts), count))
        done = harness.textnn("predict", out, "--input", out / "rows.txt", "--json", keep_output=False)
        peaks.append(f"{count:,} rows: {done.peak_mb:.0f} MB, {done.seconds:.0f} s")
    harness.row("`predict` on short rows", "; ".join(peaks))


if __name__ == "__main__":
    harness.run_checks(__doc__, memory, mr, banking77, clinc150)  # memory first: a child's peak starts at its parent's
