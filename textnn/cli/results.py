"""Evaluations, laid out for a person."""

from typing import Any

from textnn.cli.output import table
from textnn.runtime.progress import printable
from textnn.tools.report.emphasis import is_lopsided, leading, rarer_of_two, rounded

Figures = dict[str, Any]
_PER_LABEL = {
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "support": "rows",
    "average_precision": "average precision",
    "roc_auc": "ROC AUC",
}
_REACHED = {"answers": "answers", "right": "right", "precision": "precision", "recall": "recall"}


def headline(figures: Figures) -> str:
    """Of the unseen rows, where the model was trained on others."""
    lead = leading(figures)
    if lead is not figures:
        return f"{_score(lead)} ({figures['trained_on']:,} more rows are left out, as the model was trained on them)"
    if figures.get("trained_on") and figures["unseen"] is None:
        return f"the model was trained on these rows, so this says nothing of new ones: {_score(figures)}"
    return _score(figures)


def _score(figures: Figures) -> str:
    if "perplexity" in figures:
        alone = figures["line_perplexity"]
        return (
            f"perplexity {figures['perplexity']:,.2f}"
            + (f" ({alone:,.2f} with each line alone)" if alone != figures["perplexity"] else "")
            + f" on {figures['tokens']:,} tokens, vocabulary {figures['vocabulary']:,}, "
            f"{figures['oov_rate']:.1%} unknown"
        )
    if "rmse" in figures:
        return (
            f"RMSE {rounded(figures['rmse'])} on {figures['rows']:,} rows"
            + (f" (always giving the mean: {rounded(figures['baseline_rmse'])})" if "baseline_rmse" in figures else "")
            + f"; MAE {rounded(figures['mae'])}, Pearson {figures['pearson']:.3f}, Spearman {figures['spearman']:.3f}"
        )
    interval = ", 95% interval {:.1%} to {:.1%}".format(*figures["accuracy_interval"]) if "heads" not in figures else ""
    name = "all labels right" if "micro_f1" in figures else "mean accuracy" if "heads" in figures else "accuracy"
    rest = f"macro-F1 {figures['macro_f1']:.3f}, loss {figures['loss']:.3f}"
    if is_lopsided(figures):
        accuracy = f"{name} {figures['accuracy']:.1%}, where {_baseline(figures)}"
        return f"{_ranking(figures)} on {figures['rows']:,} rows; {accuracy}; {rest}"
    return f"{name} {figures['accuracy']:.1%} on {figures['rows']:,} rows{interval}; {rest}"


def in_full(figures: Figures) -> str:
    lead = leading(figures)
    if lead is not figures:
        return f"{_in_full(lead, headline(figures))}\n\nWith the rows that it was trained on: {_score(figures)}"
    seen = f"\nIt was trained on {figures['trained_on']:,} of these lines" if figures.get("unseen") else ""
    return _in_full(figures, headline(figures) + seen)


def _in_full(figures: Figures, opening: str) -> str:
    blocks = [opening]
    if "perplexity" in figures:
        blocks.append(
            f"{figures['bits_per_character']:.3f} bits per character\n\n"
            "Each line's end counts as one token and one character, and blank lines are left out.\n"
            "Perplexity takes every unknown word for one token; bits per character also pay for its spelling."
        )
    elif "heads" in figures:
        blocks += [f"== {printable(name)} ==\n{_in_full(own, _score(own))}" for name, own in figures["heads"].items()]
    elif "per_label" in figures:
        if not is_lopsided(figures):
            blocks[0] += "\n" + "; ".join(filter(None, (_ranking(figures), _baseline(figures))))
        blocks += _tables(figures)
    return "\n\n".join(blocks)


def _ranking(figures: Figures) -> str:
    if figures["roc_auc"] is None:
        return ""
    rarer = rarer_of_two(figures)
    name = f"average precision for {printable(rarer)}" if rarer else "mean average precision"
    return f"{name} {figures['average_precision']:.3f}, ROC AUC {figures['roc_auc']:.3f}"


def _baseline(figures: Figures) -> str:
    return f"always giving the commonest answer gets {figures['baseline_accuracy']:.1%}"


def _tables(figures: Figures) -> list[str]:
    labels = [[name, *_cells(own, _PER_LABEL)] for name, own in figures["per_label"].items()]
    tables = [table(["label", *_PER_LABEL.values()], labels)]
    if confused := figures.get("most_confused"):
        tables.append("Most confused:\n" + table(["label", "taken for", "rows"], [c.values() for c in confused]))
    if coverage := figures.get("coverage"):
        rows = table(["--threshold", "share answered", "accuracy"], [point.values() for point in coverage])
        tables.append(f"When it may abstain (calibration error {figures['calibration_error']:.3f}):\n{rows}")
    if "at_precision" in figures:
        tables.append(_at_precision(figures))
    if "at_threshold" in figures:
        tables.append(f"At --threshold {figures['at_threshold']['threshold']:g}: {_answered(figures['at_threshold'])}.")
    return tables


def _answered(point: Figures) -> str:
    if not point["answers"]:
        return "it answers no row"
    right = f"{point['right']:,} of its {point['answers']:,} answers are right"
    precision = "{:.1%}, 95% interval {:.1%} to {:.1%}".format(point["precision"], *point["interval"])
    return f"it answers {point['share']:.1%} of rows, and {right} ({precision})"


def _at_precision(figures: Figures) -> str:
    from textnn.metrics.thresholds import answers_needed

    point, target = figures["at_precision"], figures["at_precision"]["target"]
    wanted = f"a precision of {100 * target:g}%"
    if point["threshold"] is not None:
        overall = f"For {wanted} on new rows, predict with --threshold {point['threshold']}: {_answered(point)}."
    elif target == 1:
        overall = f"No sample of rows can promise {wanted}. Ask for less, such as 0.99."
    elif point["too_few"]:
        overall = (
            f"There are too few unseen rows to promise {wanted}: that takes {answers_needed(target):,} answers that "
            "are all right, and more where some are wrong. Give DATA with more rows."
        )
    else:
        overall = f"Over all labels, no threshold reaches {wanted}."
    rows = []
    for name, label in figures["per_label"].items():
        own = label["at_precision"]
        missing = "too few rows" if own["too_few"] else "none"
        rows.append([name, missing if own["threshold"] is None else str(own["threshold"]), *_cells(own, _REACHED)])
    return f"{overall}\nFor each label alone:\n" + table(["label", "threshold", *_REACHED.values()], rows)


def _cells(figures: Figures, columns: dict[str, str]) -> list[object]:
    return ["-" if figures[key] is None else figures[key] for key in columns]
