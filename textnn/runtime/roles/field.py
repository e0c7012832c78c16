"""A column of categories or numbers beside the text."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..inputs import Inputs
from ..ngrams import word_hashes
from ..ragged import Array, Ragged, offsets_of
from . import Role, as_bags, places_in, ramps

RAMP_WEIGHT = 0.2


@dataclass(frozen=True, eq=False)
class FieldValue(Role):
    """One bag: a number's ramps, and then an id for each known value. An unknown value has none."""

    role: str
    knots: Array
    """Of a number's ramps. A field of categories has none."""
    values: Array
    """The hashes of those that have an id. A missing value is the empty one."""
    weights: Array
    """Of each of those."""

    kind = "field"

    @property
    def sizes(self) -> list[int]:
        return [self._ramps + len(self.values)]

    @property
    def entries(self) -> int:
        return len(self.values)

    def cut(self, entries: int | None) -> Self:
        return replace(self, values=self.values[:entries], weights=self.weights[:entries])

    def bags(self, inputs: Inputs) -> list[Ragged]:
        places = places_in(self.values[self._order], word_hashes(inputs[self.role]))
        known = self._order[places[places >= 0]]
        bag = Ragged((known + self._ramps).astype(np.int32), offsets_of(places >= 0)).weighted(self.weights[known])
        if not self._ramps:
            return [bag]
        return [as_bags(ramps(numbers_of(inputs[self.role])[:, None], self.knots[None]), RAMP_WEIGHT).beside(bag)]

    @property
    def _ramps(self) -> int:
        return max(0, len(self.knots) - 1)

    @cached_property
    def _order(self) -> Array:
        return self.values.argsort()


def numbers_of(values: list[str]) -> Array:
    return np.array([float(value or "nan") for value in values])
