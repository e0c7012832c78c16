"""What `textnn eval` gives: a run's figures on new rows, or on those that were held out when it was trained."""

from textnn.config.checking import check
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Reading
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import read_to_score
from textnn.data.rows import Source
from textnn.evaluate.evaluation import Evaluation, evaluate
from textnn.evaluate.thresholds import with_thresholds
from textnn.metrics.outcomes import Figures
from textnn.runs.folder import RunFolder
from textnn.runs.held_out import with_saved_answers
from textnn.runs.rows import read_again
from textnn.runs.upgrade import validation_is_honest
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run
from textnn.tools.report.emphasis import leading


def figures_of(
    run: Run,
    data: Source | None,
    overrides: Settings,
    target_precision: float | None = None,
    threshold: float | None = None,
) -> Figures:
    """`overrides` are `data` keys."""
    _check_options(run, target_precision, threshold)
    wants_answers = target_precision is not None or threshold is not None
    if data is not None or overrides.get("data.test"):
        config = check(Reading, overridden({}, overrides), "overrides").data
        sources = config.test if data is None else [data]
        evaluation = evaluate(run, read_to_score(run, sources, config))
    else:
        evaluation = (None if overrides else _saved(run, wants_answers)) or evaluate(run, _held_out(run, overrides))
    return with_thresholds(evaluation, run.heads, target_precision, threshold) if wants_answers else evaluation.figures


def warn_of_seen_rows(figures: Figures) -> None:
    """For a program, which is given the figures of all the rows first."""
    if leading(figures) is not figures or figures.get("unseen", figures) is None:
        seen = progress.counted(figures["trained_on"], "row")
        progress.warn(f"the model was trained on {seen} of these. The figures under `unseen` leave them out")


def _check_options(run: Run, target_precision: float | None, threshold: float | None) -> None:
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
    assert run.folder is not None
    folder = RunFolder(run.folder)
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


def _held_out(run: Run, overrides: Settings) -> Examples:
    """Read again, for a run that has not kept what is asked for."""
    assert run.folder is not None
    folder = RunFolder(run.folder)
    config, conventions = folder.read_config(), folder.read_conventions()
    data = check(Reading, overridden(config.model_dump(mode="json", include={"data"}), overrides), "overrides").data
    if data.test:
        progress.note(f"Scoring the test rows, {progress.listing(data.test)}")
        return read_to_score(run, data.test, data)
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
            "this run has learned from its validation rows, and has not kept their results from before that. "
            "Give DATA to score: labelled rows that it has not seen."
        )
    progress.note(f"Scoring the {'test' if splits.test else 'validation'} rows")
    return splits.test or splits.valid  # type: ignore[return-value]
