"""The compiled kernels, as torch's side of training uses them."""

import ctypes
from contextlib import suppress

import torch
from torch import Tensor

from textnn.runtime import native
from textnn.runtime.ragged import Array


def is_compiled_for(tensor: Tensor) -> bool:
    """Other devices and precisions take the twins, which are made of torch's own operations."""
    return native.kernels is not None and tensor.is_cpu and tensor.dtype is torch.float32


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


# The kernels are not linked to torch, and borrow its OpenMP threads. Where it has none, they use one thread.
with suppress(AttributeError, OSError):
    native.kernels.use_team(ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value)
