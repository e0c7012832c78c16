"""What every section of a config has in common."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict

T = TypeVar("T")

RECORDED = "recorded"
"""The context in which a run's own config is checked. It may name a loss whose code is not at hand, and an earlier
release let some keys without effect pass."""


class Section(BaseModel):
    """Strict and frozen. The docstring under a key is its documentation, which `textnn init` prints."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def variants(cls) -> list[type["Section"]]:
        """The sections that may stand where this one is declared."""
        return [cls]

    def refuse(self, *keys: str, because: str, under: str = "") -> None:
        """Fail if one of these keys, which would have no effect, is not at its default."""
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{under}{key} has no effect {because}. Remove it.")


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


Many = Annotated[tuple[T, ...], Strict(False), BeforeValidator(_as_tuple)]
"""A list, or a single value that stands for a list of one."""

Flag = Annotated[bool, Strict(False)]  # also yes, no, on and off
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Length = Annotated[int, Field(ge=1, le=2**62)]  # of an array
Depth = Annotated[int, Field(ge=1, le=256)]
Scale = Annotated[float, Field(ge=0, le=1e30)]  # float32 ends at 3e38, and products need room
PositiveScale = Annotated[float, Field(gt=0, le=1e30)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def default_type(name: str) -> BeforeValidator:
    """Lets a section that is chosen by its `type` leave the type out."""
    return BeforeValidator(lambda value: {"type": name, **value} if isinstance(value, dict) else value)
