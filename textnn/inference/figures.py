"""The figures of one head of a classifier, as JSON values."""

import math
from typing import Any

import numpy as np

from textnn.tasks.scores import Outcomes
from textnn.text.ragged import Ragged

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
