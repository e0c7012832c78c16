"""A softmax over labels that exclude each other."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from textnn.config.training import TrainConfig
from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import Targets
from textnn.metrics.labels import LabelTally, OneLabelOutcomes
from textnn.metrics.outcomes import effective_rows, mean_loss
from textnn.objectives.labels import THRESHOLDS, LabelsObjective, as_margins, f1_by_threshold, labels_of, margin_loss
from textnn.objectives.minimum import least
from textnn.objectives.objective import Verdicts
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, OneLabel
from textnn.runtime.ragged import Array, Ragged

if TYPE_CHECKING:
    from torch import Tensor

_SMALL_CLASS, _TINY_CLASS, _RARITY_POWER, _LEAST_OFFSET = 100, 8, 1.5, 0.05
_MOST_COST = 0.0125  # of favouring small classes, as a share of the accuracy
_USUAL_POWER, _PULL = 0.4, 10.0


class OneLabelTargets(Targets):
    def hard(self) -> Ragged:
        """Of soft labels, the likeliest is the true one."""
        labels = self.labels if self.labels.weights is None else self.labels.keep(self.labels.positions == 0)
        return Ragged(labels.ids, labels.offsets)


class OneLabelObjective(LabelsObjective):
    head: OneLabel
    gives = "one label a row"
    scores_in_log_odds = 2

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
        scores = logits / self.head.temperature
        return (scores + scores.new_tensor(self.head.offsets) if self.head.offsets else scores).softmax(1)

    def tally(self, rows: int, ranked: bool) -> LabelTally:
        return LabelTally(OneLabelOutcomes, self.head, rows, ranked)

    def verdicts(self, logits: Array, targets: Targets) -> Verdicts:
        head, rows = self.head, np.arange(len(logits))
        probabilities = head.probabilities(logits)
        best, chosen = head.best(probabilities), head.chosen(probabilities)
        second = np.where(chosen, -1, probabilities).argmax(axis=1)
        sureness = probabilities[rows, best], probabilities[rows, second], (probabilities * targets.truth()).max(axis=1)
        dilemma = np.minimum(best, second) * len(head.labels) + np.maximum(best, second)
        return self.verdicts_from(targets, chosen, np.array(head.labels, object)[best], sureness, dilemma)

    def as_written(self, targets: Targets) -> list[Any]:
        return [own[0] if own and len(own) == 1 else own for own in super().as_written(targets)]

    def favouring_rare(self, trained: Targets, logits: Array, held_out: Targets) -> Head:
        """A model sees too little of a small class to expect it as often as it comes, so its score is raised.

        That stops where the model's own probabilities say that it would cost too much accuracy.
        """
        masses = trained.masses() / trained.row_weights[trained.row_weights > 0].mean()
        rows = np.bincount(trained.labels.ids, masses, trained.width)[: trained.width]
        offsets = _RARITY_POWER * np.log1p(_SMALL_CLASS / (rows + _TINY_CLASS))
        if self._with_offsets(offsets) == self.head:
            return self.head
        scores = replace(self.head, temperature=self._temperature(logits, held_out)).log_probabilities(logits)

        def expected_accuracy(strength: float) -> float:
            chosen = (scores + strength * offsets).argmax(axis=1)
            return np.exp(scores[np.arange(len(scores)), chosen]) @ held_out.row_weights

        least_accuracy = (1 - _MOST_COST) * expected_accuracy(0)
        strength = next(own for own in np.linspace(1, 0, 11) if expected_accuracy(own) >= least_accuracy)
        return self._with_offsets(strength * offsets)

    def weighted(self, logits: Array, targets: Targets, class_weights: Array) -> Head:
        """A model that fits its training rows answers much the same whatever they weigh. Adding the weights'
        logarithms to the scores does what they ask (Menon et al. 2021), and held-out rows say how much of it is left.
        """
        logarithms = np.log(class_weights[: targets.width])

        def head_with(power: float) -> Head:
            return self._with_offsets(power * logarithms + (self.head.offsets or 0))

        def loss(power: float) -> float:
            losses = OneLabelObjective(head_with(power)).losses(logits, targets)
            pull = _PULL * (power - _USUAL_POWER) ** 2
            return effective_rows(targets.row_weights) * mean_loss(losses, targets.row_weights) + pull

        return head_with(least(loss, 0, 1))

    def _with_offsets(self, offsets: Array) -> Head:
        offsets = (offsets - offsets.min()).round(3)
        return replace(self.head, offsets=offsets.tolist() if offsets.max() >= _LEAST_OFFSET else None)

    def best_thresholds(self, probabilities: Array, targets: Targets) -> list[float]:
        """Of two labels, the rarer's F1 sets both."""
        truth = targets.truth()
        positives = targets.row_weights @ truth
        rarer = int(positives[1] <= positives[0])
        f1 = f1_by_threshold(probabilities, truth, targets.row_weights)[:, rarer]
        best = THRESHOLDS[f1 == f1.max()]
        threshold = best[np.abs(best - 0.5).argmin()]
        return np.where(np.arange(2) == rarer, threshold, 1 - threshold).round(2).tolist()
