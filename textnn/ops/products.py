"""The precision and the memory of large matrix products."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor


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
