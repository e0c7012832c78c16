"""How far a part's training has come."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Over the `loss_steps` steps since the last epoch ended."""
    loss_steps: int = 0
    gradient_norms: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    """Its lines of metrics.jsonl."""
