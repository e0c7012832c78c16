"""What `--target-precision` and `--threshold` add to an evaluation's figures."""

import copy
from collections.abc import Mapping, Sequence

from textnn.evaluate.evaluation import Evaluation
from textnn.metrics.outcomes import Figures
from textnn.metrics.thresholds import Answers
from textnn.runtime.heads import Head

_NO_ROWS = {"threshold": None, "share": 0.0, "precision": None, "interval": None, "answers": 0, "right": 0}


def with_thresholds(
    evaluation: Evaluation, heads: Sequence[Head], target: float | None, thresholds: Sequence[float | None]
) -> Figures:
    """A threshold for the `target` is chosen on the unseen rows alone, wherever it stands in the figures."""
    figures = copy.deepcopy(evaluation.figures)
    for scored, answers in ((figures, evaluation.answers), (figures.get("unseen"), evaluation.unseen_answers)):
        if scored is not None:
            _add(scored, heads, answers, evaluation.unseen_answers, target, thresholds)
    return figures


def _add(
    figures: Figures,
    heads: Sequence[Head],
    answers: Mapping[str, Answers],
    unseen: Mapping[str, Answers],
    target: float | None,
    thresholds: Sequence[float | None],
) -> None:
    by_head = figures.get("heads", {heads[0].name: figures})
    for head, threshold in zip(heads, thresholds, strict=True):
        if (own := by_head.get(head.name)) is None:
            continue
        if threshold is not None and head.name in answers:
            own["at_threshold"] = answers[head.name].at_threshold(threshold)
        if target is not None:
            _add_precision(own, head, unseen.get(head.name), target)
    first = next(iter(by_head.values()))
    figures |= {key: first[key] for key in ("per_label", "at_precision", "at_threshold") if key in first}


def _add_precision(figures: Figures, head: Head, unseen: Answers | None, target: float) -> None:
    places = {label: place for place, label in enumerate(head.labels)}
    figures["at_precision"] = unseen.at_precision(target) if unseen else {"target": target, **_NO_ROWS, "too_few": True}
    for label, own in figures["per_label"].items():
        if unseen and label in places:
            own["at_precision"] = unseen.label_at_precision(places[label], target)
        else:
            own["at_precision"] = {**_NO_ROWS, "recall": 0.0, "too_few": not unseen}
