"""What the trainer, the solvers, the mix and the evaluation ask of a head."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from textnn.config.registry import registered_loss
from textnn.config.schema import Part, PredictConfig
from textnn.config.training import TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.metrics.outcomes import Tally, mean_loss
from textnn.objectives.minimum import least
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array

if TYPE_CHECKING:
    from torch import Tensor

ENOUGH_ROWS = 100
"""To calibrate on."""


@dataclass(frozen=True)
class Verdicts:
    """What one head makes of each row, for `review`."""

    suggested: Array
    probability: Array
    label_probability: Array
    agrees: Array
    certainty: Array
    """Lower is more doubtful: the probability of the row's label, or without one the suggestion's log-odds."""
    dilemma: Array
    """A number for the two labels between which it hesitates, or the one."""


class Objective(ABC):
    gives: ClassVar[str]
    """In words, for messages."""
    averages_parts: ClassVar[bool] = False
    """Whether each part of a mix gives the whole answer, so that their weights should add up to 1."""
    needs_rehearsal: ClassVar[bool] = False
    """Whether a few new rows would move all the answers of a run that is adapted to them."""

    def __init__(self, head: Head) -> None:
        self.head = head

    # The head

    @staticmethod
    @abstractmethod
    def new_head(name: str, column: LabelColumn, weights: Array | None, parent: Head | None) -> Head:
        """For these training rows. It keeps what the head of a parent run knew."""

    @abstractmethod
    def extended(self, column: LabelColumn) -> Head:
        """The head, able to give what further rows hold."""

    @abstractmethod
    def taught_by(self, teacher: Head, who: str) -> Head:
        """The head, able to give all that a teacher's head of its kind gives."""

    @abstractmethod
    def check(self, part: Part) -> None:
        """Refuse the keys that have no effect on this kind of head."""

    @property
    def has_thresholds(self) -> bool:
        return False

    # Targets

    @abstractmethod
    def targets(self, column: LabelColumn, row_weights: Array) -> Targets: ...

    @abstractmethod
    def label_cells(self, logits: Array) -> dict[str, pa.Array]:
        """The head's own answers, as the columns `label` and perhaps `soft_label` of rows to learn from."""

    def class_weights(self, config: TrainConfig, targets: Targets) -> Array:
        return np.ones(len(targets.names))

    # The loss

    def loss(self, logits: "Tensor", targets: Targets, config: TrainConfig, class_weights: Array) -> "Tensor":
        """Summed over a batch's rows, each times its weight."""
        if (function := registered_loss(config.loss)) is None:
            return self.built_in_loss(logits, targets, config, class_weights)
        from textnn.ops.bags import on

        losses = function(logits, on(logits, targets.dense()))
        if getattr(losses, "shape", None) != (len(logits),):
            raise TextnnError(f"the loss {config.loss} must give a tensor with one number for each row of the batch.")
        return losses @ on(logits, weighted_by_class(targets, class_weights))

    @abstractmethod
    def built_in_loss(
        self, logits: "Tensor", targets: Targets, config: TrainConfig, class_weights: Array
    ) -> "Tensor": ...

    @abstractmethod
    def losses(self, logits: Array, targets: Targets) -> Array:
        """Each row's cross-entropy or squared error, at the head's temperature. NaN where it can't give the label."""

    def gradient(self, logits: Array, dense_targets: Array) -> Array:
        """Of those losses with respect to the logits, at a temperature of 1."""
        return self.head.probabilities(logits) - dense_targets

    @property
    @abstractmethod
    def curvature(self) -> float:
        """About their second derivative."""

    @abstractmethod
    def least_squares(self, targets: Targets, class_weights: Array) -> tuple[Array, Array, Array]:
        """For the SVM solver, each as (rows, logits): the targets, their costs and the sides that cost nothing."""

    def centred(self, logits: Array) -> Array:
        """Without what the link ignores."""
        return logits

    @abstractmethod
    def link(self, logits: "Tensor") -> "Tensor":
        """The twin of `head.probabilities`, for an exported graph."""

    # Judging

    @abstractmethod
    def tally(self, rows: int, ranked: bool) -> Tally: ...

    @abstractmethod
    def agreement(self, ours: Array, other: Head, theirs: Array) -> float:
        """Between this head's probabilities and those that a teacher's head gives the same texts."""

    @abstractmethod
    def verdicts(self, logits: Array, targets: Targets) -> Verdicts: ...

    @abstractmethod
    def as_written(self, targets: Targets) -> list[Any]:
        """Each row's label as a file would hold it: a name, a list of names, a number or None."""

    def imitating(self, other: Head, logits: Array) -> Array:
        """The logits at which this head gives the answers that another, of the same labels, gives from its own."""
        raise NotImplementedError

    def favouring_rare(self, trained: Targets, logits: Array, held_out: Targets) -> Head:
        """For `predict.favour_rare`, from the training rows' labels and the held-out rows' logits."""
        return self.head

    def weighted(self, logits: Array, targets: Targets, class_weights: Array) -> Head:
        """The head, with whatever makes its answers follow `train.class_weights`."""
        return self.head

    def calibrated(self, logits: Array, targets: Targets, config: PredictConfig, class_weights: Array | None) -> Head:
        """With the temperature of least loss on held-out rows (Guo et al. 2017), and any tuned thresholds."""
        head = self.head
        if config.calibrate:
            head = replace(head, temperature=self._temperature(logits, targets))
        if config.calibrate and class_weights is not None:
            weighted = replace(targets, row_weights=weighted_by_class(targets, class_weights))
            head = type(self)(head).weighted(logits, weighted, class_weights)
        if config.tune_thresholds and self.has_thresholds:
            head = replace(head, thresholds=self.best_thresholds(head.probabilities(logits), targets))
        return head

    def best_thresholds(self, probabilities: Array, targets: Targets) -> list[float]:
        raise NotImplementedError

    def _temperature(self, logits: Array, targets: Targets) -> float:
        def loss(log_temperature: float) -> float:
            objective = type(self)(replace(self.head, temperature=np.exp(log_temperature)))
            return mean_loss(objective.losses(logits, targets), targets.row_weights)

        rows = int(np.count_nonzero(targets.row_weights))
        bounds = (0.1, 50.0)
        if rows < ENOUGH_ROWS:
            bounds = (0.8, 4.0)  # a few rows that are all right would otherwise make the model certain
            progress.warn(
                f"only {progress.counted(rows, 'validation row')} for {self.head.name!r}, so its score and its "
                "calibration are rough. More labelled rows would mend that"
            )
        return float(np.exp(least(loss, *np.log(bounds))))


def weighted_by_class(targets: Targets, class_weights: Array) -> Array:
    """Each row's weight, times the mean weight of its labels."""
    labels = targets.labels
    extra = labels.sums(targets.masses() * (class_weights[labels.ids] - 1))
    counts = labels.lengths if labels.weights is None else labels.sums(labels.weights)
    return targets.row_weights + extra / counts.clip(min=1)
