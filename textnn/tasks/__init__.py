"""What the trainer sees of a problem."""

from typing import Protocol

from torch import Tensor, nn

from textnn.models.table import Table, Tape
from textnn.text.ragged import Array


class Task(Protocol):
    model: nn.Module
    examples: int
    """How many an epoch has."""
    batch_size: int
    """How many of them a step takes."""
    metric: str
    """The validation metric that `auto` stands for."""
    whole_tables: list[Table]
    """The tables that every step reads in full."""

    def loss(self, examples: Array, tape: Tape) -> tuple[Tensor, int]:
        """The mean loss of these training examples, and how many texts or tokens it is the mean of."""

    def validate(self) -> dict[str, float] | None:
        """The metrics on the validation rows, if there are any."""
