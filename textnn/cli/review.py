"""`textnn review`."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textnn.cli.options import Json, RunPath, data_config, open_run, refuse_other_rows
from textnn.cli.output import emit, emit_json, percent, table
from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.runtime.results import Results

_SHOWN_ROWS, _SHOWN_CHARACTERS = 20, 80
_HONEST_TEST = (
    "Labels that follow a model's suggestions flatter any later validation score. For an honest test, keep some "
    "labelled rows out of the review, and give them as data.test."
)


def review(
    path: RunPath,
    data: Annotated[str, Argument(metavar="DATA", help="The rows to look through, with labels or without.")],
    overrides: Annotated[list[str] | None, Argument(metavar="KEY=VALUE", help="Data keys, to read them.")] = None,
    most: Annotated[
        int | None, Option("-n", min=1, metavar="N", help="How many rows. By default all, or 20 in a table.")
    ] = None,
    output: Annotated[
        str | None,
        Option(metavar="FILE", help="Write the rows to correct and train on: .csv, .tsv, .jsonl or .parquet."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE, and any corrections in it.")] = False,
    json: Json = False,
) -> None:
    """List the rows whose label is probably wrong, or the rows most worth labelling next.

    \b
      textnn review runs/tickets tickets.csv --output corrected.csv
      textnn review runs/tickets inbox.txt -n 200 --output to_label.csv
    """
    from textnn.data.sources import rereadable
    from textnn.runtime import progress
    from textnn.runtime.results import records
    from textnn.tools.corrections import write_corrections
    from textnn.tools.review import read_rows, reviewed
    from textnn.tools.shards import checked_file

    run, settings = open_run(path, overrides)
    refuse_other_rows(settings)
    file = None if output is None else checked_file(output, [data])
    if file and file[0].is_file() and not overwrite:
        raise TextnnError(f"{output} exists, and may hold your corrections. Choose another name, or pass --overwrite.")
    config = data_config(settings)
    source = rereadable(data, config)
    rows = read_rows(run.as_classifier("review"), source, config)
    found = reviewed(run, rows)
    fields, disputed = found.ranked(most or (None if json or file else _SHOWN_ROWS))
    if rows.labels():
        progress.note(
            f"The model disputes the labels of {found.disputed:,} of the {progress.counted(len(rows), 'row')}."
        )
        progress.note(_HONEST_TEST)
    if file:
        written = fields | {"disputed": disputed}
        arguments = write_corrections(run, source, config, bool(rows.labels()), written, most is None, *file)
        command = shlex.join(["textnn", "train", *arguments])
        advice = "and join them to your other rows" if most and run.has_true_labels else f"then: {command}"
        progress.note(
            f"Wrote {progress.counted(len(fields['row']), 'reviewed row')} to {output}. Set the labels, {advice}"
        )
    if json:
        for record in records(fields):
            emit_json(record)
    elif not file:
        emit(_table(fields))


def _table(fields: "Results") -> str:
    titles = {"source": "source", "row": "row", "head": "head", "label": "label", "label_probability": "P(label)"}
    titles |= {"suggested": "suggested", "probability": "P(suggested)", "text": "text"}
    filled = [name for name in titles if any(value is not None for value in fields.get(name, ()))]
    columns = (map(percent if "probability" in name else _cell, fields[name]) for name in filled)
    return table([titles[name] for name in filled], zip(*columns, strict=True))


def _cell(value: Any) -> object:
    if isinstance(value, list):
        value = ", ".join(value) or "(none)"
    if isinstance(value, str) and len(value) > _SHOWN_CHARACTERS:
        return value[:_SHOWN_CHARACTERS] + "…"
    return "" if value is None else value
