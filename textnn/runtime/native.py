"""The compiled kernels, which an install without a C++ compiler lacks. Each has a twin that then does its work."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from . import progress

kernels: Any
try:
    kernels = import_module("._kernels", __package__)
except ImportError:
    kernels = None

MISSING = "without its compiled kernels, so prediction is slow. Install a C++17 compiler, then install textnn again"


@cache
def say_once_that_they_are_missing() -> None:
    progress.warn(f"textnn was installed {MISSING}")


def _choose_simd_path(asked: str) -> None:
    paths = kernels.simd_paths()
    if asked in paths:
        kernels.choose_simd_path(asked)
    else:
        progress.warn(f"TEXTNN_SIMD is {asked!r}, so {paths[0]} is used. This processor has {progress.listing(paths)}.")


if kernels is not None and os.environ.get("TEXTNN_SIMD"):
    _choose_simd_path(os.environ["TEXTNN_SIMD"])
