"""The precision and the memory of large matrix products."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Workspace:
    """What a trainer keeps from step to step for its large products."""

    bfloat16: bool = False
    _buffers: dict[str, Tensor] = field(default_factory=dict)

    def precision(self, like: Tensor) -> AbstractContextManager[object]:
        """Within it, layers on that device multiply in the trainer's precision."""
        return torch.autocast(like.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()

    def buffer(self, name: str, rows: int, columns: int, like: Tensor) -> Tensor:
        """Memory that is good until the next step. Fresh memory of this size costs a page fault every 4 kB."""
        if name not in self._buffers or len(self._buffers[name]) < rows * columns:
            self._buffers[name] = like.new_empty(rows * columns)
        return self._buffers[name][: rows * columns].view(rows, columns)


def rounded_up(count: int) -> int:
    """One of a few sizes, at most an eighth larger, since oneDNN builds a kernel for each shape."""
    step = max(32, 1 << max(0, count.bit_length() - 4))
    return -(-count // step) * step


def project(rows: Tensor, weight: Tensor, bfloat16: bool) -> Tensor:
    """`rows @ weight.T`, which in bfloat16 may have rows of zeros after it."""
    if not bfloat16:
        return F.linear(rows, weight)
    grown = F.pad(rows.bfloat16(), (0, 0, 0, rounded_up(len(rows)) - len(rows)))
    return F.linear(grown, weight.bfloat16())
