"""Nested labels: heads that are the levels of one tree, and so are predicted together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .heads import Head, by_head
from .ragged import Array

PATHS, PATH_TEMPERATURE = "paths", "path_temperature"
"""Names among a run's arrays."""
NO_LABEL = -1
_LEAST_PROBABILITY, _LEAD = 1e-30, 1e-3
_MOST_SCORES = 1 << 22  # at a time


class Tree:
    def __init__(self, heads: Sequence[Head], arrays: dict[str, Array]) -> None:
        self._heads, self._temperature = heads, float(arrays[PATH_TEMPERATURE][0])
        self._paths = arrays[PATHS]
        """(paths, levels): the label ids of each path that training had. One that ends early has `NO_LABEL` below."""
        names = [
            [head.labels[label] for head, label in zip(heads, path, strict=True) if label >= 0] for path in self._paths
        ]
        self._starts = {tuple(path[:depth]) for path in names for depth in range(1, len(path) + 1)}

    def together(self, logits: Array) -> Array:
        """From each level's own logits to those that give each label the probability of all the paths through it."""
        step = max(1, _MOST_SCORES // len(self._paths))
        return np.concatenate([self._together(logits[at : at + step]) for at in range(0, len(logits) or 1, step)])

    def _together(self, logits: Array) -> Array:
        rows, (scores, level) = np.arange(len(logits)), np.zeros((2, len(logits), len(self._paths)))
        for head, own, labels in zip(self._heads, by_head(logits, self._heads), self._paths.T, strict=True):
            log_probabilities = np.log(head.probabilities(np.ascontiguousarray(own)).clip(min=_LEAST_PROBABILITY))
            level = np.where(labels >= 0, log_probabilities[:, labels], level)  # a short path counts its end again
            scores += level
        shares = np.exp((scores - scores.max(axis=1, keepdims=True)) / self._temperature)
        levels = []
        for head, labels, best in zip(self._heads, self._paths.T, self._paths[scores.argmax(axis=1)].T, strict=True):
            cells = (rows[:, None] * (len(head.labels) + 1) + labels + 1).ravel()
            totals = np.bincount(cells, shares.ravel(), len(rows) * (len(head.labels) + 1))
            own = np.log(totals.reshape(len(rows), len(head.labels) + 1)[:, 1:].clip(min=_LEAST_PROBABILITY))
            # Many unlikely paths can outweigh the best one. Its label must still lead, or the levels would disagree.
            (outweighed,) = ((best >= 0) & (own.argmax(axis=1) != best)).nonzero()
            own[outweighed, best[outweighed]] = own[outweighed].max(axis=1) + _LEAD
            levels.append((own - (head.offsets or 0)) * head.temperature)
        return np.hstack(levels, dtype=np.float32)

    def trim_paths(self, levels: Sequence[list[Any]]) -> None:
        """Takes away the labels below a level that has none, and those past the end of a path."""
        for row, path in enumerate(zip(*levels, strict=True)):
            if path not in self._starts:
                depth = next(depth for depth in range(len(path)) if path[: depth + 1] not in self._starts)
                for labels in levels[depth:]:
                    labels[row] = None
