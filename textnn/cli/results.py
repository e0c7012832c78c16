"""Evaluations, laid out for a person."""

from collections.abc import Iterator
from typing import Any

from textnn.cli.output import Figure, paragraph, percent, table
from textnn.runtime.progress import counted, printable
from textnn.tools.report.emphasis import is_lopsided, leading, rounded
from textnn.tools.report.verdict import ranking, score, verdict

Figures = dict[str, Any]
_SHARES = {"accuracy": "accuracy", "path_accuracy": "all levels right", "micro_f1": "micro-F1"}
_AMOUNTS = {"rmse": "RMSE", "perplexity": "perplexity", "bits_per_character": "bits per character"}


def in_full(figures: Figures) -> str:
    """An answer to an option comes last, where the eye is left."""
    lead = leading(figures)
    blocks = [paragraph(*verdict(figures)), *_details(lead)]
    if lead is not figures:
        blocks.append(paragraph(score(figures), "That counts the rows that it was trained on too."))
    elif figures.get("unseen"):
        blocks.append(f"It was trained on {figures['trained_on']:,} of these lines.")
    for name, shown in (("by", _by), ("fallback", _fallback), ("against", _against)):
        if name in figures:
            blocks.append(shown((figures | lead)[name]))
    return "\n\n".join(blocks)


def _details(figures: Figures) -> Iterator[str]:
    if "perplexity" in figures:
        yield paragraph(
            f"That is {figures['bits_per_character']:.3f} bits per character, which also pays for spelling the unknown",
            "words. Each line's end counts as one token and one character, and blank lines are left out.",
        )
    elif "heads" in figures:
        for name, own in figures["heads"].items():
            yield f"== {printable(name)} ==\n{paragraph(*verdict(own))}"
            yield from _details(own)
    elif "rmse" in figures:
        yield f"Mean absolute error {rounded(figures['mae'])}, and Pearson correlation {figures['pearson']:.3f}."
    else:
        yield from _of_labels(figures)


def _of_labels(figures: Figures) -> Iterator[str]:
    shares = {
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "average_precision": "avg. precision",
        "roc_auc": "ROC AUC",
    }
    rows = (
        [name, own["support"], *(percent(own.get(key)) for key in shares)] for name, own in figures["per_label"].items()
    )
    yield table(["label", "rows", *shares.values()], rows)
    if figures.get("roc_auc") is not None and not is_lopsided(figures):
        yield paragraph(f"Its ranking has {ranking(figures)}.")
    if confused := figures.get("most_confused"):
        yield "Most confused:\n" + table(["label", "taken for", "rows"], [pair.values() for pair in confused])
    if coverage := figures.get("coverage"):
        points = ([own["threshold"], percent(own["coverage"]), percent(own["accuracy"])] for own in coverage)
        opening = paragraph(
            f"Its probabilities are off by {100 * figures['calibration_error']:.1f} points on average.",
            "If it answers only when it is sure:",
        )
        yield f"{opening}\n{table(['--threshold', 'rows answered', 'accuracy'], points)}"
    if "at_precision" in figures:
        yield _at_precision(figures)
    if point := figures.get("at_threshold"):
        yield paragraph(f"At --threshold {point['threshold']:g}: {_answered(point)}.")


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
            f"The surest answers here reach {wanted}, but are too few to promise it on new rows: that takes "
            f"{answers_needed(target):,} that are all right, and many more where some are wrong. Ask for less, or "
            "give DATA with more rows."
        )
    else:
        overall = f"Over all labels, no threshold reaches {wanted}."
    if all(label["at_precision"]["too_few"] for label in figures["per_label"].values()):
        return paragraph(overall, "The rows are too few to give each label a threshold of its own.")
    rows = []
    for name, label in figures["per_label"].items():
        own = label["at_precision"]
        missing = "too few rows" if own["too_few"] else "none"
        threshold = Figure(missing if own["threshold"] is None else own["threshold"])
        rows.append([name, threshold, own["answers"], own["right"], percent(own["precision"]), percent(own["recall"])])
    header = ["label", "threshold", "answers", "right", "precision", "recall"]
    return f"{paragraph(overall)}\nFor each label alone:\n{table(header, rows)}"


def _by(groups: dict[str, Figures]) -> str:
    first = next(iter(groups.values()))
    name = next(name for name in ("path_accuracy", "micro_f1", "accuracy", *_AMOUNTS) if name in first)
    others = ["macro_f1"] if "macro_f1" in first else []
    rows = []
    for value, own in groups.items():
        interval = " to ".join(_written(name, end) for end in own.get(f"{name}_interval", ())) or "-"
        cells = [_written(name, own[name]), Figure(interval), *(percent(own[key]) for key in others)]
        rows.append([value or "(empty)", own["rows"], *cells])
    return table(["value", "rows", (_SHARES | _AMOUNTS)[name], "95% interval", *["macro-F1"] * len(others)], rows)


def _fallback(found: Figures) -> str:
    rows = (
        [own["threshold"], percent(own["share"]), percent(own["accuracy"]), Figure(f"{own['ms_per_text']:.3g}")]
        for own in found["curve"]
    )
    if found["deferred"] is None:
        opening = "The figures above are of the run alone. With the fallback:"
    else:
        opening = f"The figures above are of the two runs together, with {found['deferred']:.1%} of the rows deferred."
    return f"{paragraph(opening)}\n{table(['--threshold', 'deferred', 'accuracy', 'ms a text'], rows)}"


def _against(found: Figures) -> str:
    metric, (low, high) = found["metric"], found["interval"]
    judgement = "This run is better" if low > 0 else "This run is worse" if high < 0 else "Neither run is surely better"
    unit, scale = (" points", 100) if metric not in _AMOUNTS else ("", 1)
    gain, low, high = (f"{scale * value:+.3g}" for value in (found["difference"], low, high))
    text = paragraph(
        f"{judgement} on the {counted(found['rows'], 'row')} that neither was trained on.",
        f"Its {(_SHARES | _AMOUNTS).get(metric, metric)} is {_written(metric, found['score'])}, and the other's",
        f"{_written(metric, found['other_score'])}: a gain of {gain}{unit} (95% interval {low} to {high},",
        f"p = {found['p_value']:.2g}).",
    )
    changes = [
        [own["label"], own["rows"], percent(own["f1"]), percent(own["other_f1"])]
        for own in [*found["gained"], *found["lost"][::-1]]
    ]
    return text + (f"\n{table(['label that changed most', 'rows', 'F1', 'other F1'], changes)}" if changes else "")


def _written(metric: str, value: float) -> Figure:
    return Figure(rounded(value)) if metric in _AMOUNTS else percent(value)
