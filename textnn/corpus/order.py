"""The order of an epoch's batches: a function of the seed and the epoch alone, so a run can resume anywhere."""

from collections.abc import Iterator

import numpy as np

from textnn.text.ragged import Array

_WINDOW = 1 << 22  # examples that are shuffled together, which bounds the memory


def batches(examples: int, size: int, seed: int, epoch: int, skip: int = 0) -> Iterator[Array]:
    """Shuffle blocks of one batch's size, then the examples within each window of blocks."""
    whole, count = examples // size, -(-examples // size)
    blocks = np.append(np.random.default_rng([seed, epoch]).permutation(whole), np.arange(whole, count))
    per_window = max(1, _WINDOW // size)
    for first in range(skip - skip % per_window, count, per_window):
        window = (blocks[first : first + per_window, None] * size + np.arange(min(size, examples))).ravel()
        window = np.random.default_rng([seed, epoch, first + 1]).permutation(window[window < examples])
        for start in range(max(0, skip - first) * size, len(window), size):
            yield window[start : start + size]
