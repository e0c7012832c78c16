"""A real value, learned by its squared error in standard deviations from the mean."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from textnn.config.registry import registered_loss
from textnn.config.schema import Part
from textnn.config.training import LABEL_METRICS, TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets, numbers_in
from textnn.metrics.numbers import NumberTally
from textnn.objectives.objective import Objective, Verdicts
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number
from textnn.runtime.ragged import Array, Ragged

if TYPE_CHECKING:
    from torch import Tensor

_DISPUTED_ERROR = 1.0  # in standard deviations of the training values


@dataclass(frozen=True)
class NumberTargets(Targets):
    """`labels.weights` holds the values."""

    mean: float
    deviation: float

    def dense(self) -> Array:
        matrix = np.zeros((len(self), 1), np.float32)
        matrix[self.labels.owners, 0] = (np.asarray(self.labels.weights) - self.mean) / self.deviation
        return matrix

    def masses(self) -> Array:
        """A number is no class, so it counts for none."""
        return np.zeros(len(self.labels.ids), np.float32)


class NumberObjective(Objective):
    head: Number
    gives = "a number"
    averages_parts = needs_rehearsal = True

    @staticmethod
    def new_head(name: str, column: LabelColumn, weights: Array | None, parent: Head | None) -> Head:
        if isinstance(parent, Number):  # its weights speak in its own units
            return NumberObjective(replace(parent, name=name, labels=[name], temperature=1.0)).extended(column)
        values = numbers_in(name, column)
        if len(np.unique(values)) < 2:
            raise TextnnError(
                f"the training rows hold fewer than two values of {name!r}. Check data.label and data.split."
            )
        weights = None if weights is None else weights[column.labels.owners]
        mean = float(np.average(values, weights=weights))
        deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
        return Number(name, [name], mean=mean, deviation=deviation, low=float(values.min()), high=float(values.max()))

    def extended(self, column: LabelColumn) -> Head:
        return self._reaching(numbers_in(self.head.name, column).tolist())

    def taught_by(self, teacher: Head, who: str) -> Head:
        assert isinstance(teacher, Number)
        return self._reaching([end for end in (teacher.low, teacher.high) if end is not None])

    def _reaching(self, values: list[float]) -> Head:
        low, high = self.head.low, self.head.high
        if low is None or high is None:
            return self.head
        return replace(self.head, low=min([low, *values]), high=max([high, *values]))

    def check(self, part: Part) -> None:
        train, under = part.train, f"{part.prefix}train."
        if train.metric in LABEL_METRICS:
            raise TextnnError(f"{under}metric: a number has no {train.metric}. Use rmse or spearman.")
        if train.loss != "cross_entropy" and registered_loss(train.loss) is None:
            raise TextnnError(f"{under}loss has no effect on a number's squared error. Remove it.")
        if train.class_weights is not None:
            raise TextnnError(f"{under}class_weights has no effect on a number's squared error. Remove it.")
        if train.label_smoothing:  # most configs have it
            progress.warn(f"{under}label_smoothing has no effect on a number")

    def targets(self, column: LabelColumn, row_weights: Array) -> Targets:
        head, cells = self.head, column.labels
        values = Ragged(np.zeros_like(cells.ids), cells.offsets, numbers_in(head.name, column))
        row_weights = (row_weights * (cells.lengths > 0)).astype(np.float32)
        return NumberTargets(list(head.labels), values, row_weights, 1, head.mean, head.deviation)

    def label_cells(self, logits: Array) -> dict[str, pa.Array]:
        values = self.head.probabilities(logits)[:, 0]
        return {"label": pa.ListArray.from_arrays(np.arange(len(values) + 1), values)}

    def built_in_loss(self, logits: "Tensor", targets: Targets, config: TrainConfig, class_weights: Array) -> "Tensor":
        from textnn.ops.bags import on

        return (logits - on(logits, targets.dense())).square()[:, 0] @ on(logits, targets.row_weights / 2)

    def losses(self, logits: Array, targets: Targets) -> Array:
        return (self.head.scores(logits) - targets.dense())[:, 0] ** 2 / 2

    def gradient(self, logits: Array, dense_targets: Array) -> Array:
        return logits - dense_targets

    @property
    def curvature(self) -> float:
        return 1.0

    def least_squares(self, targets: Targets, class_weights: Array) -> tuple[Array, Array, Array]:
        """Ridge regression."""
        values = targets.dense()
        return values, np.ones_like(values), np.zeros_like(values)

    def link(self, logits: "Tensor") -> "Tensor":
        head = self.head
        values = head.mean + head.deviation * logits / head.temperature
        return values if head.low is None else values.clamp(head.low, head.high)

    def tally(self, rows: int, ranked: bool) -> NumberTally:
        return NumberTally(self.head)

    def verdicts(self, logits: Array, targets: Targets) -> Verdicts:
        errors, none = np.abs(self.head.scores(logits) - targets.dense())[:, 0], np.full(len(logits), np.nan)
        values = self.head.probabilities(logits)[:, 0]
        return Verdicts(values, none, none, errors < _DISPUTED_ERROR, -errors, np.zeros(len(logits), int))

    def as_written(self, targets: Targets) -> list[Any]:
        values = dict(zip(targets.labels.owners.tolist(), np.asarray(targets.labels.weights).tolist(), strict=True))
        return [values.get(row) for row in range(len(targets))]

    def agreement(self, ours: Array, other: Head, theirs: Array) -> float:
        """Their correlation."""
        return float(np.corrcoef(ours[:, 0], theirs[:, 0])[0, 1]) if ours.std() and theirs.std() else 0.0
