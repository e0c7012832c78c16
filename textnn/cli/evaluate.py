"""`textnn eval`."""

from typing import Annotated

from typer import Argument, Option

from textnn.cli.options import Json, RunPath, open_run, refuse_other_rows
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
    json: Json = False,
) -> None:
    """Measure a trained model on labelled rows, or on text.

    \b
      textnn eval runs/reviews
      textnn eval runs/reviews march.csv data.label=stars
      textnn eval runs/spam --target-precision 0.95
    """
    from textnn.config.loading import is_override
    from textnn.tools.evaluate import figures_of, warn_of_seen_rows

    rest = list(arguments or [])
    data = rest.pop(0) if rest and not is_override(rest[0]) else None
    run, overrides = open_run(path, rest)
    if data is not None:
        refuse_other_rows(overrides)
    if data == "":
        raise TextnnError("DATA is empty. Name the rows to score, or leave it out.")
    figures = figures_of(run, data, overrides, target_precision, threshold)
    if json:
        warn_of_seen_rows(figures)
        emit_json(figures)
    else:
        emit(in_full(figures))
