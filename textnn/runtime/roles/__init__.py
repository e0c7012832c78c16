"""What a model reads beside the words of its text. A role turns some of a row's inputs into weighted bags of ids.

Every family gives each of those bags a table, as it does a bag of n-grams, and never asks what the role is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from ..inputs import Inputs
from ..ragged import Array, Ragged, offsets_of

_CLASSES = {"field": "FieldValue", "pair": "PairOverlap", "pair_vectors": "PairVectors"}
"""By the name of the file of each."""


@dataclass(frozen=True, eq=False)
class Role(ABC):
    """Its attributes are arrays, or what JSON holds."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def sizes(self) -> list[int]:
        """How many ids each of its bags has."""

    @abstractmethod
    def bags(self, inputs: Inputs) -> list[Ragged]: ...

    @property
    def dropouts(self) -> list[float]:
        """The share of each bag that a training step leaves out."""
        return [0.0] * len(self.sizes)

    @property
    def entries(self) -> int:
        """How many words or values its longest list holds. `tokenizer.max_size` limits that."""
        return 0

    def cut(self, entries: int | None) -> Self:
        return self

    def saved(self, store: Callable[[Array], str | None]) -> dict[str, Any]:
        """`store` keeps an array, and gives its name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: store(value) for name, value in values.items() if isinstance(value, np.ndarray)}
        return {"kind": self.kind, "arrays": arrays, "settings": {k: v for k, v in values.items() if k not in arrays}}


def role_of(saved: dict[str, Any], arrays: dict[str, Array]) -> Role:
    name = _CLASSES[saved["kind"]]
    kind = getattr(import_module(f"{__name__}.{saved['kind']}"), name)
    return kind(**saved["settings"], **{key: arrays[stored] for key, stored in saved["arrays"].items()})


def ramps(values: Array, knots: Array) -> Array:
    """A piecewise linear code (Gorishniy et al. 2022), with which a linear model can fit any curve of a number.

    From (rows, numbers) and (numbers, knots) to (rows, numbers, knots - 1). Each ramp rises from 0 to 1 between two
    knots, away from the middle one, so that a usual value has few. NaN has none.
    """
    low, high = knots[:, :-1], knots[:, 1:]
    is_below = np.arange(low.shape[1]) < low.shape[1] // 2
    slopes = np.where(is_below, -1, 1) / np.where(high > low, high - low, np.inf)
    rises = (values[:, :, None] - np.where(is_below, high, low)) * slopes.astype(knots.dtype)
    return np.fmin(np.fmax(rises, 0), 1)


def as_bags(matrix: Array, scale: float) -> Ragged:
    """The cells of each row that are not 0."""
    flat = matrix.reshape(len(matrix), -1)
    rows, ids = flat.nonzero()
    offsets = offsets_of(np.bincount(rows, minlength=len(flat)))
    return Ragged(ids.astype(np.int32), offsets).weighted(flat[rows, ids] * scale)


def places_in(keys: Array, hashes: Array) -> Array:
    """Of each hash among some sorted keys, or -1."""
    if not len(keys):
        return np.full(len(hashes), -1)
    places = keys.searchsorted(hashes).clip(max=len(keys) - 1)
    return np.where(keys[places] == hashes, places, -1)
