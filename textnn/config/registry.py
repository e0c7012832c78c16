"""The models and losses that users have registered, by name."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from textnn.runtime.errors import TextnnError

T = TypeVar("T")

MODELS: dict[str, Any] = {}
"""The class of each one's `model` section."""
LOSSES: dict[str, Callable[..., Any]] = {}
BUILT_IN_LOSSES = ("cross_entropy", "hinge", "squared_hinge", "perceptron")
HOW_TO_REGISTER = "If it is your own, give the file that registers it: textnn --code FILE ..., or import it in Python."


def registered_model(name: str) -> Any:
    """Ask only for a name that is not built in."""
    return _found(MODELS, name.lower())


def registered_loss(name: str) -> Callable[..., Any] | None:
    return None if name in BUILT_IN_LOSSES else _found(LOSSES, name.lower())


def _found(known: dict[str, T], name: str) -> T | None:
    if name not in known:
        _load_entry_points()
    return known.get(name)


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points

    for point in entry_points(group="textnn"):
        try:
            point.load()
        except Exception as error:  # it is somebody else's code
            raise TextnnError(
                f"the entry point {point.value} can't be loaded ({error}). Mend or uninstall it."
            ) from None
