"""Large tensors that are cheap to touch for the first time."""

import numpy as np
import torch
from torch import Tensor

_LARGE = 4 << 20  # bytes, from which NumPy asks Linux for huge pages
_ALIGNMENT = 64  # as torch's own, since the rounding of a matrix product can depend on it


def zeros_like(tensor: Tensor) -> Tensor:
    """Torch's own memory costs a page fault every 4 kB, which takes ten times as long as filling it."""
    if not tensor.is_cpu or tensor.nbytes < _LARGE:
        return torch.zeros_like(tensor)
    memory = np.zeros(tensor.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return torch.from_numpy(memory[start : start + tensor.nbytes]).view(tensor.dtype).view(tensor.shape)
