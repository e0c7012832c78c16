"""What the measuring scripts share."""

import argparse
import compileall
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).parents[1] / "configs"


def parser(description: str | None) -> argparse.ArgumentParser:
    compileall.compile_dir(CONFIGS.with_name("textnn"), quiet=1)  # as pip does for an installed package, and the peers
    arguments = argparse.ArgumentParser(description=description)
    default = os.environ.get("TEXTNN_DATA")
    arguments.add_argument(
        "--data",
        type=lambda path: Path(path).absolute(),
        default=default,
        required=not default,
        help="the folder of data sets that docs/benchmarks.md describes (default: $TEXTNN_DATA)",
    )
    return arguments


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_mb: float


def textnn(*arguments: object, keep_output: bool = True) -> Finished:
    """Run the command in a process of its own, as a user would."""
    command = [sys.executable, "-m", "textnn", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=output if keep_output else subprocess.DEVNULL, stderr=errors)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        return Finished(output.read(), seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


@dataclass(frozen=True)
class Trained:
    result: dict[str, Any]
    """What `train --json` printed."""
    seconds: float
    """Of the whole process."""
    peak_mb: float
    disk_mb: float
    """Without the checkpoint."""


def train(source: object, *arguments: object, out: Path | None = None) -> Trained:
    with tempfile.TemporaryDirectory() as scratch:
        out = out or Path(scratch)
        done = textnn("train", source, *arguments, "--out", out, "--overwrite", "--json")
        size = sum(path.stat().st_size for path in out.iterdir() if path.is_file())
    return Trained(json.loads(done.output), done.seconds, done.peak_mb, size / 1e6)


def row(*cells: object) -> None:
    """A line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def lines(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]


def labelled_rows(path: Path) -> list[tuple[str, str]]:
    """The label and the text of each row."""
    return [(label, text) for label, _, text in (line.partition("\t") for line in lines(path)[1:])]


def run_checks(description: str | None, *checks: Callable[[Path, Path], None]) -> None:
    """Give each check the folder of data sets, and an empty folder of its own."""
    named = {check.__name__: check for check in checks}
    options = parser(description)
    options.add_argument("--only", nargs="+", choices=list(named), default=list(named))
    arguments = options.parse_args()
    header("", "")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            named[name](arguments.data, Path(scratch))
