"""Nested labels: whether the label columns are the levels of one tree, and its paths."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from textnn.corpus.examples import Examples, LabelColumn
from textnn.corpus.targets import Targets
from textnn.metrics.outcomes import mean_loss
from textnn.objectives import objective_of, targets_of
from textnn.objectives.minimum import least
from textnn.runtime.heads import by_head
from textnn.runtime.nested import NO_LABEL, PATH_TEMPERATURE, PATHS, Tree
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

if TYPE_CHECKING:
    from textnn.trainer.context import Context

_MOST_DOUBT = 0.15


def are_nested(columns: Sequence[LabelColumn]) -> bool:
    return len(columns) > 1 and all(_refines(fine, broad) for broad, fine in pairwise(columns))


def _refines(fine: LabelColumn, broad: LabelColumn) -> bool:
    """Whether two rows of one fine label seldom differ in their broad one, beside any two rows."""
    if len(fine.names) <= len(broad.names) or max(fine.labels.lengths.max(), broad.labels.lengths.max()) > 1:
        return False
    cells = np.stack([_first_labels(fine), _first_labels(broad)], axis=1)
    cells = cells[(cells >= 0).all(axis=1)]

    def pairs(values: Array) -> int:
        counts = np.unique(values, return_counts=True)[1]
        return int(counts @ (counts - 1))

    alike, both = pairs(cells[:, 0]), pairs(cells[:, 0] << 32 | cells[:, 1])
    return alike > 0 and 1 - both / alike <= _MOST_DOUBT * (1 - pairs(cells[:, 1]) / (len(cells) * (len(cells) - 1)))


def _first_labels(column: LabelColumn) -> Array:
    labels = column.labels
    return np.where(labels.lengths > 0, np.append(labels.ids, 0)[labels.offsets[:-1]], NO_LABEL).astype(np.int64)


def paths_of(context: "Context") -> dict[str, Array]:
    """Those of the training rows and of the runs that this one builds on, as a run's arrays."""
    if context.config.data.nested is not True:
        return {}
    rows: Examples = context.train.where(~context.train.marked("made_up"))
    found = [np.stack([_first_labels(column) for column in targets_of(rows, context.heads)], axis=1)]
    if context.parent and PATHS in context.parent.arrays:  # its labels keep their places
        found.append(context.parent.arrays[PATHS])
    paths = np.concatenate(found)
    paths = np.unique(np.where(np.logical_and.accumulate(paths >= 0, axis=1), paths, NO_LABEL), axis=0)
    # In this order a path that is only the start of another comes just before it.
    is_start = ((paths[:-1] == paths[1:]) | (paths[:-1] < 0)).all(axis=1)
    earlier = context.first or context.parent
    usual = np.array([len(context.heads) ** 0.5], np.float32)
    temperature = earlier.arrays.get(PATH_TEMPERATURE, usual) if earlier else usual
    return {PATHS: paths[~np.append(is_start, False)].astype(np.int32), PATH_TEMPERATURE: temperature}


def with_path_temperature(run: Run, logits: Array, targets: Sequence[Targets]) -> Run:
    """The levels say much the same, so their product is too sure of itself. These are their own held-out logits."""

    def arrays_with(log_temperature: float) -> dict[str, Array]:
        return run.arrays | {PATH_TEMPERATURE: np.exp([log_temperature], dtype=np.float32)}

    def loss(log_temperature: float) -> float:
        levels = by_head(Tree(run.heads, arrays_with(log_temperature)).together(logits), run.heads)
        by_level = zip(map(objective_of, run.heads), levels, targets, strict=True)
        return sum(mean_loss(own.losses(scores, column), column.row_weights) for own, scores, column in by_level)

    return replace(run, arrays=arrays_with(least(loss, 0, np.log(len(run.heads) + 1))))
