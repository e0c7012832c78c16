"""`textnn inspect`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from textnn.cli.output import emit, emit_json, table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing, printable

if TYPE_CHECKING:
    from textnn.tools.inspection import Inspection

_MOST_LABELS = 30


def inspect(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, folder, glob, hf:NAME, demo:docstrings or demo:pydoc.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="Data and tokenizer keys, such as data.test=test.csv."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the figures as one JSON object.")] = False,
    dump: Annotated[bool, typer.Option("--dump", help="Print each row's text and label as JSON.")] = False,
) -> None:
    """Show how data is read, what it holds and what is wrong with it."""
    if json and dump:
        raise TextnnError("--json and --dump print different things. Give only one of them.")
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
    rows = [(listing([name]), count, f"{count / found.rows:6.1%}") for name, count in shown]
    more = len(found.labels) - len(shown)
    return table(["label", "rows", " share"], rows) + (f"\nand {more:,} more, in --json" if more else "")
