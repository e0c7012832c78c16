"""What `textnn eval` gives: a run's figures on new rows, or on those that were held out when it was trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textnn.config.checking import check
from textnn.config.data import DataConfig
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Reading
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import read_to_score
from textnn.corpus.seen import may_have_seen, with_ancestors
from textnn.data.rows import Source
from textnn.data.sources import rereadable
from textnn.evaluate.comparison import against, by_group, groups_of, scored
from textnn.evaluate.deferral import Deferral
from textnn.evaluate.evaluation import Evaluation, evaluate
from textnn.evaluate.thresholds import with_thresholds
from textnn.metrics.outcomes import Figures
from textnn.runs.folder import RunFolder
from textnn.runs.held_out import with_saved_answers
from textnn.runs.rows import read_again
from textnn.runs.upgrade import validation_is_honest
from textnn.runtime import progress
from textnn.runtime.classifier import check_fallback
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.tools.report.emphasis import leading


@dataclass(frozen=True)
class Question:
    """The options of `eval`."""

    target_precision: float | None = None
    threshold: float | None = None
    fallback: Run | None = None
    by: str | None = None
    against: Run | None = None

    @property
    def needs_rows(self) -> bool:
        return bool(self.fallback or self.by is not None or self.against)


def figures_of(run: Run, data: Source | None, overrides: Settings, question: Question) -> Figures:
    """`overrides` are `data` keys."""
    _check_options(run, question)
    target, config = question.target_precision, check(Reading, overridden({}, overrides), "overrides").data
    thresholds = [head.kept_threshold if question.threshold is None else question.threshold for head in run.heads]
    wants_answers = target is not None or any(threshold is not None for threshold in thresholds)
    if data is None and not overrides and not question.needs_rows and (saved := _saved(run, wants_answers)):
        return with_thresholds(saved, run.heads, target, thresholds) if wants_answers else saved.figures

    given = [data] if data is not None else config.test
    sources = [rereadable(own, config) if question.against and isinstance(own, str) else own for own in given]
    if not sources:
        config = _own_config(run, overrides)
        if sources := list(config.test):
            progress.note(f"Scoring the test rows, {progress.listing(config.test)}")
    if question.by is not None and not sources:
        raise TextnnError("--by needs DATA, with that column. Give labelled rows that the model has not seen.")
    extra = {} if question.by is None else {"by": ("--by", question.by)}
    rows = read_to_score(run, sources, config, extra) if sources else _held_out(run, config, overrides)
    groups = groups_of(rows, question.by) if question.by is not None else None
    comparison = _compared(run, rows, question.against, sources, config) if question.against else None

    logits = None
    if question.fallback:
        run = with_ancestors(run, [question.fallback])  # whose training rows are no test either
        figures, logits = _with_fallback(Deferral.of(run, question.fallback, rows), target, thresholds)
    else:
        evaluation = evaluate(run, rows)
        figures = with_thresholds(evaluation, run.heads, target, thresholds) if wants_answers else evaluation.figures
    if groups:
        results, (names, places) = scored(run, rows, logits), groups
        figures["by"] = by_group(run, results, names, places)
        if figures.get("unseen"):
            figures["unseen"]["by"] = by_group(run, results, names, np.where(may_have_seen(run, rows), -1, places))
    return figures | ({"against": comparison} if comparison else {})


def _with_fallback(deferral: Deferral, target: float | None, thresholds: list[Any]) -> tuple[Figures, list[Array]]:
    """Of the two together, and their logits. The figures of the thresholds stay those of the run's own answers."""
    run, rows = deferral.run, deferral.rows
    deferred = np.zeros(len(rows), bool) if None in thresholds else deferral.margins(thresholds) < 0
    logits = [deferral.logits(deferred)]
    with progress.quiet():
        alone = evaluate(run, rows, [deferral.own])
    together = replace(evaluate(run, rows, logits), answers=alone.answers, unseen_answers=alone.unseen_answers)
    figures = with_thresholds(together, run.heads, target, thresholds)
    counted = ~may_have_seen(run, rows) if figures.get("unseen") else np.ones(len(rows), bool)
    share = None if None in thresholds else float(deferred[counted].mean())
    return figures | {"fallback": {"deferred": share, "curve": deferral.curve(counted)}}, logits


def _compared(run: Run, rows: Examples, other: Run, sources: Sequence[Source], config: DataConfig) -> Figures:
    if not sources and not other.columns.reads_as(run.columns):
        raise TextnnError(f"{other.folder} reads other columns. Give DATA that has those of both.")
    with progress.quiet():
        return against(run, rows, other, read_to_score(other, sources, config) if sources else rows)


def warn_of_seen_rows(figures: Figures) -> None:
    """For a program, which is given the figures of all the rows first."""
    if leading(figures) is not figures or figures.get("unseen", figures) is None:
        seen = progress.counted(figures["trained_on"], "row")
        progress.warn(f"the model was trained on {seen} of these. The figures under `unseen` leave them out")


def _check_options(run: Run, question: Question) -> None:
    target_precision, threshold = question.target_precision, question.threshold
    if question.fallback:
        check_fallback(run.as_classifier("--fallback"), question.fallback.as_classifier("--fallback"))
    if question.fallback and question.against:
        raise TextnnError("--against compares two single runs, and can't go with --fallback. Remove one.")
    if target_precision is not None and not 0 < target_precision <= 1:
        raise TextnnError(
            f"--target-precision is {target_precision:g}. Give a share above 0 and up to 1, such as 0.95."
        )
    if threshold is not None and not 0 <= threshold <= 1:
        raise TextnnError(f"--threshold is {threshold:g}. Give a probability from 0 to 1.")
    for option, value in (("--target-precision", target_precision), ("--threshold", threshold)):
        if value is not None and not any(head.gives_labels for head in run.heads):
            raise TextnnError(f"{option} needs a model that gives labels, and this one does not. Remove it.")


def _saved(run: Run, wants_answers: bool) -> Evaluation | None:
    """The results that the run keeps of its test rows, or else of its validation rows."""
    folder = RunFolder.of(run)
    record = folder.read_evaluation()
    if not (side := record.get("test") or record.get("valid")):
        return None
    recorded = Evaluation(side["figures"] | {"trained_on": side["figures"].get("trained_on", 0)}, side["details"])
    if wants_answers and not (recorded := with_saved_answers(recorded, folder, run)):  # type: ignore[assignment]
        return None
    if record["test"]:
        progress.note("These are the figures of the test rows, as they were scored after training")
    else:
        progress.note("These are the figures of the validation rows, from before the model had learned from them")
    return recorded


def _own_config(run: Run, overrides: Settings) -> DataConfig:
    recorded = RunFolder.of(run).read_config().model_dump(mode="json", include={"data"})
    return check(Reading, overridden(recorded, overrides), "overrides").data


def _held_out(run: Run, data: DataConfig, overrides: Settings) -> Examples:
    """Read again, for a run that has not kept what is asked for."""
    folder = RunFolder.of(run)
    config, conventions = folder.read_config(), folder.read_conventions()
    try:
        splits = read_again(run, data).splits(data, conventions.fingerprint_version)
    except TextnnError as error:
        raise TextnnError(f"can't read the run's own data again, so give DATA to score. {error}") from None
    if not run.data_digest.startswith(splits.digest()):
        progress.warn("the data has changed since training, so these may not be the rows that were held out then")
    if splits.test is None and splits.valid is None:
        raise TextnnError("this run has no test or validation rows. Give DATA to score.")
    is_own = splits.test is None and "data.valid" not in overrides
    if is_own and (config.train.refit or not validation_is_honest(config, conventions)):
        raise TextnnError(
            "this run has learned from its validation rows, and has not kept what this needs from before that. "
            "Give DATA to score: labelled rows that it has not seen."
        )
    progress.note(f"Scoring the {'test' if splits.test else 'validation'} rows")
    return splits.test or splits.valid  # type: ignore[return-value]
