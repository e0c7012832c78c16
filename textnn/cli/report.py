"""`textnn report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textnn.cli.options import Set
from textnn.cli.output import emit, emit_json
from textnn.runtime.errors import TextnnError


def report(
    paths: Annotated[list[Path], Argument(metavar="RUN", help="One run; several to compare; or a sweep.")],
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Report on these labelled rows, and not the held-out ones.")
    ] = None,
    settings: Set = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default report.html, in the run if there is only one.")
    ] = None,
    json: Annotated[
        bool, Option("--json", help="Print the report's contents. A page is written only with --out.")
    ] = False,
) -> None:
    """Write one self-contained HTML page about runs.

    \b
      textnn report runs/reviews
      textnn report runs/reviews --data march.csv
      textnn report runs/dan runs/cnn --out comparison.html
    """
    from textnn.config.loading import parse_reading_overrides
    from textnn.runtime import progress
    from textnn.runtime.files import inside
    from textnn.tools.report.contents import gather
    from textnn.tools.report.page import write_page

    if settings and data is None:
        raise TextnnError("--set says how to read the rows of --data, and there are none. Remove it.")
    contents = gather(paths, data, parse_reading_overrides(settings or [])[0])
    for warning in contents.warnings:
        progress.warn(warning)
    if out or not json:
        out = out or (inside(paths[0], "report.html") if len(paths) == 1 else Path("report.html"))
        write_page(contents, out)
    if json:
        emit_json(asdict(contents))
    else:
        emit(progress.printable(f"Wrote {out}"))
