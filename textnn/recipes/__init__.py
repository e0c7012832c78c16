"""From a summary of the data to an ordinary config."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    description: str
    """What was chosen and why, in a line."""
    settings: dict[str, Any]
