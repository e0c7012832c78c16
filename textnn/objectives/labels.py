"""What the heads of one label and of several labels share."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textnn.config.schema import Part
from textnn.config.training import NUMBER_METRICS, TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.objectives.objective import Objective
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array, Ragged, offsets_of

if TYPE_CHECKING:
    from torch import Tensor

THRESHOLDS = np.linspace(0.02, 0.9, 45)
_LEAST_PROBABILITY = 0.01  # of a label that a soft label keeps, so that a pool does not grow with the number of labels
_SURE = 0.9  # an SVM's target this near to ±1 is a margin: a soft label of under 0.05 is simply a no


class LabelsObjective(Objective):
    def extended(self, column: LabelColumn) -> Head:
        return replace(self.head, labels=labels_of(column, self.head))

    def taught_by(self, teacher: Head, who: str) -> Head:
        if unknown := [label for label in self.head.labels if label not in teacher.labels]:
            raise TextnnError(
                f"{who} has other labels: it knows {progress.listing(teacher.labels)}, and not "
                f"{progress.listing(unknown)}. Train a teacher on these labels."
            )
        if more := [label for label in teacher.labels if label not in self.head.labels]:
            progress.warn(f"no training row has {progress.listing(more)}, which the student learns from the teacher")
        return replace(self.head, labels=[*self.head.labels, *more])

    def check(self, part: Part) -> None:
        if (metric := part.train.metric) in NUMBER_METRICS:
            raise TextnnError(f"{part.prefix}train.metric: labels have no {metric}. Set data.label_type=number.")

    def class_weights(self, config: TrainConfig, targets: Targets) -> Array:
        if config.class_weights == "balanced":
            counts = np.bincount(targets.labels.ids, targets.masses(), len(targets.names))
            return counts.sum() / ((counts > 0).sum() * np.where(counts > 0, counts, 1))
        return np.array([(config.class_weights or {}).get(label, 1.0) for label in targets.names])

    @property
    def curvature(self) -> float:
        return 0.25 / len(self.head.labels)

    def agreement(self, ours: Array, other: Head, theirs: Array) -> float:
        """The share of texts that get the same labels."""
        columns = [list(self.head.labels).index(label) for label in other.labels]
        return float((other.chosen(theirs) == self.head.chosen(ours)[:, columns]).all(axis=1).mean())

    def numbered(self, column: LabelColumn) -> tuple[list[str], Ragged]:
        """The head's labels and then the column's others, and the rows' labels as places among those."""
        places = {name: place for place, name in enumerate(dict.fromkeys([*self.head.labels, *column.names]))}
        return list(places), column.labels.renumber(np.array([places[name] for name in column.names], np.int32))

    def soft_labels(self, logits: Array, least_labels: int) -> dict[str, pa.Array]:
        probabilities = self.head.probabilities(logits).astype(np.float32)
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranked = np.take_along_axis(probabilities, order, axis=1)
        kept = ranked >= _LEAST_PROBABILITY
        kept[:, :least_labels] = True
        offsets = offsets_of(kept.sum(axis=1))
        return {
            "soft_label": pa.ListArray.from_arrays(offsets, ranked[kept]),
            "label": pa.ListArray.from_arrays(offsets, pa.array(self.head.labels).take(order[kept])),
        }


def labels_of(column: LabelColumn, earlier: Head | None) -> list[str]:
    """An earlier head's labels keep their places."""
    return list(dict.fromkeys([*(earlier.labels if earlier else ()), *sorted(column.names)]))


def margin_loss(margins: "Tensor", name: str) -> "Tensor":
    # `clamp` has a gradient at 0, so a perceptron that starts from zeros learns from its ties.
    shortfall = ((0 if name == "perceptron" else 1) - margins).clamp(min=0)
    return shortfall.square() if name == "squared_hinge" else shortfall


def as_margins(probabilities: Array, costs: Array) -> tuple[Array, Array, Array]:
    """A label of probability p has the target 2p - 1, so hard labels give the squared hinge loss."""
    targets = 2 * probabilities - 1
    return targets, np.broadcast_to(costs, targets.shape), np.trunc(targets / _SURE)


def f1_by_threshold(probabilities: Array, truth: Array, weights: Array) -> Array:
    """(thresholds, labels)."""
    positives, scores = weights @ truth, []
    for threshold in THRESHOLDS:
        given = probabilities >= threshold
        scores.append(2 * (weights @ (given * truth)) / (weights @ given + positives).clip(min=1e-30))
    return np.array(scores)
