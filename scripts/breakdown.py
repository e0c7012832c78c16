"""Where a training step's time goes, and how far the step is from this machine's limit.

The limit is the step's multiply-adds at the speed of a large matrix product in its precision, plus its traffic at the
speed of memory. The traffic is Adam's: each value that a step updates, and its two moments, are read once and written
once. The exact softmax computes its gradient together with its loss, so that counts as forward.
"""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import harness
import numpy as np
import torch
from benchmark import CASES, MODELS, TRAINING, files

from textnn.config.training import TrainConfig
from textnn.models.build import build
from textnn.models.language.ngram_lm import NgramLM
from textnn.models.ops.bags import distinct
from textnn.models.ops.devices import Workspace
from textnn.models.table import Tape
from textnn.runtime import progress
from textnn.runtime.heads import logit_count
from textnn.runtime.ragged import Array
from textnn.training.fit import _task
from textnn.training.job import prepare
from textnn.training.optimizer import Optimizer
from textnn.training.plan import Plan
from textnn.training.process import seeded
from textnn.training.schedule import batches
from textnn.training.setup import set_up
from textnn.training.tasks import Classification, LanguageModelling, Task

STEPS = 150


def best_seconds(work: Callable[[], object]) -> float:
    marks = [time.perf_counter()]
    for _ in range(10):
        work()
        marks.append(time.perf_counter())
    return float(np.diff(marks).min())


def machine(dtype: torch.dtype) -> tuple[float, float]:
    """Multiply-adds a second, and bytes a second that are read or written beyond the caches."""
    square, product = torch.randn(2, 1536, 1536, dtype=dtype)
    long = torch.zeros(1 << 27)
    products = len(square) ** 3 / best_seconds(lambda: torch.mm(square, square, out=product))
    return products, 2 * long.nbytes / best_seconds(lambda: long.add_(1))


def task_of(name: str, folder: Path) -> tuple[Task, TrainConfig]:
    kind = CASES[name][0]
    keys = TRAINING | {"data.train": files(name, folder)[0], "train.device": "cpu"}
    job = prepare(Plan.of(MODELS[kind], keys | ({"train.batch_size": 512} if kind == "ngram_lm" else {})))
    setup = set_up(job, job.splits.train)
    model = build(job.config.model, setup.featurizers[0], logit_count(job.heads))
    return _task(model, setup, 0, None), setup.job.config.train


def batch_sizes(task: Task, examples: Array) -> tuple[int, int, int]:
    """Make the batch as `Task.loss` does, and count its inputs to the layers, its tokens and its distinct words."""
    if isinstance(task, LanguageModelling):
        model = task.network
        assert isinstance(model, NgramLM)
        ids = model._merged(model.training_query(task.train, examples)).words
        inputs = len(ids) // model.config.context
    else:
        assert isinstance(task, Classification)
        inputs, ids = len(examples), task.train.fields.take(examples).words.ids
    return inputs, len(ids), len(distinct(ids)[0])


def necessary(optimizer: Optimizer, inputs: int, tokens: int, words: int) -> tuple[int, int]:
    """The multiply-adds and the bytes of a step."""
    products = values = 0
    for name, weight in optimizer.parameters.items():
        by_row = optimizer.tables.get(name) in optimizer.sparse
        values += words * weight.shape[1] if by_row else weight.numel()
        if weight.dim() == 3:  # filters meet each distinct word, then two gradients come from each text's winners
            products += (words + 2 * inputs) * weight.numel() + tokens * weight.shape[0] * weight.shape[1]
        elif not by_row:  # a layer's output, and two gradients
            products += 3 * inputs * weight.numel()
    return products, 6 * 4 * values


def measure(name: str, folder: Path) -> None:
    task, config = task_of(name, folder)
    kind, data, *_ = CASES[name]
    bfloat16 = config.precision == "bfloat16" and kind != "dan"
    optimizer, workspace = Optimizer(task.model, config, task.whole_tables), Workspace(bfloat16)
    times, needs = [], []
    for step, examples in enumerate(islice(batches(task.examples, task.batch_size, 0, 0), STEPS)):
        tape, marks = Tape(optimizer.sparse, workspace), [time.perf_counter()]
        sizes = batch_sizes(task, examples)
        marks.append(time.perf_counter())
        loss, _ = task.loss(examples, tape)
        marks.append(time.perf_counter())
        loss.backward()
        marks.append(time.perf_counter())
        optimizer.step(tape, 1.0, step)
        times.append(1000 * np.diff([*marks, time.perf_counter()]))
        needs.append(necessary(optimizer, *sizes))
    parts = np.median(times, axis=0)
    parts[1] -= parts[0]  # `Task.loss` made the batch again
    need, speeds = np.mean(needs, axis=0), np.array(machine(torch.bfloat16 if bfloat16 else torch.float32))
    limit = 1000 * (need / speeds).sum()
    harness.row(
        f"{kind} on {data}",
        *(f"{ms:.2f}" for ms in (*parts, parts.sum())),
        *(f"{count / 1e6:,.0f} at {speed / 1e9:.0f}" for count, speed in zip(need, speeds, strict=True)),
        f"{limit:.2f}",
        f"{parts.sum() / limit:.1f}x",
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    arguments = parser.parse_args()
    times = "batching and ids, ms", "forward", "backward", "optimiser", "step"
    harness.header("", *times, "M multiply-adds at G/s", "MB at GB/s", "limit, ms", "step over limit")
    with progress.quiet(), seeded(0, torch.device("cpu")):
        for name in arguments.only:
            measure(name, arguments.data)


if __name__ == "__main__":
    main()
