"""The loss of each kind of head, summed over a batch's rows, each times its weight."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.config.training import TrainConfig
from textnn.corpus.targets import Targets
from textnn.models.ops.bags import on
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array


def one_label_loss(head: Head, logits: Tensor, targets: Targets, config: TrainConfig, class_weights: Array) -> Tensor:
    """A soft label's loss is the expectation of the hard labels' losses."""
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
        second = logits.scatter(1, places, -torch.inf).max(dim=1, keepdim=True).values
        losses = _margin_loss(logits - best.expand_as(logits).scatter(1, places, second), config.loss)
    return (losses * on(logits, targets.dense(head) * class_weights * targets.row_weights[:, None])).sum()


def several_labels_loss(
    head: Head, logits: Tensor, targets: Targets, config: TrainConfig, class_weights: Array
) -> Tensor:
    """Each label is a yes-or-no question of its own, and a label's weight counts where the answer is yes."""
    shares, weights = targets.dense(head), targets.row_weights[:, None]
    yes, no = shares * class_weights * weights, (1 - shares) * weights
    if config.loss != "cross_entropy":
        losses = _margin_loss(logits, config.loss) * on(logits, yes) + _margin_loss(-logits, config.loss) * on(
            logits, no
        )
        return losses.sum()
    shares = yes / (yes + no).clip(min=np.finfo(np.float32).tiny)
    smoothed = on(logits, shares + config.label_smoothing * (0.5 - shares))
    return F.binary_cross_entropy_with_logits(logits, smoothed, on(logits, yes + no), reduction="sum")


def number_loss(head: Head, logits: Tensor, targets: Targets, config: TrainConfig, class_weights: Array) -> Tensor:
    """Half the squared error, in deviations."""
    return (logits - on(logits, targets.dense(head))).square()[:, 0] @ on(logits, targets.row_weights / 2)


LOSSES: dict[str, Callable[[Head, Tensor, Targets, TrainConfig, Array], Tensor]] = {
    "single": one_label_loss,
    "multi": several_labels_loss,
    "number": number_loss,
}
"""By `head.kind`."""


def _margin_loss(margins: Tensor, name: str) -> Tensor:
    # `clamp` has a gradient at 0, so a perceptron that starts from zeros learns from its ties.
    shortfall = ((0 if name == "perceptron" else 1) - margins).clamp(min=0)
    return shortfall.square() if name == "squared_hinge" else shortfall
