"""Dropout with cheaper random numbers. Its twin is `F.dropout`, and its rate is exact to 1 in 65,536."""

import torch
from torch import Tensor
from torch.nn import functional as F

from textnn.runtime.ragged import Array


def survivors(count: int, rate: float) -> Array:
    """A mask on the host that is false with this chance."""
    # A draw costs the same whatever its size, so each 64-bit one is cut into four.
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    return draws.numpy()[:count] >= min(round(rate * 2**16), 2**16 - 1) - 2**15


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if not training or not rate:
        return x
    if not x.is_cpu:
        return F.dropout(x, rate)
    kept = survivors(x.numel(), rate).reshape(x.shape).view("uint8")  # torch converts bytes faster than booleans
    return x * torch.from_numpy(kept).to(x.dtype).mul_(1 / (1 - rate))
