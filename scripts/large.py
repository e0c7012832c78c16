"""A corpus of 2 GB and a tenth of it: memory that no file backs, time per token, and how soon a second run starts.

It reads /proc, so it needs Linux, and it needs about 25 GB of temporary disk.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import harness

STEPS = 2000


def write_corpus(data: Path, path: Path, size: float) -> int:
    """imdb's sentences, over and over, and the number of their words.

    Each round spells "ing" and "ly" in its own way, and every fourth row has a word of its own, so the distinct
    words and n-grams grow with the corpus. A .tsv has each review's label beside its sentences.
    """
    reviews = harness.labelled_rows(data / "imdb/train.tsv.gz")
    rows = [(label, line) for label, text in reviews for line in re.split(r"(?<=[.!?]) ", text) if line.strip()]
    labelled, words, serial = path.suffix == ".tsv", 0, count()
    with path.open("w", encoding="utf-8") as file:
        file.write("label\ttext\n" * labelled)
        for turn in count():
            for first in range(0, len(rows), 10_000):
                if file.tell() >= size:
                    return words
                for label, line in rows[first : first + 10_000]:
                    number = next(serial)
                    line = line.replace("ing ", f"ing{turn} ").replace("ly ", f"ly{turn} ")
                    line += f" r{turn}" if number % 4 else f" u{number:x}"
                    words += line.count(" ") + 1
                    file.write(f"{label}\t{line}\n" if labelled else f"{line}\n")
    raise AssertionError


@dataclass
class Watched:
    started: float = 0.0
    """Seconds until the first step."""
    seconds: float = 0.0
    stepping: float = 0.0
    peak_mb: float = 0.0


def watch(corpus: Path, scratch: Path, finish: bool) -> Watched:
    """Train with no config, reading the process's memory a hundred times a second."""
    out = scratch / "run"
    command = [sys.executable, "-m", "textnn", "train", str(corpus), f"train.max_steps={STEPS}"]
    command += ["--out", str(out), "--overwrite"]
    environment = os.environ | {"TEXTNN_CACHE": str(scratch / "cache")}
    found, start, said = Watched(), time.perf_counter(), []
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment)

    def listen() -> None:
        for line in child.stderr or ():
            said.append(line)
            if "steps an epoch" in line and not found.started:
                found.started = time.perf_counter() - start

    listener = threading.Thread(target=listen)
    listener.start()
    while child.poll() is None:
        sizes = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        found.peak_mb = max(found.peak_mb, sum(map(int, sizes)) * 1024 / 1e6)
        if found.started and not finish:
            child.kill()
        time.sleep(0.01)
    found.seconds = time.perf_counter() - start
    listener.join()
    if found.started and not finish:
        return found
    if child.returncode:
        sys.exit("".join(said))
    last = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
    found.stepping = last["seconds"] / last["step"]
    return found


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=["classifier", "lm"], default=["classifier", "lm"])
    parser.add_argument("--gb", nargs="+", type=float, default=[0.2, 2.0])
    arguments = parser.parse_args()
    harness.header(
        "", "Peak MB", "Encoding, s", "ns a word", "ms a step", "Whole run, s", "Second run starts, s", "Cache, GB"
    )
    for kind in arguments.only:
        for size in arguments.gb:
            with tempfile.TemporaryDirectory() as name:
                scratch = Path(name)
                corpus = scratch / ("corpus.txt" if kind == "lm" else "corpus.tsv")
                words = write_corpus(arguments.data, corpus, size * 1e9)
                first, second = watch(corpus, scratch, finish=True), watch(corpus, scratch, finish=False)
                disk = sum(path.stat().st_size for path in scratch.rglob("*.arrow"))
            harness.row(
                f"{kind}, {size:g} GB",
                f"{max(first.peak_mb, second.peak_mb):,.0f}",
                f"{first.started:.0f}",
                f"{first.started / words * 1e9:.0f}",
                f"{first.stepping * 1e3:.1f}",
                f"{first.seconds:.0f}",
                f"{second.started:.1f}",
                f"{disk / 1e9:.1f}",
            )


if __name__ == "__main__":
    main()
