"""`textnn eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from textnn.cli.options import Fallback, Json, RunPath, open_run, refuse_other_rows
from textnn.cli.output import emit, emit_json
from textnn.cli.results import in_full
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
    threshold: Annotated[
        float | None, Option(metavar="P", help="Check a threshold: how many rows it answers, and how many rightly.")
    ] = None,
    fallback: Fallback = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also give the figures for each of its values, or each month.")
    ] = None,
    against: Annotated[Path | None, Option(metavar="RUN", help="Compare with another run, on the same rows.")] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if this run is surely worse than that of --against.")
    ] = False,
    json: Json = False,
) -> None:
    """Measure a trained model on labelled rows, or on text.

    \b
      textnn eval runs/reviews
      textnn eval runs/reviews march.csv data.label=stars
      textnn eval runs/spam --target-precision 0.95
      textnn eval runs/new march.csv --by team --against runs/old
    """
    from textnn.config.loading import is_override
    from textnn.tools.evaluate import Question, figures_of, warn_of_seen_rows

    rest = list(arguments or [])
    data = rest.pop(0) if rest and not is_override(rest[0]) else None
    run, overrides = open_run(path, rest)
    if data is not None:
        refuse_other_rows(overrides)
    if data == "":
        raise TextnnError("DATA is empty. Name the rows to score, or leave it out.")
    if fail_if_worse and against is None:
        raise TextnnError("--fail-if-worse needs a run to be worse than. Add --against RUN.")
    others = [open_run(other, rest)[0] if other else None for other in (fallback, against)]
    figures = figures_of(run, data, overrides, Question(target_precision, threshold, others[0], by, others[1]))
    if json:
        warn_of_seen_rows(figures)
        emit_json(figures)
    else:
        emit(in_full(figures))
    if fail_if_worse and figures["against"]["interval"][1] < 0:
        raise Exit(1)
