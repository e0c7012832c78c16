"""How well a classifier did, tallied a block of rows at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from textnn.corpus.heads import Head, by_head
from textnn.text.ragged import Array, Ragged
from textnn.text.tokenizer import Tokens


@dataclass(frozen=True)
class Outcomes:
    """One head's results on the rows that have a label in its column."""

    head: Head
    names: list[str]
    """The head's labels, then any others that the rows hold."""
    rows: Array
    truth: Ragged
    given: Ragged
    confidence: Array
    """The probability of each row's likeliest label."""
    losses: Array
    """Each row's cross-entropy, or NaN where the model could not give its labels."""

    @property
    def hits(self) -> Array:
        """Whether each given label is a true one."""
        size = len(self.names)
        return np.isin(self.given.owners * size + self.given.ids, self.truth.owners * size + self.truth.ids)

    @property
    def correct(self) -> Array:
        """Whether each row was given all its labels and no others."""
        found = self.given.sums(self.hits.astype(np.int64))
        return (found == self.given.lengths) & (found == self.truth.lengths)

    def label_counts(self) -> tuple[Array, Array, Array]:
        """For each label: how often it was rightly given, how often given, and how often true."""
        ids = self.given.ids[self.hits], self.given.ids, self.truth.ids
        right, given, true = (np.bincount(some, minlength=len(self.names)) for some in ids)
        return right, given, true

    def metrics(self) -> dict[str, float]:
        right, given, true = self.label_counts()
        met, known = given + true > 0, ~np.isnan(self.losses)
        return {
            "accuracy": float(self.correct.mean()),
            "macro_f1": float((2 * right[met] / (given + true)[met]).mean()),
            "loss": float(self.losses[known].sum() / max(1, known.sum())),
        }


def tally(logits: Iterable[Array], targets: Sequence[Tokens], heads: Sequence[Head]) -> list[Outcomes]:
    """`logits` come in blocks of consecutive rows. A head with no labelled row is left out."""
    pieces: list[list[tuple[Ragged, Array, Array]]] = [[] for _ in heads]
    start = 0
    for block in logits:
        for found, head, column, scores in zip(pieces, heads, targets, by_head(block, heads), strict=True):
            found.append(_judge(head, scores, column.texts.take(slice(start, start + len(block)))))
        start += len(block)
    outcomes = []
    for found, head, column in zip(pieces, heads, targets, strict=True):
        if len(rows := np.flatnonzero(column.texts.lengths)):
            given, confidence, losses = zip(*found, strict=True)
            answers = (Ragged.join(given).take(rows), np.concatenate(confidence)[rows], np.concatenate(losses)[rows])
            outcomes.append(Outcomes(head, column.lexicon, rows, column.texts.take(rows), *answers))
    return outcomes


def mean_metrics(outcomes: Sequence[Outcomes]) -> dict[str, float]:
    each = [outcome.metrics() for outcome in outcomes]
    return {name: sum(metrics[name] for metrics in each) / len(each) for name in each[0]}


def _judge(head: Head, logits: Array, truth: Ragged) -> tuple[Ragged, Array, Array]:
    log_probs = head.log_probabilities(logits)
    known = truth.keep(truth.ids < len(head.labels))
    if head.multi_label:
        owners, ids = np.nonzero(head.chosen(np.exp(log_probs)))
        given = Ragged(ids, np.searchsorted(owners, np.arange(len(logits) + 1)))
        scores = logits.astype(np.float64) / head.temperature  # log p - log(1 - p)
        losses = (scores - log_probs).sum(axis=1) - known.sums(scores[known.owners, known.ids])
    else:
        given = Ragged(log_probs.argmax(axis=1), np.arange(len(logits) + 1))
        losses = np.where(known.lengths == 1, -known.sums(log_probs[known.owners, known.ids]), np.nan)
    return given, np.exp(log_probs.max(axis=1)), losses
