"""Results on standard output."""

from collections.abc import Iterable, Sequence

from textnn.runtime.progress import as_json, printable


def emit(line: str = "") -> None:
    print(line, flush=True)


def emit_json(value: object) -> None:
    emit(as_json(value))


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Aligned columns: numbers to the right and the rest to the left. A float shows four decimals."""
    from rich.cells import cell_len  # its Table takes a millisecond a row

    body = [list(row) for row in rows]
    numeric = [any(isinstance(row[i], int | float) for row in body) for i in range(len(header))]
    lines = [[_cell(value) for value in row] for row in ([header] if any(header) else []) + body]
    widths = [max(cell_len(line[i]) for line in lines) for i in range(len(header))] if lines else []

    def padded(cell: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if numeric[column] else cell + space

    return "\n".join("  ".join(padded(cell, i) for i, cell in enumerate(line)).rstrip() for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
