"""Rows that are values: dicts, texts or (text, label) pairs, from JSON or from Python."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from textnn.data.names import plain, split_key, split_named
from textnn.data.rows import SplitName
from textnn.data.table import MOST_COLUMNS, JsonNumber, Keyed, Malformed, Record, Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import listing

Values = Callable[[], Iterator[tuple[int, Any, str | None]]]
"""Gives each row's number, its value and, in JSON Lines, its line."""
TOO_DEEP = Malformed("this row is nested too deeply. Write flat objects.")
_UNLIKE = Malformed("this row is not of the same form as the first. Make them alike.")
_SCALARS = {str, JsonNumber, int, float, bool, type(None)}
_DEEPEST_KEY, _DEEPEST_VALUE = 8, 100


def objects_table(name: str, form: str, values: Values, unit: str, format: str | None = None) -> Table:
    """The first row's type decides the table's."""
    first = next((value for _, value, _ in values() if not isinstance(value, Malformed | None)), "")
    if isinstance(first, Mapping):
        keys = _Keys()
        return Table(name, form, lambda: keys.records(values()), keys.names, unit=unit, format=format, keyed=True)
    width = len(first) if isinstance(first, list | tuple) else 1

    def records() -> Iterator[Record]:
        for line, value, _ in values():
            cells = value if isinstance(value, list | tuple) else [value]
            if isinstance(value, Malformed):
                yield line, value
            elif len(cells) != width or isinstance(value, Mapping):
                yield line, _UNLIKE
            else:
                yield line, TOO_DEEP if _is_too_deep(value) else cells

    names = ("text",) if width == 1 else ("text", "label") if width == 2 and isinstance(first, tuple) else None
    return Table(name, form, records, names, fixed=width == 1, unit=unit, format=format)


def numbered(rows: Iterable[Any]) -> Values:
    return lambda: ((number, row, None) for number, row in enumerate(rows, 1))


def rows_within(name: str, form: str, document: Mapping[Any, Any], split: SplitName) -> tuple[list[Any] | None, str]:
    """The rows of a dict that holds columns, rows or splits, or else None; and how they are read, in words."""
    holders = {key: part for key, part in document.items() if isinstance(part, list | Mapping)}
    splits = [key for key in holders if split_named(str(key))]
    if not splits or "text" in document:
        inner = next(iter(holders.values())) if len(holders) == 1 and "text" not in document else None
        if isinstance(inner, Mapping) and ("train" in inner or "common_examples" in inner):  # the second is Rasa's
            return rows_within(name, form, inner, split)
        return _rows_of(name, document), form
    key = splits[0] if len(splits) == 1 else split_key(name, splits, split)
    others = [other for other in holders if other != key]
    form = f"the {key} split of {form}" + (f" (not read: {listing(others)})" if others else "")
    return (_rows_of(name, document[key]) if isinstance(document[key], Mapping) else document[key]), form


def _rows_of(name: str, document: Mapping[Any, Any]) -> list[Any] | None:
    parts = list(document.values())
    if {"columns", "data"} <= document.keys() and isinstance(document["data"], list):
        return [document["columns"], *document["data"]]  # pandas' "split" form
    lists = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], Mapping)]
    if lists and "text" not in document:
        return lists[0] if len(lists) == 1 else None
    if parts and all(isinstance(part, Mapping) and part.keys() == parts[0].keys() for part in parts):
        if not all(str(key).isdecimal() for key in parts[0]):
            return [_with_id(row, key) for key, row in document.items()]  # rows under their ids
        parts = [[part[key] for key in parts[0]] for part in parts]  # pandas' "columns" form
    columns = [part.tolist() if hasattr(part, "tolist") else part for part in parts]
    if not columns or not all(isinstance(column, list | tuple) for column in columns):
        return None
    if len(set(map(len, columns))) > 1:
        lengths = listing(f"{key} has {len(column):,}" for key, column in zip(document, columns, strict=True))
        raise TextnnError(f"{name}: the columns differ in length: {lengths}. Give each a cell for every row.")
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _with_id(row: Mapping[Any, Any], key: Any) -> Mapping[Any, Any]:
    """Unless the id would be the only text in it."""
    return {**row, "id": row.get("id", key)} if any(isinstance(cell, str) for cell in row.values()) else row


class _Keys:
    """Gives each key a position when it is first met. Two cases of a key are one column, unless a row has both."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._exact: dict[str, int] = {}
        self._plain: dict[str, int] = {}

    def records(self, values: Iterator[tuple[int, Any, str | None]]) -> Iterator[Record]:
        names, spread = self.names, self._spread
        for line, value, written in values:
            if type(value) is not dict and not isinstance(value, Mapping):
                yield line, value if isinstance(value, Malformed) else _UNLIKE
            elif (written and _has_few_brackets(written)) or not _is_too_deep(value):
                yield line, Keyed(value, written, names, spread)
            else:
                yield line, TOO_DEEP

    def _spread(self, value: Mapping[Any, Any]) -> dict[int, Any]:
        if _SCALARS.issuperset(map(type, value.values())) and value.keys() <= self._exact.keys():
            return dict(zip(map(self._exact.__getitem__, value), value.values(), strict=True))
        row = _flat(value)
        return {self._position(key, row): cell for key, cell in row.items()}

    def _position(self, key: str, row: Mapping[str, Any]) -> int:
        """The keys beyond `MOST_COLUMNS` share one column."""
        if key in self._exact:
            return self._exact[key]
        twin = self._plain.get(plain(key))
        if twin is not None and self.names[twin] not in row:
            return twin
        if len(self.names) <= MOST_COLUMNS:
            self._exact[key] = len(self.names)
            self._plain.setdefault(plain(key), len(self.names))
            self.names.append(key)
        return len(self.names) - 1


def _flat(row: Mapping[Any, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Nested keys are joined by dots."""
    cells: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict) and depth < _DEEPEST_KEY:
            cells |= _flat(value, f"{prefix}{key}.", depth + 1)
        else:
            cells[f"{prefix}{key}"] = value
    return cells


def _has_few_brackets(line: str) -> bool:
    """Which is quicker to see than that its value is not too deep."""
    return len(line) < 2 * _DEEPEST_VALUE or line.count("{") + line.count("[") <= _DEEPEST_VALUE


def _is_too_deep(value: Any) -> bool:
    if isinstance(value, dict) and _SCALARS.issuperset(map(type, value.values())):
        return False
    level = [value] if isinstance(value, (list, dict, tuple)) else []
    for _ in range(_DEEPEST_VALUE):
        parts = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [part for each in parts for part in each if isinstance(part, (list, dict, tuple))]):
            return False
    return True
