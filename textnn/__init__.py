"""Small neural text classifiers and language models that train fast on a CPU."""

from typing import TYPE_CHECKING, Any

from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.api import load, train
    from textnn.extensions import register_loss, register_model

__version__ = "0.2.1"
__all__ = ["TextnnError", "load", "register_loss", "register_model", "train"]


def __getattr__(name: str) -> Any:
    # `textnn --help` should not wait for NumPy.
    if name in ("load", "train"):
        from textnn import api

        return getattr(api, name)
    if name in ("register_loss", "register_model"):
        from textnn import extensions

        return getattr(extensions, name)
    raise AttributeError(f"module 'textnn' has no attribute {name!r}")
