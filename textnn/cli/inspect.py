"""`textnn inspect`."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textnn.cli.inspect_run import inspect_run
from textnn.cli.output import emit, emit_json, paragraph, percent, table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing, printable

if TYPE_CHECKING:
    from textnn.tools.inspection import Inspection

_MOST_LABELS = 30


def inspect(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA|RUN", help="A file, folder, glob, hf:NAME, demo:docstrings or demo:pydoc; or a run."
        ),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA] KEY=VALUE", help="After a run, new rows. Then data and tokenizer keys."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
    dump: Annotated[bool, typer.Option("--dump", help="Print each row's text and label as JSON.")] = False,
) -> None:
    """Show how data is read and what is wrong with it; describe a model; or look for drift in new rows.

    \b
      textnn inspect tickets.csv
      textnn inspect runs/tickets
      textnn inspect runs/tickets march.csv
    """
    if json and dump:
        raise TextnnError("--json and --dump print different things. Give only one of them.")
    from textnn.runs.folder import RunFolder

    if os.path.isdir(data) and RunFolder(Path(data)).is_started:  # noqa: PTH112 (never raises)
        if dump:
            raise TextnnError("--dump prints the rows of DATA, and this is a run. Remove it.")
        inspect_run(Path(data), overrides or [], json)
        return
    from textnn.config.loading import load_reading

    reading = load_reading(overrides or [], data)

    from textnn.tools.inspection import dump_rows, inspect_data

    if dump:
        for row in dump_rows(reading.data):
            emit_json(row)
        return
    found = inspect_data(reading)
    if json:
        emit_json(asdict(found))
    else:
        emit("\n".join(map(printable, found.notes)) + "\n")
        emit(table(["", ""], _figures(found)))
        if found.labels and not found.value_range:
            emit("\n" + _label_table(found))
        if found.other_columns:
            emit("\n" + _other_columns(found))


def _figures(found: "Inspection") -> Iterator[tuple[str, str]]:
    lengths, words = found.lengths, found.vocabulary
    faults = {"empty": found.empty, "unlabelled": found.unlabelled, "malformed and skipped": found.skipped}
    yield "rows", "; ".join([f"{found.rows:,}", *(f"{n:,} {kind}" for kind, n in faults.items() if n)])
    several = ", several to a row" if found.multi_label else ""
    several += " numbers, from {:g} to {:g}".format(*found.value_range) if found.value_range else ""
    yield "labels", f"{len(found.labels):,}{several}" if found.columns.label else "none"
    conflicts = f"; {counted(found.conflicts, 'text')} with conflicting labels" if found.conflicts else ""
    yield "duplicates", counted(found.duplicates, "row") + conflicts
    spread = f"median {lengths.median:,}, mean {lengths.mean:,.1f}, 95% within {lengths.p95:,}"
    yield "tokens a text", f"{lengths.min:,} to {lengths.max:,}; {spread}"
    kept = f"; {words.kept:,} kept" if words.kept < words.distinct else ""
    among = f"{words.distinct:,} distinct among {counted(words.tokens, 'token')}"
    yield "vocabulary", f"{among}; {words.seen_once:,} seen once{kept}"
    yield "commonest", " ".join(token[:20] for token in words.commonest)
    for name, rows in (("valid", found.valid), ("test", found.test)):
        if rows:
            unseen = f"; labels not in training: {listing(rows.unseen_labels)}" if rows.unseen_labels else ""
            yield name, f"{counted(rows.rows, 'row')}; {rows.overlap:,} also in training{unseen}"


def _label_table(found: "Inspection") -> str:
    shown = list(found.labels.items())[:_MOST_LABELS]
    rows = [(listing([name]), count, percent(count / found.rows)) for name, count in shown]
    more = len(found.labels) - len(shown)
    return table(["label", "rows", "share"], rows) + (f"\nand {more:,} more, in --json" if more else "")


def _other_columns(found: "Inspection") -> str:
    columns = found.other_columns
    rows = ([own.name, own.holds, own.values, percent(own.accuracy)] for own in columns)
    lines = [table(["other column", "holds", "values", "accuracy from it alone"], rows)]
    if fields := [own.name for own in columns if own.holds != "dates" and not (own.is_field or own.gives_label_away)]:
        lines.append(
            paragraph("A model can read these beside the text, with", shlex.quote(f"data.fields=[{','.join(fields)}]"))
        )
    for own in (own for own in columns if own.holds == "dates"):
        lines.append(paragraph("To validate on the latest rows, set", shlex.quote(f"data.split.time={own.name}")))
    return "\n".join(lines)
