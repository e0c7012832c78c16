"""`textnn filter` beside a Python loop round fastText, and the start of `textnn predict`, as whole processes."""

import gzip
import json
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from statistics import median

import harness
import peers

SHARD_BYTES, SHARDS = 25_000_000, 4
LOOP = """
import gzip, json, pathlib, sys
import fasttext, peers

model = fasttext.load_model(sys.argv[1])
for path in sorted(pathlib.Path(sys.argv[2]).iterdir()):
    with gzip.open(path, "rt") as shard, gzip.open(pathlib.Path(sys.argv[3], path.name), "wt", 2) as kept:
        for line in shard:
            (label,), _ = model.predict([" ".join(peers.words(json.loads(line)["text"]))])
            if label == ["__label__" + sys.argv[4]]:
                kept.write(line)
"""


def write_shards(reviews: Path, folder: Path) -> None:
    """100 MB of JSON before it is compressed."""
    rows = enumerate(cycle(harness.labelled_rows(reviews)))
    folder.mkdir()
    for number in range(SHARDS):
        with gzip.open(folder / f"{number}.jsonl.gz", "wb", 6) as shard:
            while shard.tell() < SHARD_BYTES:
                row, (_, text) = next(rows)
                shard.write(json.dumps({"id": row, "text": text, "meta": {"source": "imdb"}}).encode() + b"\n")


def prepare(data: Path, folder: Path) -> None:
    """Each model and the shards, unless an earlier call left them there."""
    import fasttext

    if not (folder / "run/model.json").exists():
        harness.train(data / "imdb/train.tsv.gz", out=folder / "run")
    if not (folder / "fasttext.bin").exists():
        rows = harness.labelled_rows(data / "imdb/train.tsv.gz")
        lines = (f"__label__{label} {' '.join(peers.words(text))}\n" for label, text in rows)
        (folder / "train.txt").write_text("".join(lines), encoding="utf-8")
        options = {"lr": 0.5, "dim": 50, "bucket": 500_000, "wordNgrams": 2, "thread": 11, "verbose": 0}
        fasttext.train_supervised(str(folder / "train.txt"), **options).save_model(str(folder / "fasttext.bin"))
    if not (folder / "shards").exists():
        write_shards(data / "imdb/test.tsv.gz", folder / "shards")


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("folder", type=Path, help="where the models and the shards are kept between calls")
    options.add_argument("--repeats", type=int, default=3)
    arguments = options.parse_args()
    folder = arguments.folder.absolute()
    prepare(arguments.data, folder)
    label = max(label for label, _ in harness.labelled_rows(arguments.data / "imdb/train.tsv.gz"))
    ours, theirs, starts = [], [], []
    for _ in range(arguments.repeats):
        for receipt in folder.glob("kept/.textnn/*"):
            receipt.unlink()
        shards = "--input", folder / "shards", "--output", f"{folder}/kept/"
        ours.append(harness.textnn("filter", folder / "run", *shards, "--label", label, "--min", 0.5))
        (folder / "looped").mkdir(exist_ok=True)
        start = time.perf_counter()
        loop = folder / "fasttext.bin", folder / "shards", folder / "looped", label
        subprocess.run([sys.executable, "-c", LOOP, *loop], cwd=Path(__file__).parent, check=True)
        theirs.append(time.perf_counter() - start)
        starts.append(harness.textnn("predict", folder / "run", "a fine film").seconds)
    if ours:
        seconds = median(done.seconds for done in ours)
        harness.header("", "textnn", "Python and fastText", "Ratio")
        harness.row(
            "`filter`, 100 MB", f"{seconds:.1f} s", f"{median(theirs):.1f} s", f"{seconds / median(theirs):.2f}"
        )
        harness.row("`predict RUN TEXT`", f"{median(starts):.2f} s", "", "")
        print(ours[0].output, end="")


if __name__ == "__main__":
    main()
