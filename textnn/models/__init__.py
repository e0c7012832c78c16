"""The torch modules, composed of one embedding table, one feed-forward block and one output layer."""

import os
import sys


def _one_thread() -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


# OpenMP's threads don't survive a fork, and a child that waited for them would hang.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread)
