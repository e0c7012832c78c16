"""Results on standard output."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from textnn.runtime.progress import as_json, printable

_GAP, _NARROWEST = 2, 10


class Figure(str):
    """A number that is already written out. A table aligns it to the right, and never cuts it."""

    __slots__ = ()


def percent(share: float | None) -> Figure:
    return Figure("-" if share is None else f"{share:.1%}")


def emit(line: str = "") -> None:
    print(line, flush=True)


def emit_json(value: object) -> None:
    emit(as_json(value))


def paragraph(*sentences: str) -> str:
    """Folded between words, where the width is known."""
    text = printable(" ".join(filter(None, sentences)))
    return textwrap.fill(text, _width(), break_long_words=False, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns: numbers to the right, and texts to the left. In a narrow terminal the texts are cut short,
    and then the last columns of numbers are left out."""
    from rich.cells import cell_len, set_cell_size  # its Table takes a millisecond a row

    body = [list(row) for row in rows]
    numeric = [any(isinstance(row[i], int | float | Figure) for row in body) for i in range(len(header))]
    lines = [[_cell(value) for value in row] for row in ([header] if any(header) else []) + body]
    if not lines:
        return ""
    widths = _fitted({i: max(cell_len(line[i]) for line in lines) for i in range(len(header))}, numeric)

    def padded(cell: str, column: int) -> str:
        if (spare := widths[column] - cell_len(cell)) < 0:
            return set_cell_size(cell, widths[column] - 1) + "…"
        return " " * spare + cell if numeric[column] else cell + " " * spare

    return "\n".join((" " * _GAP).join(padded(line[i], i) for i in widths).rstrip() for line in lines)


def _fitted(wanted: dict[int, int], numeric: list[bool]) -> dict[int, int]:
    widths, room = dict(wanted), _width()
    texts = [column for column in widths if not numeric[column]]
    while sum(widths.values()) + _GAP * (len(widths) - 1) > room:
        widest = max(texts, key=widths.__getitem__, default=None)
        if widest is None or widths[widest] <= _NARROWEST:
            numbers = [column for column in wanted if numeric[column]]
            return (
                _fitted({i: own for i, own in wanted.items() if i != numbers[-1]}, numeric) if numbers[1:] else widths
            )
        widths[widest] = min(widths[widest] - 1, room)
    return widths


def _width() -> int:
    """A pipe or a file takes lines of any length, unless COLUMNS says otherwise."""
    is_known = sys.stdout.isatty() or "COLUMNS" in os.environ
    return shutil.get_terminal_size().columns if is_known else sys.maxsize


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
