"""The one shape that every source takes before its columns are chosen: numbered records of cells."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from textnn.runtime.errors import TextnnError

MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Malformed:
    """Stands for a row that can't be read. The reason says what was found, and what to do."""

    reason: str


class JsonNumber(str):
    """A number in JSON, as it was written."""

    __slots__ = ()


class Sparse(dict[int, Any]):
    """The cells that a row has, by position, where rows have keys of their own."""

    def __missing__(self, position: int) -> None:
        return None


Cells = Sequence[Any] | Sparse
Record = tuple[int, Cells | Malformed | None]
"""A line number and what stands there. None says that a pipe has no more rows for now."""


@dataclass
class Table:
    """A first pass may still add to the names, where rows have keys, and settle how cells are quoted."""

    name: str
    form: str
    """How it is read, in words."""
    records: Callable[[], Iterator[Record]]
    names: Sequence[str] | None = None
    """None for a grid, which may have titles and a header among its records."""
    fixed: bool = False
    """The form has no columns to choose from: a record is a text and, in some forms, a list of labels."""
    unit: str = "line"
    format: str | None = None
    """Of a file, as `data.format` names it."""
    separator: str | None = None
    objects: Callable[[], Iterator[tuple[int, Any]]] | None = None
    """Rows that have keys, as they were read. Their records' cells are `Sparse`."""
    settled: bool = True
    """False until a pass has shown whether the quotes in a file are quoting."""
    types: Sequence[pa.DataType | None] = ()
    """Of the columns, where the form states them."""
    inner: int = 0
    """How many of the last columns only repeat the fields of a struct."""
    warnings: list[str] = field(default_factory=list)

    def settle(self) -> None:
        if not self.settled:
            next((record for record in self.records() if self.settled), None)

    def rows(self, after: int = 0) -> Iterator[tuple[int, Cells]]:
        """The records below a line that are well formed and not empty."""
        for line, cells in self.records():
            if line > after and cells and not isinstance(cells, Malformed) and not is_empty(cells):
                yield line, cells


def as_text(cell: Any) -> str:
    """A cell as a person would type it: 3.0 is 3, a missing value is empty, and a list is its words."""
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, pa.Scalar):  # images, sound and what Python can't hold
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return " ".join(map(as_text, cell)) if isinstance(cell, list | tuple | set | np.ndarray) else str(cell)


class Entries(tuple[tuple[str, Any], ...]):
    """An object's keys and values."""

    __slots__ = ()


Frozen = str | tuple[Any, ...]


def frozen(cell: Any) -> Frozen:
    """A cell in a form that can be counted: text, a tuple for any kind of list, or `Entries`."""
    if isinstance(cell, str | pa.Scalar):
        return as_text(cell)
    if hasattr(cell, "tolist") and not isinstance(cell, np.generic):  # an array or a tensor
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return Entries((as_text(key), frozen(value)) for key, value in cell.items())
    if isinstance(cell, set | frozenset):
        return tuple(sorted(map(as_text, cell)))
    return tuple(map(frozen, cell)) if isinstance(cell, list | tuple) else as_text(cell)


def without_surrogates(text: str) -> str:
    """JSON can hold half of an emoji, where a text was cut short."""
    return re.sub(r"[\ud800-\udfff]", "\ufffd", text)


def is_empty(cells: Iterable[Any]) -> bool:
    for cell in cells.values() if isinstance(cells, Sparse) else cells:  # noqa: SIM110 (thrice as fast as `any`)
        if as_text(cell).strip():
            return False
    return True


def too_long(where: str, limit: int) -> TextnnError:
    return TextnnError(
        f"{where}: a text is longer than data.max_text_chars ({limit:,} characters). Break it up, or raise that limit."
    )
