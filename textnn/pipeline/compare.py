"""A teacher and its student, side by side."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from textnn.evaluate.evaluation import evaluate
from textnn.metrics.outcomes import Figures
from textnn.objectives import objective_of
from textnn.pipeline.teach import Lesson, prepare_to_score
from textnn.pipeline.train import Result
from textnn.pretrained.encoder_cache import caching
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.classifier import Classifier
from textnn.runtime.heads import usual_metric
from textnn.runtime.inputs import Inputs, rows_of
from textnn.runtime.logits import Scorer
from textnn.runtime.run import Run
from textnn.trainer.context import Context

_TIMED_PASSES, _TIMING_SECONDS = 8, 0.25


def compare(result: Result, lesson: Lesson) -> dict[str, Any]:
    """As `train --json` prints it."""
    student, path, context = result.run, result.path, result.context
    teacher, split = lesson.teacher, "test" if context.splits.test else "valid"
    with next(lesson.compared.pieces("Comparing")).inputs() as read:
        inputs = read
    with caching(context.config.data):
        teachers_figures = _teachers_figures(lesson, context)
        is_valid = lesson.compared is context.valid  # then both may have learned from them since their first fits
        pair = (result.first, context.teacher) if is_valid else (student, teacher)
        agreement = _agreement(pair[0], pair[1], inputs) if pair[0] and pair[1] else None
    metric = usual_metric(student.heads)

    def side(run: Run, folder: Path, figures: Figures | None) -> dict[str, Any]:
        unseen = figures and figures.get("unseen", figures)
        place = {"run": str(folder), "mb": RunFolder(folder).megabytes}
        return {metric: unseen and unseen[metric], **place, "texts_per_second": _speed(run, inputs)}

    return {
        "teacher": side(teacher, teacher.folder or path, teachers_figures),
        "student": side(student, path, (RunFolder(path).read_evaluation().get(split) or {}).get("figures")),
        "metric": metric,
        "split": split,
        "agreement": agreement,
        "agreement_texts": len(inputs["text"]),
    }


def _agreement(student: Run, teacher: Run, inputs: Inputs) -> float:
    ours, theirs = (Classifier(run).head_probabilities(inputs) for run in (student, teacher))
    heads = zip(student.heads, ours, teacher.heads, theirs, strict=True)
    return float(np.mean([objective_of(head).agreement(own, other, its) for head, own, other, its in heads]))


def _teachers_figures(lesson: Lesson, context: Context) -> Figures | None:
    rows = context.splits.test or context.valid
    if rows is None or (lesson.teachers_figures and not context.splits.test):
        return lesson.teachers_figures
    prepare_to_score(lesson.teacher, rows, context.config.train.device)
    with progress.quiet():
        return evaluate(lesson.teacher, rows).figures


def _speed(run: Run, inputs: Inputs) -> float:
    """The best of a few passes, on ever more texts until one takes a while. Those of a usual length come first."""
    lengths = np.array([len(text) for text in inputs["text"]])
    order = np.argsort(abs(lengths - lengths.mean()), kind="stable")
    scorer, best = Scorer(run), 0.0
    for count in (4**power for power in range(_TIMED_PASSES)):
        some = rows_of(inputs, order[:count].tolist())
        started = time.perf_counter()
        with progress.quiet():
            scorer(some)
        seconds = time.perf_counter() - started
        best = max(best, len(some["text"]) / seconds)
        if seconds > _TIMING_SECONDS and count > 1:
            break
    return best
