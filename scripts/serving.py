"""A default classifier at work: speed beside fastText, memory, confidence, explanations and ONNX."""

import random
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import harness
import numpy as np
import peers

import textnn
from textnn.runtime.classifier import Classifier


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def texts_of(path: Path) -> list[str]:
    return [text for _, text in harness.labelled_rows(path)]


def trained(data: Path, out: Path) -> tuple[Classifier, harness.Trained]:
    run = harness.train(data / "train.tsv.gz", out=out)
    model = textnn.load(out)
    assert isinstance(model, Classifier)
    return model, run


def imdb(data: Path, out: Path) -> None:
    model, run = trained(data / "imdb", out)
    rows = harness.labelled_rows(data / "imdb/train.tsv.gz")
    texts = texts_of(data / "imdb/test.tsv.gz")
    start = time.perf_counter()
    peer = peers.fit_fasttext(rows, {"wordNgrams": 2, "epoch": 10})
    harness.row(
        "Training on imdb, the whole process", f"{run.seconds:.1f} s; fastText {time.perf_counter() - start:.1f} s"
    )
    test = harness.labelled_rows(data / "imdb/test.tsv.gz")
    accuracies = (
        peers.accuracy(lambda some: [str(p.label) for p in model.predict(some)], test),
        peers.accuracy(peer, test),
    )
    harness.row("Accuracy on its test reviews", "{:.1%}; fastText {:.1%}".format(*accuracies))
    times = [(seconds(lambda: model.predict(texts)), seconds(lambda: peer(texts))) for _ in range(3)]
    ours, theirs = map(median, zip(*times, strict=True))
    harness.row("Labelling its 25,000 raw test reviews", f"{ours:.2f} s; fastText {theirs:.2f} s")


def mr(data: Path, out: Path) -> None:
    model = trained(data / "mr", out)[0]
    texts = texts_of(data / "mr/test.tsv.gz")[::2]
    draw = random.Random(0)
    times = []
    for text in texts:
        start = time.perf_counter()
        model.predict([text])
        times.append(time.perf_counter() - start)
    harness.row("One mr text from Python, median", f"{1000 * median(times):.2f} ms")

    falls: tuple[list[float], list[float]] = [], []
    for text, prediction in zip(texts[::3], model.predict(texts[::3], explain=True), strict=True):
        evidence = prediction.explanation or []
        for found, chosen in zip(falls, (evidence[:3], draw.sample(evidence, min(3, len(evidence)))), strict=True):
            kept = "".join(c if all(not e.start <= i < e.end for e in chosen) else " " for i, c in enumerate(text))
            after = model.predict([kept], top_k="all")[0].probabilities or {}
            found.append(prediction.probability - after[str(prediction.label)])
    harness.row(
        "Fall in probability without three words",
        "the top three {:.3f}; three at random {:.3f}".format(*map(mean, falls)),
    )

    from textnn.convert.onnx_model import Model

    harness.textnn("export", out, "--format", "onnx", "--out", out / "onnx")
    sample = ["", " ", *texts[:998]]
    own = [[(p.probabilities or {})[label] for label in model.labels] for p in model.predict(sample, top_k="all")]
    harness.row(
        "ONNX against the run, 1,000 texts",
        f"within {np.abs(Model(out / 'onnx').probabilities(sample) - own).max():.0e}",
    )


def clinc150(data: Path, out: Path) -> None:
    model, _ = trained(data / "clinc150", out)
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
    harness.run_checks(__doc__, memory, imdb, mr, clinc150)  # memory first: a child's peak starts at its parent's
