"""A teacher and its student, side by side."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from textnn.evaluate.evaluation import evaluate
from textnn.metrics.outcomes import Figures
from textnn.objectives import objective_of
from textnn.pipeline.teach import Lesson, prepare_to_score
from textnn.pretrained.encoder_cache import caching
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.heads import by_head, usual_metric
from textnn.runtime.logits import Scorer
from textnn.runtime.run import Run
from textnn.trainer.context import Context

_TIMED_PASSES, _TIMING_SECONDS = 8, 0.25


def compare(lesson: Lesson, student: Run, path: Path, context: Context) -> dict[str, Any]:
    """As `train --json` prints it."""
    teacher, split = lesson.teacher, "test" if context.splits.test else "valid"
    table = next(lesson.compared.pieces("Comparing")).table
    texts, tags = table["text"].to_pylist(), table["tags"].to_pylist() if "tags" in table.column_names else None
    with caching(context.config.data):
        teachers_figures = _teachers_figures(lesson, context)
        their_logits, our_logits = (by_head(Scorer(run)(texts, tags), run.heads) for run in (teacher, student))
    agreements = [
        objective_of(ours).agreement(
            ours.probabilities(our_logits[place]), theirs, theirs.probabilities(their_logits[place])
        )
        for place, (ours, theirs) in enumerate(zip(student.heads, teacher.heads, strict=True))
    ]
    metric = usual_metric(student.heads)

    def side(run: Run, folder: Path, figures: Figures | None) -> dict[str, Any]:
        unseen = figures and figures.get("unseen", figures)
        megabytes = sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) / 1e6
        return {metric: unseen and unseen[metric], "mb": megabytes, "texts_per_second": _speed(run, texts, tags)}

    return {
        "teacher": side(teacher, Path(context.config.train.teacher or ""), teachers_figures),
        "student": side(student, path, (RunFolder(path).read_evaluation().get(split) or {}).get("figures")),
        "metric": metric,
        "split": split,
        "agreement": float(np.mean(agreements)),
        "agreement_texts": len(texts),
    }


def _teachers_figures(lesson: Lesson, context: Context) -> Figures | None:
    rows = context.splits.test or context.valid
    if rows is None or (lesson.teachers_figures and not context.splits.test):
        return lesson.teachers_figures
    prepare_to_score(lesson.teacher, rows, context.config.train.device)
    with progress.quiet():
        return evaluate(lesson.teacher, rows).figures


def _speed(run: Run, texts: list[str], tags: list[str] | None) -> float:
    """The best of a few passes, on ever more texts until one takes a while. Those of a usual length come first."""
    lengths = np.array([len(text) for text in texts])
    order = np.argsort(abs(lengths - lengths.mean()), kind="stable")
    scorer, best = Scorer(run), 0.0
    for count in (4**power for power in range(_TIMED_PASSES)):
        some = [texts[row] for row in order[:count]], tags and [tags[row] for row in order[:count]]
        started = time.perf_counter()
        with progress.quiet():
            scorer(*some)
        seconds = time.perf_counter() - started
        best = max(best, len(some[0]) / seconds)
        if seconds > _TIMING_SECONDS and count > 1:
            break
    return best
