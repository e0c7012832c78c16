"""Large data and rough treatment: memory, how reading grows, a million rows, and kills at random moments."""

import random
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np


def cnn(data: Path, scratch: Path) -> None:
    keys = "model.embedding.dim=300", "model.widths=[3,4,5]", "train.batch_size=50", "train.epochs=1"
    run = harness.train(harness.CONFIGS / "cnn.yaml", f"data.train={data / 'imdb/train.tsv.gz'}", *keys)
    harness.row("Peak memory of a 300-wide CNN on imdb", f"{run.peak_mb:,.0f} MB")


def reading(data: Path, scratch: Path) -> None:
    header, *rows = harness.lines(data / "imdb/train.tsv.gz")
    times = []
    for copies in (1, 10):
        (scratch / "rows.tsv").write_text("\n".join([header, *rows * copies]), encoding="utf-8")
        times.append(harness.textnn("inspect", scratch / "rows.tsv").seconds)
    harness.row("Reading and tokenising imdb; ten times imdb", "{:.1f} s; {:.1f} s".format(*times))


def million(data: Path, scratch: Path) -> None:
    """Twelve words a row: three from its label's own twenty, and nine of 50,000 drawn by Zipf's law."""
    draw, rows, size = np.random.default_rng(0), 10**6, 50_000
    labels = draw.integers(2000, size=rows)
    zipf = 1 / np.arange(1, size + 1)
    own = draw.integers(size, size=(2000, 20))[labels[:, None], draw.integers(20, size=(rows, 3))]
    words = draw.permuted(np.hstack([own, draw.choice(size, (rows, 9), p=zipf / zipf.sum())]), axis=1)
    with (scratch / "rows.tsv").open("w") as file:
        file.write("label\ttext\n")
        file.writelines(f"c{y}\tw{' w'.join(map(str, row.tolist()))}\n" for y, row in zip(labels, words, strict=True))
    run = harness.train(scratch / "rows.tsv")
    cost = f"{run.seconds:.0f} s, {run.peak_mb:,.0f} MB of memory, {run.disk_mb:.0f} MB on disk"
    harness.row("A million generated rows, 2,000 labels", f"{cost}, accuracy {run.result['valid']['accuracy']:.1%}")


def kills(data: Path, scratch: Path) -> None:
    """The default recipe, saving five times a second. A run ends after a few kills, so several take turns."""
    arguments = [str(data / "trec/train.tsv.gz"), "train.checkpoint_seconds=0.2"]
    harness.train(*arguments, out=scratch / "whole")
    draw, stages = random.Random(0), list[str]()
    while len(stages) < 20:
        stages += killed_until_done(arguments, scratch / f"broken-{len(stages)}", draw)
    same = len({path.read_bytes() for path in scratch.glob("*/model.safetensors")}) == 1
    harness.row(
        f"{len(stages)} kills, in {', '.join(sorted(set(stages)))}", "identical weights" if same else "DIFFERENT"
    )


def killed_until_done(arguments: list[str], out: Path, draw: random.Random) -> list[str]:
    """The stage that each kill found it in."""
    command = [sys.executable, "-m", "textnn", "train", *arguments, "--out", str(out), "--resume"]
    stages = list[str]()

    def latest() -> tuple[int, str]:
        saved = (out / "checkpoint").glob("*.safetensors")
        return max(((path.stat().st_mtime_ns, path.stem) for path in saved), default=(0, ""))

    while not (out / "model.json").exists():
        before = latest()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while child.poll() is None and latest() == before:
            time.sleep(0.01)
        time.sleep(draw.uniform(0, 0.5))
        if child.poll() is None:
            stages.append(latest()[1])
        elif child.returncode:
            sys.exit(f"{' '.join(command)} failed")
        child.kill()
        child.wait()
    harness.textnn(*command[3:])
    return stages


if __name__ == "__main__":
    harness.run_checks(__doc__, cnn, reading, million, kills)
