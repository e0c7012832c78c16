"""How fast the default classifier answers, beside fastText. Both are timed in turn, in one process and on one thread.

fastText has 50 dimensions, bigrams and, on short texts, character 3-5-grams, and its tokenising in Python is counted.
Each system first reads the training texts, as a model in service would have read others, and is timed on the test
texts. Every round loads our model afresh, so no test text is met twice.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import fasttext
import harness
import peers

import textnn

SETS = ["mr", "banking77", "imdb", "waimai_zh", "languages"]
ROUNDS, SINGLE_TEXTS, WARMING_TEXTS = 5, 1000, 2000
OURS = "import sys, textnn; textnn.load(sys.argv[1]).predict('a great film'); assert 'torch' not in sys.modules"
THEIRS = "import sys, fasttext; fasttext.load_model(sys.argv[1]).predict(['a great film'])"
PEAK = "; print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def prepare(data: Path, models: Path, name: str) -> None:
    """Trains both models, unless the folder holds them."""
    if not (models / name).exists():
        harness.train(data / name / "train.tsv.gz", out=models / name)
    if not (models / f"{name}.bin").exists():
        rows = harness.labelled_rows(data / name / "train.tsv.gz")
        options = {"wordNgrams": 2, "epoch": 5} | ({} if name == "imdb" else {"minn": 3, "maxn": 5})
        peers.train_fasttext(rows, options).save_model(str(models / f"{name}.bin"))


def predictions(data: Path, models: Path, name: str) -> None:
    known, texts = (
        [text for _, text in harness.labelled_rows(data / name / f"{split}.tsv.gz")] for split in ("train", "test")
    )
    known, texts = known[:: -(-len(known) // WARMING_TEXTS)], texts[:: 1 + len(texts) // 5000]
    model = fasttext.load_model(str(models / f"{name}.bin"))

    def theirs(some: list[str]) -> object:
        return model.predict([" ".join(peers.words(text)) for text in some])

    def ours() -> Any:
        (predict := getattr(textnn.load(models / name), "predict"))(known)  # noqa: B009 (it is a classifier)
        return predict

    theirs(known)
    single = texts[:: -(-len(texts) // SINGLE_TEXTS)]
    rounds = []
    for _ in range(ROUNDS):
        os.environ["OMP_NUM_THREADS"] = "1"
        alone = [median(seconds(predict, [text]) for text in single) for predict in (ours(), theirs)]
        bulk = [seconds(ours(), texts), seconds(theirs, texts)]
        os.environ["OMP_NUM_THREADS"] = "2"
        rounds.append([*alone, *(total / len(texts) for total in (*bulk, seconds(ours(), texts)))])
    one, their_one, many, their_many, threaded = (1e6 * median(column) for column in zip(*rounds, strict=True))
    cells = one, their_one, one / their_one, many, their_many, many / their_many, many / threaded
    harness.row(name, *(f"{cell:.3g}" for cell in cells))


def cold_start(models: Path, name: str) -> None:
    def started(code: str, path: Path) -> tuple[float, float]:
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", code + PEAK, path])
        return time.perf_counter() - start, int(peak) / 1e3

    os.environ["OMP_NUM_THREADS"] = "1"
    run = models / name
    rounds = [
        (
            *started(OURS, run),
            started(THEIRS, models / f"{name}.bin")[0],
            harness.textnn("predict", run, "a film").seconds,
        )
        for _ in range(ROUNDS)
    ]
    ours, peak, theirs, command = map(median, zip(*rounds, strict=True))
    size = sum(path.stat().st_size for path in run.iterdir() if path.is_file()) / 1e6
    harness.row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{size:.0f}", f"{peak - size:.0f}", f"{command:.2f}")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--models", type=Path, default=Path("runs/latency"), help="where the models are kept")
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    for name in arguments.sets:
        prepare(arguments.data, arguments.models, name)
    harness.header(
        "µs a text", "one text", "fastText", "ratio", "in bulk", "fastText", "ratio", "two threads, speed-up"
    )
    for name in arguments.sets:
        predictions(arguments.data, arguments.models, name)
    harness.header("A new process", "s", "fastText", "the run, MB", "MB beside it", "`textnn predict`, s")
    for name in arguments.sets:
        cold_start(arguments.models, name)


if __name__ == "__main__":
    main()
