"""Language models. All read rows of ids: each row starts with an empty context, and holds its line ends."""

from typing import Protocol

from textnn.runtime.ragged import Array, Ragged


class Predictor(Protocol):
    def log_probs(self, texts: Ragged) -> Array:
        """The log-probability of each id, given those before it in its row."""

    def next_log_probs(self, prefixes: Ragged) -> Array:
        """(rows, vocabulary): the log-probability of every id that could follow each row."""
