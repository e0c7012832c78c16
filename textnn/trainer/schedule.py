"""The learning rate and the order of batches: functions of the seed and the step alone, so a run resumes anywhere."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from textnn.config.training import Anneal, Exponential, InverseTime, Plateau, ScheduleConfig, Step
from textnn.runtime.ragged import Array

_WINDOW = 1 << 22  # examples that are shuffled together, which bounds the memory


def rate_at(schedule: ScheduleConfig, step: int, steps_per_epoch: int, epochs: int, plateaus: int) -> float:
    """What the learning rates are multiplied by, after `step` steps."""
    warmup = schedule.warmup_steps
    rate = min(1.0, (step + 1) / warmup) if warmup else 1.0
    match schedule:
        case Step():
            return rate * schedule.factor ** (step // (schedule.every * steps_per_epoch))
        case Exponential():
            return rate * schedule.factor ** (step / steps_per_epoch)
        case InverseTime():
            return rate / (1 + schedule.decay * step)
        case Plateau():
            return rate * schedule.factor**plateaus
        case Anneal():
            done = max(0, step - warmup) / max(1, epochs * steps_per_epoch - warmup)
            left = 1 - done if schedule.type == "linear" else (1 + math.cos(math.pi * done)) / 2
            return rate * (schedule.floor + (1 - schedule.floor) * left)
    return rate


def batches_from(step: int, examples: int, size: int, seed: int) -> Iterator[Array]:
    """Those of this step and all later ones, from epoch to epoch."""
    first_epoch, done = divmod(step, -(-examples // size))
    for epoch in count(first_epoch):
        yield from batches(examples, size, seed, epoch, skip=done if epoch == first_epoch else 0)


def batches(examples: int, size: int, seed: int, epoch: int, skip: int = 0) -> Iterator[Array]:
    """Shuffle blocks of one batch's size, then the examples within each window of blocks."""
    whole, total = examples // size, -(-examples // size)
    blocks = np.append(np.random.default_rng([seed, epoch]).permutation(whole), np.arange(whole, total))
    per_window = max(1, _WINDOW // size)
    for first in range(skip - skip % per_window, total, per_window):
        window = (blocks[first : first + per_window, None] * size + np.arange(min(size, examples))).ravel()
        window = np.random.default_rng([seed, epoch, first + 1]).permutation(window[window < examples])
        for start in range(max(0, skip - first) * size, len(window), size):
            yield window[start : start + size]
