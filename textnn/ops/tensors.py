"""Tensors' memory on a CPU: making it, writing rows into it, and handing it to the kernels."""

import ctypes
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from textnn.runtime import native
from textnn.runtime.ragged import Array

_LARGE = 4 << 20  # bytes, from which NumPy asks Linux for huge pages
_ALIGNMENT = 64  # as torch's own, since the rounding of a matrix product can depend on it


def is_compiled_for(tensor: Tensor) -> bool:
    """Other devices and precisions take the twins, which are made of torch's own operations."""
    return native.kernels is not None and tensor.is_cpu and tensor.dtype is torch.float32


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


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


# The kernels are not linked to torch, and borrow its OpenMP threads. Where it has none, they use one thread.
with suppress(AttributeError, OSError):
    native.kernels.use_team(ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value)
