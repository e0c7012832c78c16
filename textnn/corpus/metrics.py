"""How well a classifier did, tallied a block of rows at a time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.runtime.heads import Head, by_head
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.tokenizer import Tokens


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


_BINS = 15
_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25)
_Z = 1.959964


def head_figures(outcome: Outcomes) -> dict[str, Any]:
    metrics = outcome.metrics()
    rows = len(outcome.rows)
    right, given, true = (counts.tolist() for counts in outcome.label_counts())
    per_label = {
        name: {"precision": r / max(1, g), "recall": r / max(1, t), "f1": 2 * r / (g + t), "support": t}
        for name, r, g, t in zip(outcome.names, right, given, true, strict=True)
        if g + t
    }
    found = {"rows": rows, **metrics, "accuracy_interval": wilson_interval(metrics["accuracy"], rows)}
    if outcome.head.multi_label:
        return {**found, "micro_f1": 2 * sum(right) / (sum(given) + sum(true)), "per_label": per_label}
    error = sum(b["rows"] * abs(b["accuracy"] - b["confidence"]) for b in reliability(outcome)) / rows
    return {
        **found,
        "calibration_error": error,
        "per_label": per_label,
        "most_confused": confusions(outcome)[:10],
        "coverage": coverage(outcome),
    }


def wilson_interval(share: float, rows: int) -> list[float]:
    """The 95% interval of a share."""
    spread = _Z**2 / rows
    middle = share + spread / 2
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return [max(0.0, (middle - half) / (1 + spread)), min(1.0, (middle + half) / (1 + spread))]


def confusions(outcome: Outcomes) -> list[dict[str, Any]]:
    """Every pair of a true label and a wrong prediction, the commonest first."""
    if outcome.head.multi_label:
        return []
    wrong, names = ~outcome.hits, outcome.names
    pairs, counts = np.unique(_first(outcome.truth)[wrong] * len(names) + outcome.given.ids[wrong], return_counts=True)
    return [
        {"label": names[pairs[i] // len(names)], "predicted": names[pairs[i] % len(names)], "rows": int(counts[i])}
        for i in np.argsort(-counts, kind="stable")
    ]


def reliability(outcome: Outcomes) -> list[dict[str, Any]]:
    """Mean confidence beside accuracy, in equal bins of confidence."""
    if outcome.head.multi_label:
        return []
    bins = np.minimum((outcome.confidence * _BINS).astype(int), _BINS - 1)
    correct = outcome.correct
    return [
        {
            "confidence": float(outcome.confidence[bins == b].mean()),
            "accuracy": float(correct[bins == b].mean()),
            "rows": int((bins == b).sum()),
        }
        for b in np.unique(bins)
    ]


def coverage(outcome: Outcomes) -> list[dict[str, float]]:
    """For a few thresholds: the share of rows that reach it, and the accuracy on those."""
    ranked = np.sort(outcome.confidence)[::-1]
    correct = outcome.correct
    # Rounded down, so that the threshold as printed gives the figures beside it.
    thresholds = {math.floor(ranked[math.ceil(share * len(ranked)) - 1] * 1e4) / 1e4 for share in _COVERAGES}
    return [
        {"threshold": threshold, "coverage": float(kept.mean()), "accuracy": float(correct[kept].mean())}
        for threshold in sorted(thresholds)
        if (kept := outcome.confidence >= threshold).any()
    ]


def surest_mistakes(outcome: Outcomes, most: int) -> list[tuple[int, dict[str, Any]]]:
    """The wrong rows on which the model was most confident, each with its row number."""

    def named(labels: Ragged, row: int) -> str:
        return ", ".join(outcome.names[label] for label in labels.take(slice(row, row + 1)).ids)

    wrong = np.flatnonzero(~outcome.correct)
    return [
        (
            int(outcome.rows[row]),
            {
                "label": named(outcome.truth, row),
                "predicted": named(outcome.given, row),
                "probability": float(outcome.confidence[row]),
            },
        )
        for row in wrong[np.argsort(-outcome.confidence[wrong], kind="stable")[:most]].tolist()
    ]


def _first(labels: Ragged) -> Any:
    return labels.ids[labels.offsets[:-1]].astype(np.int64)
