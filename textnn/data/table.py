"""The one shape that every source takes before its columns are chosen: numbered records of cells."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from textnn.runtime.errors import TextnnError


@dataclass(frozen=True)
class Malformed:
    """Stands for a row that can't be read. The reason says what was found, and what to do."""

    reason: str


class Number(str):
    """A number in JSON, as it was written."""

    __slots__ = ()


Cells = Sequence[Any]
Record = tuple[int, Cells | Malformed | None]
"""A line number and what stands there. None says that a pipe has no more rows for now."""


@dataclass(frozen=True)
class Table:
    name: str
    form: str
    """How it is read, in words."""
    records: Callable[[], Iterator[Record]]
    names: tuple[str, ...] | None = None
    """None for a grid, which may have titles and a header among its records."""
    fixed: bool = False
    """The form has no columns to choose from: a record is a text and, in some forms, a list of labels."""
    separator: str | None = None
    unit: str = "line"
    types: Sequence[pa.DataType | None] = ()
    """Of the columns, where the form states them."""

    def rows(self, after: int = 0) -> Iterator[tuple[int, Cells]]:
        """The records below a line that are well formed and not empty."""
        for line, cells in self.records():
            if line > after and cells and not isinstance(cells, Malformed) and not is_empty(cells):
                yield line, cells


def as_text(cell: Any) -> str:
    """A cell as a person would type it: 3.0 is 3, a missing value is empty, and a list is its words."""
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, pa.StructScalar):  # images, sound and the like
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return " ".join(map(as_text, cell)) if is_list(cell) else str(cell)


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def is_empty(cells: Cells) -> bool:
    for cell in cells:  # noqa: SIM110 (runs for every row, and a generator takes three times as long)
        if as_text(cell).strip():
            return False
    return True


def too_long(where: str, limit: int) -> TextnnError:
    return TextnnError(
        f"{where}: a text is longer than data.max_text_chars ({limit:,} characters). Break it up, or raise that limit."
    )
