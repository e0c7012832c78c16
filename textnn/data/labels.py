"""Label cells as lists of names."""

from collections.abc import Iterable
from typing import Any

from textnn.data.table import as_text, is_list

_SEPARATORS = ",;|"
_MOST_DISTINCT = 100_000


def label_names(cell: Any, separator: str | None) -> list[str]:
    """Trimmed, and without repeats. A cell that is already a list is not split further."""
    if is_list(cell):
        parts = sorted(map(as_text, cell)) if isinstance(cell, set | frozenset) else list(map(as_text, cell))
    else:
        parts = as_text(cell).split(separator) if separator else [as_text(cell)]
    return list(dict.fromkeys(name for part in parts if (name := part.strip())))


def find_label_separator(cells: Iterable[Any]) -> str | None:
    """The character that joins labels, if most of the parts that it would give also occur alone."""
    distinct: set[str] = set()
    for cell in cells:
        if isinstance(cell, str):
            distinct.add(cell.strip()[:1000])
        elif is_list(cell) or isinstance(cell, int):
            break
        if len(distinct) > _MOST_DISTINCT:
            break
    for separator in _SEPARATORS:
        parts = {part for cell in distinct if separator in cell for part in label_names(cell, separator)}
        if 2 * len(parts & distinct) > len(parts):
            return separator
    return None
