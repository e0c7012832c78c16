"""The one shape that every source takes before its columns are chosen: numbered records of cells."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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


@dataclass(slots=True)
class Keyed:
    """A row that has keys of its own. They are given positions only when a cell can't be had by its name."""

    value: Mapping[Any, Any]
    written: str | None
    """Its line, in JSON Lines."""
    names: list[str]
    spread: Callable[[Mapping[Any, Any]], dict[int, Any]]
    _cells: dict[int, Any] | None = None

    @property
    def cells(self) -> dict[int, Any]:
        if self._cells is None:
            self._cells = self.spread(self.value)
        return self._cells

    def __getitem__(self, position: int) -> Any:
        cell = self.value.get(self.names[position])
        return cell if isinstance(cell, str) else self.cells.get(position)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.cells.values())


Cells = Sequence[Any] | Keyed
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
    """The form has no columns to choose from: a record is a text and, in some forms, a list of labels.

    A record of a text file then ends in its line, as that was written."""
    unit: str = "line"
    format: str | None = None
    """Of a file, as `data.format` names it."""
    separator: str | None = None
    keyed: bool = False
    """Whether its rows are `Keyed`."""
    settled: bool = True
    """False until a pass has shown whether the quotes in a file are quoting."""
    schema: pa.Schema | None = None
    """Where its rows are Arrow's."""
    inner: int = 0
    """How many of the last columns only repeat the fields of a struct."""
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that its folders give, being named `key=value`."""
    shared_keys: Collection[str] = ()
    """Those that have one value in all the source's files."""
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


def size_of(cells: Any) -> int:
    """About how many bytes a row holds."""
    if isinstance(cells, Keyed):
        return len(cells.written or str(cells.value))
    if isinstance(cells, list | tuple):
        return sum(len(cell) + 50 if isinstance(cell, str) else 50 for cell in cells)
    return 0 if cells is None else cells.size


def without_surrogates(text: str) -> str:
    """JSON can hold half of an emoji, where a text was cut short."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return re.sub(r"[\ud800-\udfff]", "\ufffd", text)
    return text


def is_empty(cells: Iterable[Any]) -> bool:
    for cell in cells:  # noqa: SIM110 (thrice as fast as `any`)
        if as_text(cell).strip():
            return False
    return True


def too_long(where: str, limit: int) -> TextnnError:
    return TextnnError(
        f"{where}: a text is longer than data.max_text_chars ({limit:,} characters). Break it up, or raise that limit."
    )
