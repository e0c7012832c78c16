"""Making large tensors, and writing rows into them."""

import numpy as np
import torch
from torch import Tensor

_LARGE = 4 << 20  # bytes, from which NumPy asks Linux for huge pages
_ALIGNMENT = 64  # as torch's own, since the rounding of a matrix product can depend on it


def zeros_like(tensor: Tensor) -> Tensor:
    """Torch's own memory costs a page fault every 4 kB, which takes ten times as long as filling it."""
    if not tensor.is_cpu or tensor.nbytes < _LARGE:
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)  # on `meta`, zeros_like loads sympy
    memory = np.zeros(tensor.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return torch.from_numpy(memory[start : start + tensor.nbytes]).view(tensor.dtype).view(tensor.shape)


def put_rows(table: Tensor, index: Tensor, rows: Tensor) -> None:
    """`table[index] = rows`. On a CPU that copies an element at a time, so it is given the widest there are."""
    if table.is_cpu and table.shape[1] * table.itemsize % torch.complex128.itemsize == 0:
        table, rows = table.view(torch.complex128), rows.view(torch.complex128)
    table.index_copy_(0, index, rows)
