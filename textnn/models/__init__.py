"""One file for each `model.type`, which holds its network and its `Family`."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from textnn.config.models import BUILT_IN_MODELS
from textnn.config.registry import HOW_TO_REGISTER, registered_model
from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.models.family import Family
    from textnn.pretrained.encoder import Encoder
    from textnn.runtime.run import Run


def family_of(kind: str) -> "Family":
    """Only the files of the types that a run uses are imported."""
    if kind in BUILT_IN_MODELS:
        return import_module(f"textnn.models.{kind}").FAMILY
    if registered_model(kind) is None:
        raise TextnnError(f"this run has a model of type {kind}, which is not built in. {HOW_TO_REGISTER}")
    return import_module("textnn.models.registered").FAMILY


def encoders_in(run: "Run", device: str) -> list["Encoder"]:
    return list(filter(None, (family_of(part.type).encoder_in(part, device) for part in run.active_parts)))


def _one_thread() -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


# OpenMP's threads don't survive a fork, and a child that waited for them would hang.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread)
