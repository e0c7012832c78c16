"""The outcomes of all of a model's heads, from its logits."""

from collections.abc import Iterable, Sequence

import numpy as np

from textnn.corpus.targets import Targets
from textnn.metrics.outcomes import Outcomes
from textnn.objectives import objective_of
from textnn.runtime.heads import Head, by_head
from textnn.runtime.ragged import Array


class Tallies:
    """Rows of weight 0 are passed over. `ranked` adds all that needs more than each row's answer and loss."""

    def __init__(self, heads: Sequence[Head], targets: Sequence[Targets], ranked: bool) -> None:
        self._heads, self._targets = heads, targets
        self._objectives = list(map(objective_of, heads))
        self._rows = [np.flatnonzero(column.row_weights) for column in targets]
        self._tallies = [own.tally(len(rows), ranked) for own, rows in zip(self._objectives, self._rows, strict=True)]
        self._done = 0

    def add(self, logits: Array) -> None:
        """Those of the next rows."""
        for place, scores in enumerate(by_head(logits, self._heads)):
            objective, column = self._objectives[place], self._targets[place]
            counted = np.flatnonzero(column.row_weights[self._done : self._done + len(logits)])
            scores, targets = scores[counted], column.take(self._done + counted)
            self._tallies[place].add(objective.head.probabilities(scores), objective.losses(scores, targets), targets)
        self._done += len(logits)

    def outcomes(self) -> list[Outcomes]:
        """A head with no labelled row is left out."""
        by_head = zip(self._tallies, self._rows, self._targets, strict=True)
        return [tally.outcomes(rows, targets.take(rows)) for tally, rows, targets in by_head if len(rows)]


def tally(logits: Iterable[Array], targets: Sequence[Targets], heads: Sequence[Head], ranked: bool) -> list[Outcomes]:
    tallies = Tallies(heads, targets, ranked)
    for block in logits:
        tallies.add(block)
    return tallies.outcomes()


def mean_metrics(outcomes: Sequence[Outcomes]) -> dict[str, float]:
    """Of those that every head has."""
    each = [outcome.metrics() for outcome in outcomes]
    shared = [name for name in each[0] if all(name in metrics for metrics in each)]
    return {name: sum(metrics[name] for metrics in each) / len(each) for name in shared}
