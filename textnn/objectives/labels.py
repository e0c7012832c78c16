"""What the heads of one label and of several labels share."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from textnn.config.schema import Part
from textnn.config.training import NUMBER_METRICS, TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.objectives.objective import Objective, Verdicts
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
    scores_in_log_odds: ClassVar[int] = 1
    """How many of the scores make up the log-odds that a threshold cuts."""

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

    def as_written(self, targets: Targets) -> list[Any]:
        labels = targets.hard()
        names = [targets.names[label] for label in labels.ids]
        lists = (names[start:stop] for start, stop in pairwise(labels.offsets.tolist()))
        return [own if weight else None for own, weight in zip(lists, targets.row_weights, strict=True)]

    def verdicts_from(
        self, targets: Targets, chosen: Array, suggested: Array, sureness: tuple[Array, Array, Array], dilemma: Array
    ) -> Verdicts:
        """`sureness` holds the probabilities of the suggestion, of its nearest rival and of the row's label."""
        truth, (probability, rival, of_label) = targets.truth(), sureness
        known = truth.sum(axis=1) == targets.hard().lengths
        margin = np.abs(np.log(probability.clip(min=1e-12) / rival.clip(min=1e-12)))
        certainty = np.where(targets.row_weights > 0, of_label * known, margin)
        agrees = known & (truth == chosen).all(axis=1)
        return Verdicts(suggested, probability, of_label * known, agrees, certainty, dilemma)

    def imitating(self, other: Head, logits: Array) -> Array:
        """They are moved so that its tuned thresholds fall on this head's."""
        head, order = self.head, [list(other.labels).index(label) for label in self.head.labels]
        ours, theirs = (np.asarray(own.thresholds or [0.5] * len(order)) for own in (head, other))
        move = np.log(ours / (1 - ours)) - np.log(theirs / (1 - theirs))[order]
        scores = other.scores(logits)[:, order] + move / self.scores_in_log_odds
        return (scores - (head.offsets or 0)) * head.temperature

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
