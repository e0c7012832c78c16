"""The loss of one head of a classifier."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.config.training import TrainConfig
from textnn.models.ops.bags import on
from textnn.runtime.ragged import Array, Ragged


def single_label_loss(logits: Tensor, labels: Ragged, config: TrainConfig, weights: Array) -> Tensor:
    """Summed over the rows that have a label, each times its label's weight."""
    if len(labels.ids) < len(labels):
        logits = logits.index_select(0, on(logits, labels.owners))
    targets = on(logits, labels.ids)
    if config.loss == "cross_entropy" and not config.label_smoothing:
        return F.cross_entropy(logits, targets, on(logits, weights), reduction="sum")
    if config.loss == "cross_entropy":  # given the weights, torch would weigh the smoothing by the other labels'
        losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=config.label_smoothing)
    else:
        right = logits.gather(1, targets[:, None])[:, 0]
        best_wrong = logits.scatter(1, targets[:, None], -torch.inf).max(dim=1).values
        losses = _margin_loss(right - best_wrong, config.loss)
    return losses @ on(logits, weights[labels.ids])


def multi_label_loss(logits: Tensor, labels: Ragged, config: TrainConfig, weights: Array) -> Tensor:
    """Each label is a yes-or-no question of its own, and a label's weight counts where the answer is yes."""
    given = np.zeros(logits.shape, np.float32)
    given[labels.owners, labels.ids] = 1
    targets = on(logits, given)
    if config.loss == "cross_entropy":
        smoothed = targets + config.label_smoothing * (0.5 - targets)
        losses = F.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")
    else:
        losses = _margin_loss((2 * targets - 1) * logits, config.loss)
    return (losses * on(logits, np.where(given, weights, 1) * (labels.lengths > 0)[:, None])).sum()


def _margin_loss(margins: Tensor, name: str) -> Tensor:
    # `clamp` has a gradient at 0, so a perceptron that starts from zeros learns from its ties.
    shortfall = ((0 if name == "perceptron" else 1) - margins).clamp(min=0)
    return shortfall.square() if name == "squared_hinge" else shortfall
