"""Choosing a device and a precision."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from textnn.config.training import DEVICES
from textnn.runtime.errors import TextnnError


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(DEVICES, str(name)):
        raise TextnnError(f"the device is {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    apple = torch.mps.is_available()
    if name == "auto":  # not MPS, which compiles a graph for each new shape, and is not safe for threads
        name = "cuda" if gpus else "cpu"
    device = torch.device(name)
    if (device.type == "cuda" and (device.index or 0) >= gpus) or (device.type == "mps" and not apple):
        raise TextnnError(f"train.device is {name}, which torch can't find here. Use auto or cpu.")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is up to a hundred times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def predicting() -> Iterator[None]:
    """Sets aside a caller's autocast."""
    with torch.inference_mode(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


@dataclass(frozen=True)
class Workspace:
    """What a trainer keeps from step to step for its large products."""

    bfloat16: bool = False
    _buffers: dict[str, Tensor] = field(default_factory=dict)

    def precision(self, like: Tensor) -> AbstractContextManager[object]:
        """Within it, layers on that device multiply in the trainer's precision."""
        if not self.bfloat16:
            return nullcontext()
        # Torch keeps its copies of the weights until the outermost autocast ends, so they would miss every update.
        return torch.autocast(like.device.type, torch.bfloat16, cache_enabled=False)

    def buffer(self, name: str, rows: int, columns: int, like: Tensor) -> Tensor:
        """Memory that is good until the next step. Fresh memory of this size costs a page fault every 4 kB."""
        if name not in self._buffers or len(self._buffers[name]) < rows * columns:
            self._buffers[name] = like.new_empty(rows * columns)
        return self._buffers[name][: rows * columns].view(rows, columns)
