"""`eval --fallback`: a quick model that leaves the texts it is least sure of to another."""

import time
from dataclasses import dataclass

import numpy as np

from textnn.corpus.examples import Examples
from textnn.evaluate.evaluation import path_estimate
from textnn.metrics.outcomes import Figures
from textnn.objectives import objective_of, targets_of
from textnn.objectives.tallies import mean_metrics, tally
from textnn.runtime import progress
from textnn.runtime.heads import by_head
from textnn.runtime.inputs import rows_of
from textnn.runtime.logits import Scorer
from textnn.runtime.nested import PATHS
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

SHARES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
_ROWS_AT_A_TIME = 2048


@dataclass(frozen=True)
class Deferral:
    run: Run
    rows: Examples
    own: Array
    """The run's logits."""
    theirs: Array
    """Those at which its heads give the other model's answers."""
    seconds: tuple[float, float]
    """That each took for a text."""

    @staticmethod
    def of(run: Run, other: Run, rows: Examples) -> "Deferral":
        (own, seconds), (theirs, their_seconds) = _timed(run, rows), _timed(other, rows)
        by_heads = zip(run.heads, other.heads, by_head(theirs, other.heads), strict=True)
        theirs = np.hstack([objective_of(ours).imitating(head, logits) for ours, head, logits in by_heads])
        return Deferral(run, rows, own, theirs.astype(np.float32), (seconds, their_seconds))

    def margins(self, thresholds: list[float]) -> Array:
        """How far each row's least sure head is over its threshold."""
        margins = []
        for head, logits, threshold in zip(self.run.heads, by_head(self.own, self.run.heads), thresholds, strict=True):
            probabilities = head.probabilities(logits)
            margins.append(probabilities[np.arange(len(logits)), head.best(probabilities)] - threshold)
        return np.min(margins, axis=0)

    def logits(self, deferred: Array) -> Array:
        return np.where(deferred[:, None], self.theirs, self.own)

    def curve(self, counted: Array) -> list[Figures]:
        """For some shares of the `counted` rows: the threshold that defers them, the accuracy and the cost."""
        heads, sureness = self.run.heads, self.margins([0.0] * len(self.run.heads))
        ranked = np.append(np.sort(sureness[counted]), np.inf)
        targets = [own.take(np.flatnonzero(counted)) for own in targets_of(self.rows, heads)]
        points = []
        for least in dict.fromkeys(ranked[round(share * (len(ranked) - 1))] if share else 0.0 for share in SHARES):
            threshold = min(1.0, float(np.floor(least * 1e4) / 1e4))
            deferred = (sureness < threshold) | np.isinf(least)
            outcomes = tally([self.logits(deferred)[counted]], targets, heads, ranked=False)
            metrics, share = mean_metrics(outcomes), float(deferred[counted].mean())
            accuracy = path_estimate(outcomes).value if PATHS in self.run.arrays else metrics["accuracy"]
            cost = 1000 * (self.seconds[0] + share * self.seconds[1])
            points.append(
                {
                    "threshold": threshold,
                    "share": share,
                    "accuracy": accuracy,
                    "macro_f1": metrics["macro_f1"],
                    "ms_per_text": cost,
                }
            )
        return points


def _timed(run: Run, rows: Examples) -> tuple[Array, float]:
    scorer, blocks, seconds = Scorer(run), list[Array](), 0.0
    with progress.bar("Scoring", "rows", len(rows)) as bar, progress.quiet():
        for piece in rows.pieces("Scoring"):
            with piece.inputs() as inputs:
                for first in range(0, len(piece), _ROWS_AT_A_TIME):
                    started = time.perf_counter()
                    blocks.append(scorer(rows_of(inputs, slice(first, first + _ROWS_AT_A_TIME))))
                    seconds += time.perf_counter() - started
                    bar.update(len(blocks[-1]))
    return np.concatenate(blocks), seconds / len(rows)
