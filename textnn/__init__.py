"""Small neural text classifiers and language models that train fast on a CPU."""

from typing import TYPE_CHECKING, Any

from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.api import load, train

__version__ = "0.1.0"
__all__ = ["TextnnError", "load", "train"]


def __getattr__(name: str) -> Any:
    # The API imports torch, which takes seconds that `textnn --help` should not pay.
    if name in ("load", "train"):
        from textnn import api

        return getattr(api, name)
    raise AttributeError(f"module 'textnn' has no attribute {name!r}")
