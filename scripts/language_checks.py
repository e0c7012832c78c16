"""Language models at work: beside KenLM, with --fast, as a filter, and on a big corpus. Run it on one thread."""

import os
import random
import re
import string
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import harness
import numpy as np
from large import write_corpus
from scipy.stats import mannwhitneyu, spearmanr

import textnn
from textnn.runtime.language_model import LanguageModel, Score

KN = "model.type=kneser_ney"


def trained(out: Path, *arguments: object) -> LanguageModel:
    harness.train(*arguments, out=out)
    model = textnn.load(out)
    assert isinstance(model, LanguageModel)
    return model


def seconds(*works: Callable[[], object], rounds: int) -> list[float]:
    """The median processor time of each. They take turns, after a round of warming up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, own in zip(works, times, strict=True):
            start = time.process_time()
            work()
            own.append(time.process_time() - start)
    return [median(own[1:]) for own in times]


def sentences(data: Path, side: str) -> list[str]:
    reviews = (text.replace("<br />", " ") for _, text in harness.labelled_rows(data / f"imdb/{side}.tsv.gz"))
    return [line.strip() for review in reviews for line in re.split(r"(?<=[.!?]) ", review) if line.strip()]


def imdb_text(data: Path, scratch: Path) -> Path:
    (scratch / "imdb.txt").write_text("\n".join(sentences(data, "train")), encoding="utf-8")
    return scratch / "imdb.txt"


def beside_kenlm(data: Path, scratch: Path) -> None:
    import kenlm

    harness.train(data / "ptb/train.txt.gz", KN, "model.min_counts=[1, 1, 2]", out=scratch / "pruned")
    ours = trained(scratch / "whole", data / "ptb/train.txt.gz", KN)
    for name in ("whole", "pruned"):
        harness.textnn("export", scratch / name, "--format", "arpa", "--out", scratch / f"{name}.arpa")
    theirs, lines = kenlm.Model(str(scratch / "whole.arpa")), harness.lines(data / "ptb/test.txt.gz")
    works = (lambda: list(map(theirs.score, lines))), (lambda: ours.score(lines)), lambda: list(map(ours.score, lines))
    times = seconds(*works, rounds=41)
    harness.row("µs a line: KenLM, bulk, one line", ", ".join(f"{1e6 * t / len(lines):.2f}" for t in times))

    pruned = scratch / "pruned.arpa"
    pruned.write_text(re.sub(r"\t-?0\n", "\n", pruned.read_text(encoding="utf-8")), encoding="utf-8")
    harness.textnn("import", pruned, "--out", scratch / "imported")
    imported, theirs = textnn.load(scratch / "imported"), kenlm.Model(str(pruned))
    assert isinstance(imported, LanguageModel)
    found = [token.log_prob for s in imported.score(lines, True, False) for token in s.per_token or ()]
    wanted = [score * np.log(10) for line in lines for score, _, _ in theirs.full_scores(line)]
    harness.row("A pruned ARPA file: greatest difference in a token", f"{np.abs(np.subtract(found, wanted)).max():.0e}")


def import_memory(data: Path, scratch: Path) -> None:
    """A child's peak counts its parent's, so this comes before the checks that load models."""
    run = harness.train(data / "ptb/train.txt.gz", KN, out=scratch / "run")
    harness.textnn("export", scratch / "run", "--format", "arpa", "--out", scratch / "model.arpa")
    done = harness.textnn("import", scratch / "model.arpa", "--out", scratch / "imported")
    harness.row("Importing ptb's 5-gram: peak MB, the run's MB", f"{done.peak_mb:,.0f}, {run.disk_mb:,.0f}")


def compare_fast(name: str, model: LanguageModel, lines: list[str]) -> None:
    def perplexity(scores: list[Score]) -> float:
        return float(np.exp(-sum(s.log_prob for s in scores) / sum(s.tokens for s in scores)))

    exact, fast = (model.score(lines, spelling=False, fast=fast) for fast in (False, True))
    ranks = spearmanr([s.perplexity for s in exact], [s.perplexity for s in fast]).statistic
    harness.row(f"{name}: perplexity, exact and fast", f"{perplexity(exact):.2f}, {perplexity(fast):.2f}")
    harness.row(f"{name}: rank correlation of lines", f"{ranks:.4f}")
    some = lines[:300]
    times = seconds(lambda: model.score(some), lambda: model.score(some, fast=True), rounds=3)
    tokens = sum(score.tokens for score in exact[:300])
    harness.row(f"{name}: tokens a second, exact and fast", ", ".join(f"{tokens / t:,.0f}" for t in times))


def fast_ptb(data: Path, scratch: Path) -> None:
    compare_fast("ptb", trained(scratch, data / "ptb/train.txt.gz"), harness.lines(data / "ptb/test.txt.gz"))


def fast_imdb(data: Path, scratch: Path) -> None:
    """The speed does not depend on how long it trains."""
    model = trained(scratch / "run", imdb_text(data, scratch), "train.max_steps=200", "data.split.valid=0.002")
    compare_fast("imdb", model, sentences(data, "test")[:1000])


def fluency(data: Path, scratch: Path) -> None:
    model, draw = trained(scratch / "run", imdb_text(data, scratch), KN), random.Random(0)
    real = draw.sample([words for line in sentences(data, "test") if len(words := line.split()) >= 5], 2000)
    others = {
        "shuffled words": [draw.sample(words, len(words)) for words in real],
        "random letters": [["".join(draw.choices(string.ascii_lowercase, k=len(w))) for w in words] for words in real],
    }
    for name, other in others.items():
        figures = ([s.fluency for s in model.score(map(" ".join, some), fluency=True)] for some in (real, other))
        harness.row(f"AUC of fluency against {name}", f"{mannwhitneyu(*figures).statistic / len(real) ** 2:.3f}")


def big_corpus(data: Path, scratch: Path) -> None:
    """Memory that no file backs. It reads /proc, so it needs Linux."""
    words = write_corpus(data, scratch / "big.txt", 1e9)
    command = [sys.executable, "-m", "textnn", "train", str(scratch / "big.txt"), KN, "model.min_counts=[1, 2, 3]"]
    start = time.perf_counter()
    child = subprocess.Popen([*command, "--out", scratch / "run"], env=os.environ | {"TEXTNN_CACHE": str(scratch)})
    peak = 0
    while child.poll() is None:
        sizes = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        peak = max(peak, sum(map(int, sizes)))
        time.sleep(0.02)
    if child.returncode:
        sys.exit("training failed")
    size = sum(path.stat().st_size for path in (scratch / "run").iterdir() if path.is_file())
    figures = f"{peak * 1024 / 1e6:,.0f}, {size / 1e6:,.0f}, {time.perf_counter() - start:,.0f}"
    harness.row(f"A 5-gram on {words:,} words: peak MB, the run's MB, seconds", figures)


if __name__ == "__main__":
    harness.run_checks(__doc__, import_memory, beside_kenlm, fast_ptb, fast_imdb, fluency, big_corpus)
