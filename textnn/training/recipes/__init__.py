"""From a summary of the data to an ordinary config."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    description: str
    """What was chosen and why, in a line."""
    settings: dict[str, Any]


@dataclass(frozen=True)
class Pretrained:
    source: str
    has_tokenizer: bool

    @property
    def tokenizer(self) -> dict[str, Any]:
        """The keys that make use of its own tokenizer, which knows what to do about case."""
        return {"type": "pretrained", "lowercase": False} if self.has_tokenizer else {}


def held_out_share(wanted: float, total: float) -> float:
    """At most a tenth, and short enough to read in a config."""
    return round(min(0.1, max(1e-6, wanted / total)), 6)
