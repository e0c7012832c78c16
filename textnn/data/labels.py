"""Label cells as lists of names."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from textnn.data.table import as_text, is_list

_SEPARATORS = ",;|"
_MOST_DISTINCT = 100_000


def label_names(cell: Any, separator: str | None) -> list[str]:
    """Trimmed, with accents composed, and without repeats. A list is not split further."""
    if is_list(cell):
        parts = sorted(map(as_text, cell)) if isinstance(cell, set | frozenset) else list(map(as_text, cell))
    else:
        parts = as_text(cell).split(separator) if separator else [as_text(cell)]
    return list(dict.fromkeys(unicodedata.normalize("NFC", name) for part in parts if (name := part.strip())))


def find_label_separator(cells: Iterable[Any]) -> str | None:
    """The character that joins labels, if most of the parts that it would give also occur alone."""
    distinct: set[str] = set()
    for cell in cells:
        if isinstance(cell, str):
            distinct.add(cell[:200])
        elif is_list(cell) or isinstance(cell, int):
            break
        if len(distinct) > _MOST_DISTINCT:
            break
    alone = {name for cell in distinct for name in label_names(cell, None)}
    for separator in _SEPARATORS:
        parts = {part for cell in distinct if separator in cell for part in label_names(cell, separator)}
        if 2 * len(parts & alone) > len(parts):
            return separator
    return None
