"""The loss of a softmax over a vocabulary, computed together with its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.ops.products import Workspace

_MOST_LOGITS = 6_000_000  # in one chunk


class _SoftmaxLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, workspace: Workspace
    ) -> Tensor:
        exact, count = hidden.dtype, len(hidden)
        bfloat16 = workspace.bfloat16
        low = torch.bfloat16 if bfloat16 else exact
        weight, bias, rows = weight.to(low), bias.to(low), max(64, _MOST_LOGITS // len(weight))
        loss = hidden.new_zeros(())
        grad_hidden = []
        sums = list[Tensor]()
        for x, target in zip(hidden.to(low).split(rows), targets[:, None].split(rows), strict=True):
            p = workspace.buffer("logits", len(x), len(weight), x)  # then probabilities, then gradients
            torch.mm(x, weight.T, out=p).add_(bias)
            right = torch.softmax(p, 1, out=p).gather(1, target)
            if right.min() > 1e-30:
                loss -= right.to(exact).log().sum()
            else:  # a probability has underflowed
                loss += len(x) * plain_softmax_loss(x, weight, bias, target[:, 0])
            # In bfloat16, p - 1 rounds a confident prediction's gradient away. Minus the rest's sum does not.
            p.scatter_(1, target, -p.scatter_(1, target, 0).sum(1, keepdim=True) if bfloat16 else right - 1)
            grad_hidden.append((p @ weight).to(exact) / count)
            room = None if sums else workspace.buffer("gradient", len(weight), x.shape[1], x)
            grads = [torch.mm(p.T, x / count, out=room).to(exact), p.sum(0).to(exact) / count]
            sums = [total.add_(grad) for total, grad in zip(sums, grads, strict=True)] if sums else grads
        ctx.grads = torch.cat(grad_hidden), *sums
        return loss / count

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        grads = ctx.grads
        del ctx.grads  # with no other owner, autograd takes them over without a copy
        return *(grads if scale == 1 else [grad * scale for grad in grads]), None, None


def softmax_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, workspace: Workspace) -> Tensor:
    """The mean cross-entropy. On a CPU, one buffer of logits is written once and becomes its own gradient."""
    if hidden.is_cpu:
        return _SoftmaxLoss.apply(hidden, weight, bias, targets, workspace)
    with torch.autocast(hidden.device.type, torch.bfloat16, enabled=workspace.bfloat16):
        return plain_softmax_loss(hidden, weight, bias, targets)


def plain_softmax_loss(hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """The twin of `softmax_loss`."""
    return F.cross_entropy(F.linear(hidden, weight, bias), targets)


def target_log_probs(logits: Tensor, targets: Tensor) -> Tensor:
    """Each row's log-softmax at its target. The logits are overwritten."""
    return torch.log_softmax(logits, 1, out=logits).gather(1, targets[:, None])[:, 0]
