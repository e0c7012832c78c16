"""A sigmoid for each label, of which a row may have any number."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textnn.config.training import TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.metrics.labels import LabelTally, SeveralLabelsOutcomes
from textnn.objectives.labels import THRESHOLDS, LabelsObjective, as_margins, f1_by_threshold, labels_of, margin_loss
from textnn.objectives.objective import Verdicts
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, SeveralLabels
from textnn.runtime.ragged import Array

if TYPE_CHECKING:
    from torch import Tensor

_PRIOR_POSITIVES = 50
"""With this many validation rows of a label, they and the model's own probabilities have equal say in its threshold."""


class SeveralLabelsObjective(LabelsObjective):
    gives = "several labels a row"

    @staticmethod
    def new_head(name: str, column: LabelColumn, weights: Array | None, parent: Head | None) -> Head:
        labels = labels_of(column, parent)
        if not labels:
            raise TextnnError(f"the training rows hold no label of {name!r}. Check data.split.")
        return SeveralLabels(name, labels)

    @property
    def has_thresholds(self) -> bool:
        return True

    def targets(self, column: LabelColumn, row_weights: Array) -> Targets:
        return Targets(*self.numbered(column), row_weights.astype(np.float32), len(self.head.labels))

    def label_cells(self, logits: Array) -> dict[str, pa.Array]:
        return self.soft_labels(logits, least_labels=0)

    def built_in_loss(self, logits: "Tensor", targets: Targets, config: TrainConfig, class_weights: Array) -> "Tensor":
        """Each label is a yes-or-no question of its own, and a label's weight counts where the answer is yes."""
        from torch.nn import functional as F

        from textnn.ops.bags import on

        shares, weights = targets.dense(), targets.row_weights[:, None]
        yes, no = shares * class_weights * weights, (1 - shares) * weights
        if config.loss != "cross_entropy":
            missed = margin_loss(logits, config.loss) * on(logits, yes)
            false_alarms = margin_loss(-logits, config.loss) * on(logits, no)
            return (missed + false_alarms).sum()
        shares = yes / (yes + no).clip(min=np.finfo(np.float32).tiny)
        smoothed = on(logits, shares + config.label_smoothing * (0.5 - shares))
        return F.binary_cross_entropy_with_logits(logits, smoothed, on(logits, yes + no), reduction="sum")

    def losses(self, logits: Array, targets: Targets) -> Array:
        known, scores = targets.known(), self.head.scores(logits)
        shares = np.ones(len(known.ids)) if known.weights is None else known.weights
        return np.logaddexp(0, scores).sum(axis=1) - known.sums(shares * scores[known.owners, known.ids])

    def least_squares(self, targets: Targets, class_weights: Array) -> tuple[Array, Array, Array]:
        shares = targets.dense()
        return as_margins(shares, 1 + shares * (class_weights[: targets.width] - 1))

    def link(self, logits: "Tensor") -> "Tensor":
        return (logits / self.head.temperature).sigmoid()

    def tally(self, rows: int, ranked: bool) -> LabelTally:
        return LabelTally(SeveralLabelsOutcomes, self.head, rows, ranked)

    def verdicts(self, logits: Array, targets: Targets) -> Verdicts:
        """A set of labels is as likely as the least likely of its answers, yes or no."""
        probabilities, names = self.head.probabilities(logits), np.array(self.head.labels, object)
        chosen = self.head.chosen(probabilities)
        suggested = np.fromiter((names[mask].tolist() for mask in chosen), object, len(logits))
        probability, of_labels = (np.abs(probabilities - ~mask).min(axis=1) for mask in (chosen, targets.truth()))
        dilemma = np.abs(probabilities - ~chosen).argmin(axis=1)
        return self.verdicts_from(targets, chosen, suggested, (probability, 1 - probability, of_labels), dilemma)

    def best_thresholds(self, probabilities: Array, targets: Targets) -> list[float]:
        """Each label's threshold of best F1."""
        truth = _smoothed(targets.truth(), probabilities, targets.row_weights > 0)
        return THRESHOLDS[f1_by_threshold(probabilities, truth, targets.row_weights).argmax(axis=0)].round(2).tolist()


def _smoothed(truth: Array, probabilities: Array, counted: Array) -> Array:
    """A few rows give a jagged F1, so a rare label's truth is blended with what the model expects of each row.

    Class weights make it expect too much, so that is scaled down to the number of rows found.
    """
    found = truth[counted].sum(axis=0)
    expected = probabilities * (found + 1) / np.maximum(probabilities[counted].sum(axis=0), found + 1)
    return (found * truth + _PRIOR_POSITIVES * expected) / (found + _PRIOR_POSITIVES)
