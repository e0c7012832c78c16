"""`textnn eval`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textnn.cli.options import Json, RunPath, open_run, refuse_other_rows
from textnn.cli.output import emit, emit_json
from textnn.cli.results import headline, in_full
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError


def evaluate(
    path: RunPath,
    arguments: Annotated[
        list[str] | None,
        Argument(
            metavar="DATA|KEY=VALUE",
            help="The rows to score, by default the run's test or validation rows; and data keys, to read them.",
        ),
    ] = None,
    target_precision: Annotated[
        float | None,
        Option(metavar="P", help="Find the threshold at which this share of the answers is right, such as 0.95."),
    ] = None,
    json: Json = False,
) -> None:
    """Measure a trained model on labelled rows, or on text.

    \b
      textnn eval runs/reviews
      textnn eval runs/reviews march.csv data.label=stars
      textnn eval runs/spam --target-precision 0.95
    """
    from textnn.config.loading import is_override
    from textnn.corpus import evaluation, inputs
    from textnn.runs.held_out import rows_to_score

    if target_precision is not None and not 0 < target_precision <= 1:
        raise TextnnError(
            f"--target-precision is {target_precision:g}. Give a share above 0 and up to 1, such as 0.95."
        )
    rest = list(arguments or [])
    data = rest.pop(0) if rest and not is_override(rest[0]) else None
    run, overrides = open_run(path, rest)
    if data is not None:
        refuse_other_rows(overrides)
    if data == "":
        raise TextnnError("DATA is empty. Name the rows to score, or leave it out.")
    if target_precision is not None and all(head.kind == "number" for head in run.heads):
        raise TextnnError("--target-precision needs a model that gives labels, and this one does not. Remove it.")
    name, rows = rows_to_score(run, data, overrides)
    progress.note(f"Scoring {name}")
    inputs.warn_if_trained_on(run, rows)
    if data is None and not overrides:
        _explain_refit(path)
    figures = evaluation.evaluate(run, rows, target_precision).figures
    if json:
        emit_json(figures)
    else:
        emit(in_full(figures))


def _explain_refit(path: Path) -> None:
    from textnn.runs.folder import RunFolder

    with suppress(TextnnError):  # scoring does not need the record
        record = RunFolder(path).read_evaluation()
        if record and RunFolder(path).read_config().train.refit and record["valid"] and not record["test"]:
            progress.note(f"The refit trained on them. Before it, they gave {headline(record['valid']['figures'])}")
            progress.note("To judge the final model, give DATA, or train with data.split.test=0.2.")
