"""Rows that are values: dicts, texts or (text, label) pairs, from JSON or from Python."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from textnn.data.names import plain
from textnn.data.table import Malformed, Record, Table

Values = Callable[[], Iterator[tuple[int, Any]]]
_SAMPLE = 10_000


def objects_table(name: str, form: str, values: Values, unit: str) -> Table:
    """The first row's type decides the table's. The keys of dicts are gathered from the first rows."""
    first = next((value for _, value in values() if not isinstance(value, Malformed | None)), "")
    if isinstance(first, Mapping):
        return _dict_table(name, form, values, unit)
    width = len(first) if isinstance(first, list | tuple) else 1

    def records() -> Iterator[Record]:
        for line, value in values():
            cells = value if isinstance(value, list | tuple) else [value]
            if isinstance(value, Malformed):
                yield line, value
            elif len(cells) != width or isinstance(value, Mapping):
                yield line, Malformed("this row is not of the same form as the first. Make them alike.")
            else:
                yield line, cells

    if width == 1:
        return Table(name, form, records, ("text",), fixed=True, unit=unit)
    if width == 2 and isinstance(first, tuple):
        return Table(name, form, records, ("text", "label"), unit=unit)
    return Table(name, form, records, unit=unit)


def rows_within(document: Mapping[Any, Any]) -> list[Any] | None:
    """The rows of a dict that holds columns, or that holds one list of rows. None if it is neither."""
    parts = list(document.values())
    if {"columns", "data"} <= document.keys() and isinstance(document["data"], list):
        return [document["columns"], *document["data"]]  # pandas' "split" form
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], Mapping)]
    if lists:
        return lists[0] if len(lists) == 1 else None
    if parts and all(isinstance(part, Mapping) and part.keys() == parts[0].keys() for part in parts):
        if not all(str(key).isdecimal() for key in parts[0]):
            return parts  # rows under their ids
        parts = [[part[key] for key in parts[0]] for part in parts]  # pandas' "columns" form
    if parts and all(isinstance(part, list | tuple) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*parts, strict=True)]
    return None


def _dict_table(name: str, form: str, values: Values, unit: str) -> Table:
    names: dict[str, str] = {}
    for _, value in islice(values(), _SAMPLE):
        if isinstance(value, Mapping):
            for key in _flat(value):
                names.setdefault(plain(key), key)

    def records() -> Iterator[Record]:
        for line, value in values():
            if isinstance(value, Malformed):
                yield line, value
                continue
            row = _flat(value) if isinstance(value, Mapping) else {"": value}
            cells = {plain(key): cell for key, cell in row.items()}
            if cells and cells.keys().isdisjoint(names):
                yield line, Malformed("this row has none of the first rows' keys. Make them alike.")
            else:
                yield line, [cells.get(key) for key in names]

    return Table(name, form, records, tuple(names.values()), unit=unit)


def _flat(row: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys are joined by dots."""
    cells: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}"] = value
    return cells
