"""The loss of a softmax over a vocabulary, computed together with its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_MOST_LOGITS = 6_000_000  # in one chunk


class _SoftmaxLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, bfloat16: bool
    ) -> Tensor:
        exact, count = hidden.dtype, len(hidden)
        low = torch.bfloat16 if bfloat16 else exact
        weight, bias, rows = weight.to(low), bias.to(low), max(64, _MOST_LOGITS // len(weight))
        loss, grad_hidden, sums = hidden.new_zeros(()), [], []
        for x, target in zip(hidden.to(low).split(rows), targets[:, None].split(rows), strict=True):
            p = torch.addmm(
                bias, x, weight.T
            )  # (rows, vocabulary): logits, then probabilities, then gradients
            margin = p.amax(1, keepdim=True).to(exact) - p.gather(1, target).to(exact)
            torch.softmax(p, 1, out=p)
            loss += (margin - p.amax(1, keepdim=True).to(exact).log()).sum()  # finite where p[target] is 0
            # In bfloat16, p - 1 rounds a confident prediction's gradient away. Minus the rest's sum does not.
            p.scatter_(1, target, 0).scatter_(1, target, -p.sum(1, keepdim=True))
            grad_hidden.append((p @ weight).to(exact) / count)
            grads = (p.T @ (x / count)).to(exact), p.sum(0).to(exact) / count
            sums = (
                [total.add_(grad) for total, grad in zip(sums, grads, strict=True)] if sums else list(grads)
            )
        ctx.grads = torch.cat(grad_hidden), *sums
        return loss / count

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grads = ctx.grads
        del ctx.grads  # they are scaled in place, so there can be no second backward pass
        return *(grad.mul_(scale) for grad in grads), None, None


def softmax_loss(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, bfloat16: bool = False
) -> Tensor:
    """The mean cross-entropy. One buffer of logits is written once, and becomes its own gradient."""
    return _SoftmaxLoss.apply(hidden, weight, bias, targets, bfloat16)


def plain_softmax_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The twin of `softmax_loss`."""
    return F.cross_entropy(F.linear(hidden, weight, bias), targets)


def target_log_probs(logits: Tensor, targets: Tensor) -> Tensor:
    """Each row's log-softmax at its target. The logits are overwritten."""
    return torch.log_softmax(logits, 1, out=logits).gather(1, targets[:, None])[:, 0]
