"""How fast the default classifier answers, beside fastText. Both are timed in turn, in one process and on one thread.

fastText has 50 dimensions, bigrams and, on short texts, character 3-5-grams, and its tokenising in Python is counted.
Each system first reads the training texts, as a model in service would have read others, and is timed on the test
texts. Every round loads our model afresh, so no test text is met twice. A time is the median of the rounds', and a
ratio is the median of the rounds' ratios.
"""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import fasttext
import harness
import peers

import textnn
from textnn.runtime import native

SETS = ["mr", "banking77", "imdb", "waimai_zh", "languages"]
ROUNDS, SINGLE_TEXTS, WARMING_TEXTS = 9, 1000, 2000
TREE_LABELS, TREE_TEXTS = 20_000, 2000
OURS = "import sys, textnn; textnn.load(sys.argv[1]).predict('a great film'); assert 'torch' not in sys.modules"
THEIRS = "import sys, fasttext; fasttext.load_model(sys.argv[1]).predict(['a great film'])"
PEAK = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"

Predict = Callable[[list[str]], object]


def seconds(predict: Predict, texts: list[str]) -> float:
    start = time.perf_counter()
    predict(texts)
    return time.perf_counter() - start


def singly(predict: Predict, texts: list[str]) -> float:
    """The median text's microseconds."""
    return 1e6 * median(seconds(predict, [text]) for text in texts[:: -(-len(texts) // SINGLE_TEXTS)])


def in_bulk(predict: Predict, texts: list[str]) -> float:
    """Microseconds of processor time for each text."""
    start = time.thread_time()
    predict(texts)
    return 1e6 * (time.thread_time() - start) / len(texts)


def side_by_side(ours: Callable[[], float], theirs: Callable[[], float]) -> list[str]:
    """Our time, theirs, and the ratio."""
    rounds = [(ours(), theirs()) for _ in range(ROUNDS)]
    times = [f"{median(column):.3g}" for column in zip(*rounds, strict=True)]
    return [*times, f"{median(our_time / their_time for our_time, their_time in rounds):.2f}"]


def three_ways(ours: Callable[[], Any], theirs: Callable[..., object], texts: list[str]) -> list[str]:
    """For one text, for its top three labels, and in bulk. `ours` gives a model's `predict`."""
    return [
        *side_by_side(lambda: singly(ours(), texts), lambda: singly(theirs, texts)),
        *side_by_side(lambda: singly(partial(ours(), top_k=3), texts), lambda: singly(partial(theirs, k=3), texts)),
        *side_by_side(lambda: in_bulk(ours(), texts), lambda: in_bulk(theirs, texts)),
    ]


def load(run: Path) -> Any:
    return textnn.load(run)


def texts_of(path: Path) -> list[str]:
    return [text for _, text in harness.labelled_rows(path)]


def prepare(data: Path, models: Path, name: str) -> None:
    """Trains both models, unless the folder holds them."""
    if not (models / name).exists():
        harness.train(data / name / "train.tsv.gz", out=models / name)
    if not (models / f"{name}.bin").exists():
        rows = harness.labelled_rows(data / name / "train.tsv.gz")
        options = {"wordNgrams": 2, "epoch": 5} | ({} if name == "imdb" else {"minn": 3, "maxn": 5})
        peers.train_fasttext(rows, options).save_model(str(models / f"{name}.bin"))


def predictions(data: Path, models: Path, name: str) -> None:
    known, texts = texts_of(data / name / "train.tsv.gz"), texts_of(data / name / "test.tsv.gz")
    known, texts = known[:: -(-len(known) // WARMING_TEXTS)], texts[:: 1 + len(texts) // 5000]
    model = fasttext.load_model(str(models / f"{name}.bin"))

    def theirs(some: list[str], k: int = 1) -> object:
        return model.predict([" ".join(peers.words(text)) for text in some], k)

    def ours() -> Any:
        predict = load(models / name).predict
        predict(known)
        return predict

    def on_threads(count: int) -> float:
        os.environ["OMP_NUM_THREADS"] = str(count)
        return seconds(ours(), texts)

    theirs(known)
    *_, speed_up = side_by_side(lambda: on_threads(1), lambda: on_threads(2))
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.row(name, *three_ways(ours, theirs, texts), speed_up)


def tree_rows() -> list[tuple[str, str]]:
    """Generated: a label's texts hold its own word, among a few of a thousand words that tell nothing."""
    draw = random.Random(0)
    labels = [*range(TREE_LABELS)] * 20
    draw.shuffle(labels)
    noise = [f"n{number}" for number in range(1000)]
    return [(str(label), " ".join([f"w{label}", *draw.choices(noise, k=5)])) for label in labels]


def label_tree(models: Path) -> None:
    """An imported model with a hierarchical softmax. It is sure of its labels, which makes fastText's search short."""
    rows, file, run = tree_rows(), models / "hs.bin", models / "hs"
    if not run.exists():
        peers.train_fasttext(rows[TREE_TEXTS:], {"loss": "hs", "epoch": 40}).save_model(str(file))
        harness.textnn("import", file, "--out", run)
    texts = [text for _, text in rows[:TREE_TEXTS]]
    ours, theirs = load(run), fasttext.load_model(str(file))
    os.environ["OMP_NUM_THREADS"] = "1"
    pairs = zip(ours.predict(texts), theirs.predict(texts)[0], strict=True)
    agreement = mean(labels[0] == f"__label__{prediction.label}" for prediction, labels in pairs)
    times = three_ways(lambda: ours.predict, theirs.predict, texts)
    harness.row(f"`hs`, {len(ours.labels):,} labels", *times, f"{agreement:.2%}")


def started(code: str, path: Path) -> tuple[float, float]:
    """The seconds and the peak MB of a new process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", code + PEAK, path])
    return time.perf_counter() - start, int(peak) / 1e3


def cold_start(models: Path, name: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    run = models / name
    times = side_by_side(lambda: started(OURS, run)[0], lambda: started(THEIRS, models / f"{name}.bin")[0])
    command = median(harness.textnn("predict", run, "a film").seconds for _ in range(ROUNDS))
    size = sum(path.stat().st_size for path in run.iterdir() if path.is_file()) / 1e6
    harness.row(name, *times, f"{size:.0f}", f"{started(OURS, run)[1] - size:.0f}", f"{command:.2f}")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--models", type=Path, default=Path("runs/latency"), help="where the models are kept")
    parser.add_argument("--sets", nargs="*", default=SETS)
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets:
        prepare(arguments.data, arguments.models, name)
    print(f"The kernels use {native.kernels.simd_path()}.")
    ways = [cell for way in ("one text", "`top_k=3`", "in bulk") for cell in (way, "fastText", "ratio")]
    harness.header("µs a text", *ways, "two threads, speed-up")
    for name in arguments.sets:
        predictions(arguments.data, arguments.models, name)
    harness.header("An imported model", *ways, "the same best label")
    label_tree(arguments.models)
    harness.header("A new process", "s", "fastText", "ratio", "the run, MB", "MB beside it", "`textnn predict`, s")
    for name in arguments.sets:
        cold_start(arguments.models, name)


if __name__ == "__main__":
    main()
