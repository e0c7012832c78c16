"""Two ranks on loopback against one process: the loss, the traffic of a step, and a rank that is killed."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import harness
import psutil
from benchmark import CASES, MODELS, TRAINING, files

STEPS = 100
TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"


def start(ranks: int, *arguments: object, restarts: int = 0) -> "subprocess.Popen[str]":
    """Every process has one thread, so a second rank stands for a second machine."""
    launcher = [*TORCHRUN.split(), "--local-addr", "127.0.0.1", "--max-restarts", restarts] if ranks > 1 else []
    command = map(str, [sys.executable, *launcher, "-m", "textnn", "train", *arguments, "--json"])
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return subprocess.Popen(list(command), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)


def finish(child: "subprocess.Popen[str]", out: Path) -> dict[str, Any]:
    """The last line of the run's metrics."""
    errors = child.communicate()[1]
    if child.returncode:
        sys.exit(errors)
    return json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])


def config(name: str, data: Path, scratch: Path) -> list[str]:
    kind = CASES[name][0]
    (scratch / "config.yaml").write_text(json.dumps(MODELS[kind]))
    keys = TRAINING | {"data.train": files(name, data)[0], "model.dropout": 0}
    keys |= {"train.batch_size": 512} if kind == "ngram_lm" else {}
    return [str(scratch / "config.yaml"), *(f"{key}={value}" for key, value in keys.items())]


def compare(name: str, data: Path, scratch: Path, *keys: str) -> None:
    out = scratch / "run"
    arguments = [*config(name, data, scratch), f"train.max_steps={STEPS}", *keys, "--out", out, "--overwrite"]
    one, two = (finish(start(ranks, *arguments), out) for ranks in (1, 2))
    times = (f"{1000 * record['seconds'] / STEPS:.1f}" for record in (one, two))
    difference = f"{abs(one['train_loss'] - two['train_loss']):.0e}"
    harness.row(" ".join([name, *keys]), difference, f"{two['bytes_per_step'] / 1e6:.1f}", *times)


def kill(rank: int, data: Path, scratch: Path) -> None:
    arguments = [*config("cnn-mr", data, scratch), "model.dropout=0.5", "train.epochs=2", "train.checkpoint_seconds=1"]
    whole, broken = scratch / "whole", scratch / f"broken{rank}"
    finish(start(2, *arguments, "--out", whole, "--resume"), whole)
    child = start(2, *arguments, "--out", broken, "--resume", restarts=1)
    while child.poll() is None and not any(broken.glob("checkpoint/*.safetensors")):
        time.sleep(0.05)
    next(worker for worker in psutil.Process(child.pid).children() if worker.environ()["RANK"] == str(rank)).kill()
    finish(child, broken)
    same = (whole / "model.safetensors").read_bytes() == (broken / "model.safetensors").read_bytes()
    print(f"Rank {rank} killed, and restarted by torchrun: {'identical' if same else 'DIFFERENT'} weights")


def main() -> None:
    data = harness.parser(__doc__).parse_args().data
    harness.header("", "Difference in loss", "MB a step", "One process, ms a step", "Two ranks")
    with tempfile.TemporaryDirectory() as scratch:
        for name in CASES:
            compare(name, data, Path(scratch))
        compare("cnn-imdb", data, Path(scratch), "train.batch_size=200")
        compare("lm-ptb", data, Path(scratch), "train.batch_size=2048")
        for rank in (0, 1):
            kill(rank, data, Path(scratch))


if __name__ == "__main__":
    main()
