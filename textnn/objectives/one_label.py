"""A softmax over labels that exclude each other."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from textnn.config.training import TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.metrics.labels import LabelTally, OneLabelOutcomes
from textnn.objectives.labels import THRESHOLDS, LabelsObjective, as_margins, f1_by_threshold, labels_of, margin_loss
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, OneLabel
from textnn.runtime.ragged import Array, Ragged

if TYPE_CHECKING:
    from torch import Tensor


class OneLabelTargets(Targets):
    def hard(self) -> Ragged:
        """Of soft labels, the likeliest is the true one."""
        labels = self.labels if self.labels.weights is None else self.labels.keep(self.labels.positions == 0)
        return Ragged(labels.ids, labels.offsets)


class OneLabelObjective(LabelsObjective):
    head: OneLabel
    gives = "one label a row"

    @staticmethod
    def new_head(name: str, column: LabelColumn, weights: Array | None, parent: Head | None) -> Head:
        labels = labels_of(column, parent)
        if len(labels) < 2:
            raise TextnnError(f"the training rows hold fewer than two labels of {name!r}. Check data.split.")
        return OneLabel(name, labels)

    @property
    def has_thresholds(self) -> bool:
        return len(self.head.labels) == 2

    def targets(self, column: LabelColumn, row_weights: Array) -> Targets:
        names, labels = self.numbered(column)
        if labels.weights is not None:
            labels = labels.weighted(labels.weights / labels.sums(labels.weights)[labels.owners])
        return OneLabelTargets(names, labels, row_weights.astype(np.float32), len(self.head.labels))

    def label_cells(self, logits: Array) -> dict[str, pa.Array]:
        return self.soft_labels(logits, least_labels=1)

    def built_in_loss(self, logits: "Tensor", targets: Targets, config: TrainConfig, class_weights: Array) -> "Tensor":
        """A soft label's loss is the expectation of the hard labels' losses."""
        from torch.nn import functional as F

        from textnn.ops.bags import on

        labels, smoothing = targets.labels, config.label_smoothing
        if config.loss == "cross_entropy" and labels.weights is None:
            if len(labels.ids) < len(labels):
                logits = logits.index_select(0, on(logits, labels.owners))
            losses = F.cross_entropy(logits, on(logits, labels.ids), reduction="none", label_smoothing=smoothing)
            return losses @ on(logits, targets.masses() * class_weights[labels.ids])
        if config.loss == "cross_entropy":
            losses = -logits.log_softmax(dim=1)
            losses = (1 - smoothing) * losses + smoothing * losses.mean(dim=1, keepdim=True)
        else:
            best, places = logits.max(dim=1, keepdim=True)
            second = logits.scatter(1, places, -np.inf).max(dim=1, keepdim=True).values
            losses = margin_loss(logits - best.expand_as(logits).scatter(1, places, second), config.loss)
        return (losses * on(logits, targets.dense() * class_weights * targets.row_weights[:, None])).sum()

    def losses(self, logits: Array, targets: Targets) -> Array:
        known = targets.known()
        shares = np.ones(len(known.ids)) if known.weights is None else known.weights
        losses = -known.sums(shares * self.head.log_probabilities(logits)[known.owners, known.ids])
        return np.where(np.isclose(known.sums(shares), 1, atol=1e-3), losses, np.nan)

    def least_squares(self, targets: Targets, class_weights: Array) -> tuple[Array, Array, Array]:
        shares = targets.dense()
        return as_margins(shares, (shares @ class_weights[: targets.width])[:, None])

    def centred(self, logits: Array) -> Array:
        return logits - logits.mean(axis=1, keepdims=True)

    def link(self, logits: "Tensor") -> "Tensor":
        return (logits / self.head.temperature).softmax(1)

    def tally(self, rows: int, ranked: bool) -> LabelTally:
        return LabelTally(OneLabelOutcomes, self.head, rows, ranked)

    def best_thresholds(self, probabilities: Array, targets: Targets) -> list[float]:
        """Of two labels, the rarer's F1 sets both."""
        truth = targets.truth()
        positives = targets.row_weights @ truth
        rarer = int(positives[1] <= positives[0])
        f1 = f1_by_threshold(probabilities, truth, targets.row_weights)[:, rarer]
        best = THRESHOLDS[f1 == f1.max()]
        threshold = best[np.abs(best - 0.5).argmin()]
        return np.where(np.arange(2) == rarer, threshold, 1 - threshold).round(2).tolist()
