"""The candidates of a sampled softmax: a batch's own targets, and a few words drawn by frequency."""

from dataclasses import dataclass

import numpy as np
import torch

from textnn.text.ragged import Array


@dataclass(frozen=True)
class Candidates:
    ids: Array
    targets: Array
    """Each target's place among the ids."""
    correction: Array
    """Added to each candidate's logit: minus the log of its chance to be one."""


class CandidateSampler:
    def __init__(self, counts: Array, negatives: int) -> None:
        self.frequency = (counts + 0.5) / (counts + 0.5).sum()
        shares = self.frequency**0.75 / (self.frequency**0.75).sum()
        self.cumulative, self.negatives = np.cumsum(shares), negatives
        self.log_not_drawn = negatives * np.log1p(-shares)

    def __call__(self, targets: Array) -> Candidates:
        # Draws with replacement cost nothing per word of the vocabulary.
        draws = torch.rand(self.negatives, dtype=torch.float64).numpy() * self.cumulative[-1]
        ids = np.union1d(targets, np.searchsorted(self.cumulative, draws))
        log_absent = self.log_not_drawn[ids] + (len(targets) - 1) * np.log1p(-self.frequency[ids])
        return Candidates(ids, np.searchsorted(ids, targets), -np.log(-np.expm1(log_absent)))
