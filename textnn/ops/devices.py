"""Choosing a device and a precision."""

import re

import torch

from textnn.config.training import DEVICES
from textnn.errors import TextnnError


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(DEVICES, str(name)):
        raise TextnnError(f"the device is {name!r}. Choose auto, cpu, cuda, cuda:N or mps.")
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    apple = torch.mps.is_available()
    if name == "auto":
        name = "cuda" if gpus else "mps" if apple else "cpu"
    device = torch.device(name)
    if (device.type == "cuda" and (device.index or 0) >= gpus) or (device.type == "mps" and not apple):
        raise TextnnError(f"train.device is {name}, which torch can't find here. Use auto or cpu.")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions for it, bfloat16 is up to a hundred times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
