"""Which of an evaluation's figures lead, and how they read, on a page and in a terminal."""

from typing import Any

LOPSIDED = 0.8
"""The `baseline_accuracy` from which accuracy says little."""


def leading(figures: dict[str, Any]) -> dict[str, Any]:
    """Those of the unseen rows. But short lines recur in any corpus, so a few of them stay in its perplexity."""
    if "perplexity" in figures and figures.get("trained_on", 0) <= figures.get("rows", 0) // 10:
        return figures
    return figures.get("unseen") or figures


def is_lopsided(figures: dict[str, Any]) -> bool:
    return figures.get("roc_auc") is not None and figures.get("baseline_accuracy", 0) >= LOPSIDED


def rarer_of_two(figures: dict[str, Any]) -> str | None:
    """The label whose average precision is the whole evaluation's, if it is not a mean."""
    labels = figures["per_label"]
    own = [name for name in labels if labels[name]["average_precision"] == figures["average_precision"]]
    return min(reversed(own), key=lambda name: labels[name]["support"]) if own and len(labels) <= 2 else None


def rounded(value: float) -> str:
    """A value in the labels' own unit, to four digits or to a whole number."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def as_figure(metric: str, value: float | None) -> str:
    """A share in per cent, and any other metric as a number."""
    is_share = metric in ("accuracy", "macro_f1", "roc_auc", "average_precision")
    return "" if value is None else f"{value:.2%}" if is_share else f"{value:.4f}"
