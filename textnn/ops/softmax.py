"""The loss of a softmax over a vocabulary, computed together with its gradient.

Each row of `hidden` predicts every id in its row of `targets`, so predictions from one context can share their logits.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.ops.bags import on
from textnn.ops.devices import Workspace
from textnn.runtime.ragged import Array, Ragged

_MOST_LOGITS = 6_000_000  # in one chunk
_TILE = 2048  # words whose logits stay in the cache. MKL is also faster on these than on a vocabulary of odd size
_BITS = math.log2(math.e)  # powers of 2 take half the time of powers of e


def _fused(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Ragged, share: float, powers: Tensor, room: Tensor | None
) -> list[Tensor] | None:
    """`share` times the summed loss, and its gradients for the first three; or None if the logits are too extreme.

    The exponentials are neither shifted nor normalised: dividing the small matrices by their sums comes to the same.
    """
    x = (hidden * _BITS).to(weight)
    for words, biases, out in zip(weight.split(_TILE), bias.split(_TILE), powers.split(_TILE, 1), strict=True):
        torch.exp2(F.linear(x, words, (biases * _BITS).to(x)), out=out)
    tally = targets.tallied()
    assert tally.weights is not None
    rows, times, sizes = on(hidden, tally.owners), on(hidden, tally.weights), on(hidden, targets.lengths)
    places = rows * len(weight) + on(hidden, tally.ids)
    # The targets are summed apart: in bfloat16, p - 1 would round a confident prediction's gradient away.
    right = powers.take(places).to(hidden)
    powers.view(-1).index_fill_(0, places, 0)
    totals = powers.sum(1).to(hidden).index_add_(0, rows, right)
    if not (right.min() > 1e-24 and totals.max() < 1e24):  # within these, nothing that counts leaves float32's range
        return None
    powers.put_(places, (right - times * (totals / sizes)[rows]).to(powers))
    scales = (share * sizes.to(hidden) / totals)[:, None]
    return [
        share * times @ (totals.log()[rows] - right.log()),
        (powers @ weight) * scales,
        torch.mm(powers.T, (hidden * scales).to(powers), out=room).to(hidden),
        (scales.T.to(powers) @ powers)[0].to(hidden),
    ]


@torch.enable_grad()
def _unfused(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Ragged, share: float) -> list[Tensor]:
    hidden, weight, bias = (tensor.detach().requires_grad_() for tensor in (hidden, weight, bias))
    loss = share * len(targets.ids) * plain_softmax_loss(hidden, weight, bias, targets)
    return [loss.detach(), *torch.autograd.grad(loss, [hidden, weight, bias])]


class _SoftmaxLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Ragged, workspace: Workspace
    ) -> Tensor:
        low = weight.bfloat16() if workspace.bfloat16 else weight
        (words, width), share = weight.shape, 1 / len(targets.ids)
        grad_hidden, sums = [], list[Tensor]()
        for rows in targets.blocks(len(targets.ids), max(64, _MOST_LOGITS // words)):
            x, ids = hidden[rows], targets.take(rows)
            powers = workspace.buffer("logits", len(x), words, low)
            room = None if sums else workspace.buffer("gradient", words, width, low)
            terms = _fused(x, low, bias, ids, share, powers, room) or _unfused(x, weight, bias, ids, share)
            grad_hidden.append(terms.pop(1))
            sums = [total.add_(term) for total, term in zip(sums, terms, strict=True)] if sums else terms
        ctx.grads = torch.cat(grad_hidden), *sums[1:]
        return sums[0]

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grads = ctx.grads
        del ctx.grads  # with no other owner, autograd takes them over without a copy
        return *(grads if scale == 1 else [grad * scale for grad in grads]), None, None


def softmax_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Ragged, workspace: Workspace) -> Tensor:
    """The mean cross-entropy. On a CPU, one buffer of logits is written once and becomes its own gradient."""
    if hidden.is_cpu:
        return _SoftmaxLoss.apply(hidden, weight, bias, targets, workspace)
    with workspace.precision(hidden):
        return plain_softmax_loss(hidden, weight, bias, targets)


def plain_softmax_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Ragged) -> Tensor:
    """The twin of `softmax_loss`."""
    logits = F.linear(hidden.index_select(0, on(hidden, targets.owners)), weight, bias)
    return F.cross_entropy(logits, on(hidden, targets.ids))


def target_log_probs(logits: Tensor, targets: Tensor) -> Tensor:
    """Each row's log-softmax at its target. The logits are overwritten."""
    return torch.log_softmax(logits, 1, out=logits).gather(1, targets[:, None])[:, 0]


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
