"""fastText's files in and out, and the wheel, each beside its peer. Needs the bench extra."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import numpy as np
from harness import labelled_rows, row, run_checks, textnn, train

from textnn.api import Classifier
from textnn.runs.format import load_run

NINE = ("mr", "subj", "cr", "mpqa", "trec", "sst2", "sst1", "banking77", "clinc150")


def default_run(data: Path, name: str, scratch: Path) -> Path:
    """Set $TEXTNN_RUNS to a folder, and each set's default model is trained only once."""
    out = Path(os.environ.get("TEXTNN_RUNS", scratch), name)
    if not out.exists():
        train(data / name / "train.tsv.gz", out=out)
    return out


def texts_of(data: Path, name: str) -> list[str]:
    return [text for _, text in labelled_rows(data / name / "test.tsv.gz")]


def fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def their_file(data: Path, name: str, path: Path, **options: object) -> Path:
    import fasttext

    rows = labelled_rows(data / name / "train.tsv.gz")
    rows = [rows[number] for number in np.random.default_rng(0).permutation(len(rows))[:10_000]]
    path.write_text("".join(f"__label__{label} {text}\n" for label, text in rows), encoding="utf-8")
    # With fewer than 11 threads it leaves part of its matrix uninitialised.
    model = fasttext.train_supervised(str(path), lr=0.5, wordNgrams=2, thread=11, verbose=0, **options)
    model.save_model(str(path))
    return path


def difference(run: Path, file: Path, texts: list[str]) -> float:
    """The greatest, over all texts and labels."""
    import fasttext

    ours, theirs = Classifier(load_run(run)), fasttext.load_model(str(file))
    given = ({label: p for p, label in theirs.f.predict(text + "\n", -1, 0.0, "strict")} for text in texts)
    expected = [[one.get(f"__label__{label}", 0) for label in ours.labels] for one in given]
    return float(np.abs(ours.probabilities(texts) - expected).max())


def beside_fasttext(file: Path, texts: list[str], name: str) -> None:
    import fasttext

    textnn("import", file, "--out", run := Path(f"{file}.run"))
    ours, theirs = Classifier(load_run(run)), fasttext.load_model(str(file))
    bulk = fastest(lambda: ours.predict(texts)) / fastest(lambda: theirs.predict(texts))
    one = fastest(lambda: [ours.predict(t) for t in texts]) / fastest(lambda: [theirs.predict([t]) for t in texts])
    row(name, f"within {difference(run, file, texts):.0e}; time over fastText's {bulk:.2f} in bulk, {one:.2f} singly")


def imported(data: Path, scratch: Path) -> None:
    import fasttext

    os.environ["OMP_NUM_THREADS"] = "1"
    texts = texts_of(data, "languages")[::2]
    for loss in ("softmax", "hs", "ova", "ns"):
        file = their_file(data, "languages", scratch / f"{loss}.bin", loss=loss, dim=16, minn=2, maxn=4, bucket=500_000)
        beside_fasttext(file, texts, f"languages, {loss}, .bin")
        model = fasttext.load_model(str(file))
        model.quantize(cutoff=10_000, qnorm=True)
        model.save_model(str(file := file.with_suffix(".ftz")))
        beside_fasttext(file, texts, f"languages, {loss}, .ftz")
    for name in ("mr", "imdb"):
        file = their_file(data, name, scratch / f"{name}.bin", dim=50, bucket=500_000, epoch=2)
        beside_fasttext(file, texts_of(data, name)[:2000], f"{name}, softmax, .bin")


def taught(data: Path, scratch: Path) -> None:
    import fasttext

    scores = []
    for name in NINE:
        source, student, file = data / name / "train.tsv.gz", scratch / f"{name}-student", scratch / f"{name}.bin"
        train(source, "model.type=fasttext", "--teacher", default_run(data, name, scratch), out=student)
        textnn("export", student, "--format", "fasttext", "--out", file)
        labels, texts = zip(*labelled_rows(data / name / "test.tsv.gz"), strict=True)
        given = fasttext.load_model(str(file)).predict(list(texts))[0]
        scores.append(100 * mean(one[0] == f"__label__{label}" for one, label in zip(given, labels, strict=True)))
        row(name, f"{scores[-1]:.1f}% in fastText, within {difference(student, file, list(texts)):.0e} of the run")
    row("mean", f"{mean(scores):.1f}%")


def wheel(data: Path, scratch: Path) -> None:
    run, texts, environment = default_run(data, "mr", scratch), texts_of(data, "mr"), scratch / "environment"
    textnn("export", run, "--format", "wheel", "--out", scratch / "out/reviews")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)

    def megabytes() -> float:
        return sum(path.lstat().st_size for path in environment.rglob("*")) / 1e6

    def python(*arguments: object, given: str = "") -> str:
        return subprocess.check_output([environment / "bin/python", "-I", *map(str, arguments)], input=given, text=True)

    before = megabytes()
    python("-m", "pip", "install", *(scratch / "out/reviews").iterdir())
    row("the wheel and its requirements add", f"{megabytes() - before:.0f} MB")
    code = "import json, reviews; print(reviews.load().probabilities(json.loads(input())).tolist())"
    given = json.loads(python("-c", code, given=json.dumps(texts)))
    row("its probabilities are within", f"{np.abs(Classifier(load_run(run)).probabilities(texts) - given).max():.0e}")
    file = their_file(data, "mr", scratch / "mr.bin", dim=50, minn=3, maxn=5, bucket=500_000, epoch=1)
    peer = [sys.executable, "-I", "-c", f"import fasttext; fasttext.load_model({str(file)!r}).predict(['a film'])"]
    ours = fastest(lambda: python("-c", "import reviews; reviews.load().predict('a film')"))
    row("start, load and predict", f"{ours:.2f} s, and fastText {fastest(lambda: subprocess.check_output(peer)):.2f} s")


if __name__ == "__main__":
    run_checks(__doc__, imported, taught, wheel)
