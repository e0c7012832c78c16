"""What callers hand to a model: texts, or records. Inside, they travel as a column of strings for each role."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import progress
from .errors import TextnnError

MAX_TEXT_CHARS = 10_000_000
_ABSENT = object()

Inputs = Mapping[str, list[str]]
"""Every row has a `text`. It may also have `tags`, the texts that were joined to make it, and fields."""


def text_role(place: int) -> str:
    return f"text.{place}"


def field_role(place: int) -> str:
    return f"field.{place}"


def is_input(role: str) -> bool:
    return role.partition(".")[0] in ("text", "tags", "field")


@dataclass(frozen=True)
class Field:
    name: str
    decimal_mark: str | None = None
    """A field of categories has none."""

    def value_of(self, cell: Any) -> str:
        """In one spelling, however a file or a program gives it. A word in place of a number is a `ValueError`."""
        text = typed(cell).strip()
        if self.decimal_mark is None:
            text = "" if text.lower() == "nan" else text
            text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
            whole = text.removesuffix(".0")  # pandas reads 007 as 7, and beside a gap as 7.0
            return (whole.lstrip("0") or "0") if whole.isdecimal() else text
        from .amounts import number_in

        number = number_in(text, self.decimal_mark if type(cell) is str else ".")
        if number is None:
            raise ValueError(f"the field {self.name} holds numbers, and here is {text!r:.40}. Write one, or nothing.")
        return "" if math.isnan(number) else repr(number + 0.0)


@dataclass(frozen=True)
class Columns:
    """The columns that were read, by name. A run looks for them in new files and records."""

    text: tuple[str, ...]
    label: tuple[str, ...]
    tags: str | None = None
    label_separator: str | None = None
    weight: str | None = None
    is_pair: bool = False
    """Whether the two columns of `text` are compared, as well as joined."""
    fields: tuple[Field, ...] = ()
    label_map: dict[str, str | None] = field(default_factory=dict, hash=False)

    @staticmethod
    def of(saved: dict[str, Any]) -> "Columns":
        columns = Columns(**saved)
        fields = tuple(Field(**own) for own in saved.get("fields", ()))
        return replace(columns, text=tuple(columns.text), label=tuple(columns.label), fields=fields)

    @property
    def needs_records(self) -> bool:
        return self.is_pair or bool(self.fields)

    @property
    def by_role(self) -> dict[str, str]:
        """The name of each column that a record holds."""
        texts = {text_role(place): name for place, name in enumerate(self.text)}
        fields = {field_role(place): own.name for place, own in enumerate(self.fields)}
        return (texts if len(texts) > 1 else {"text": next(iter(self.text), "text")}) | fields

    def reads_as(self, other: "Columns") -> bool:
        """Whether a row has the same roles in both, whatever its texts are called."""
        fields = [[(own.name.casefold(), bool(own.decimal_mark)) for own in each.fields] for each in (self, other)]
        return self.is_pair == other.is_pair and fields[0] == fields[1]

    def empty_row(self) -> Inputs:
        return {role: [""] for role in ("text", *self.by_role, *["tags"] * bool(self.tags))}


class BadInput(TextnnError):
    """A fault in one row. A caller that knows the row's line in a file says that in place of its number."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem
        super().__init__(f"row {row + 1}: {problem}")

    def __reduce__(self) -> tuple[Any, ...]:
        return BadInput, (self.row, self.problem)


def rows_of(inputs: Inputs, rows: slice | Sequence[int]) -> Inputs:
    if isinstance(rows, slice):
        return {role: column[rows] for role, column in inputs.items()}
    return {role: [column[row] for row in rows] for role, column in inputs.items()}


def joined(texts: Iterable[str]) -> str:
    return " ".join(filter(None, texts))


def as_inputs(given: Any, columns: Columns, limit: int, tags: Iterable[str] | None = None) -> Inputs:
    """From texts, records or a table. No text may be longer than `limit`."""
    rows = [given] if isinstance(given, str) else given if type(given) is list else _rows_in(given, columns)
    if rows and isinstance(rows[0], Mapping):
        inputs = _from_records(rows, columns, limit)
    elif columns.needs_records and rows:
        names = list(columns.by_role.values())
        example = ", ".join(f'"{name}": ...' for name in names[:2])
        raise TextnnError(
            f"this model reads the columns {progress.listing(names)}, so it needs records and not plain texts. "
            f"Give a file with --input; or in Python, a table or dictionaries such as {{{example}}}."
        )
    else:
        inputs = {"text": as_strings(rows, limit)}
    if tags is not None:
        inputs["tags"] = as_strings(tags)
        if len(inputs["tags"]) != len(rows):
            raise TextnnError(
                f"{len(inputs['tags']):,} strings of tags for {len(rows):,} texts. Give one for each text."
            )
    return inputs


def as_strings(texts: str | Iterable[str], limit: int | None = None) -> list[str]:
    """A lone string is one text. No text may be longer than `limit`."""
    values = [texts] if isinstance(texts, str) else texts if type(texts) is list else _listed(texts)
    for number, value in enumerate(values, 1):
        is_plain = isinstance(value, str) and value.isascii() and (not limit or len(value) <= limit)
        if not is_plain:
            _check(number, value, limit)
    return values


def one_string(text: str, limit: int) -> str:
    if not isinstance(text, str):
        raise TextnnError(f"the text is {text!r:.40}. Give one string.")
    _check(1, text, limit)
    return text


def _rows_in(given: Any, columns: Columns) -> list[Any]:
    """Texts or records, from any iterable of them, one record, or a table of pandas, Polars, Arrow or `datasets`."""
    if isinstance(given, Mapping):
        names = list(given)
    elif (names := getattr(given, "column_names", getattr(given, "columns", None))) is None:  # type: ignore[assignment]
        return _listed(given)
    wanted = [_key_of(name, names) for name in ("text", *columns.by_role.values(), columns.tags or "text")]
    cells = {key: given[key] for key in wanted if key is not None}
    if not cells:
        sought = progress.listing(columns.by_role.values())
        raise TextnnError(f"the table has none of the columns {sought}. It has {progress.listing(names)}.")
    if any(isinstance(column, str) or not isinstance(column, Iterable) for column in cells.values()):
        return [given]
    lists = [_listed(column) for column in cells.values()]
    if len(set(map(len, lists))) > 1:
        raise TextnnError(f"the columns {progress.listing(cells)} differ in length. Give each a value for every row.")
    return [dict(zip(cells, row, strict=True)) for row in zip(*lists, strict=True)]


def _key_of(name: str, keys: Iterable[Any]) -> Any:
    """As in a file, a column's name may differ in case and outer spaces."""
    alike = [key for key in keys if str(key).strip().casefold() == name.strip().casefold()]
    return name if name in alike else next(iter(alike), None)


def _from_records(records: list[Any], columns: Columns, limit: int) -> dict[str, list[str]]:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise BadInput(row, f"{record!r:.40} is not a dictionary, as the first row is. Make them alike.")
    names = columns.text or ("text",)
    if len(names) == 1 and _key_of(names[0], records[0]) is None and "text" in records[0]:
        names = ("text",)
    is_joined = len(names) > 1 and not columns.is_pair
    found = _joinable(records, names) if is_joined else [_required(records, name) for name in names]
    texts = [as_strings(list(map(typed, column))) for column in found]
    inputs = {text_role(place): column for place, column in enumerate(texts) if len(texts) > 1}
    inputs["text"] = as_strings(list(map(joined, zip(*texts, strict=True))), limit)
    for place, own in enumerate(columns.fields):
        inputs[field_role(place)] = values = list[str]()
        try:
            values += map(own.value_of, _required(records, own.name))
        except ValueError as error:
            raise BadInput(len(values), str(error)) from None
    if columns.tags and _key_of(columns.tags, records[0]) is not None:
        inputs["tags"] = list(map(typed, _required(records, columns.tags)))
    return inputs


def _cells(records: list[Any], name: str) -> list[Any]:
    keys = (name if name in record else _key_of(name, record) for record in records)
    return [_ABSENT if key is None else record[key] for key, record in zip(keys, records, strict=True)]


def _required(records: list[Any], name: str) -> list[Any]:
    cells = _cells(records, name)
    for row, cell in enumerate(cells):
        if cell is _ABSENT:
            raise BadInput(row, f"there is no column {name}, which this model reads. Add it, with None for no value.")
    return cells


def _joinable(records: list[Any], names: Sequence[str]) -> list[list[Any]]:
    """A record may lack some of the texts that are joined, but not all."""
    columns = [_cells(records, name) for name in names]
    for row, cells in enumerate(zip(*columns, strict=True)):
        if all(cell is _ABSENT for cell in cells):
            raise BadInput(row, f"it has none of the columns {progress.listing(names)}, which this model reads.")
    for name, column in zip(names, columns, strict=True):
        if any(cell is _ABSENT for cell in column):
            progress.warn(f"the column {name} is missing, so it is read as empty")
    return [[None if cell is _ABSENT else cell for cell in column] for column in columns]


def typed(cell: Any) -> str:
    """A value as a file would hold it: 3.0 is 3, a missing value is empty, and a list is its words."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, Iterable):
        return " ".join(map(typed, cell))
    text = str(cell)
    if text in ("None", "nan", "<NA>", "NaT"):
        return ""
    return text.lower() if text in ("True", "False") else text.removesuffix(".0")


def _listed(texts: Any) -> list[Any]:
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):  # iterating over it would give its column names
        raise TextnnError('the texts are a table. Give one column of it, such as table["text"].')
    if hasattr(texts, "to_pylist"):  # Arrow
        return texts.to_pylist()
    try:
        values = iter([texts] if isinstance(texts, bytes) else texts)
    except TypeError:
        raise TextnnError(f"the texts are {texts!r:.40}. Give a string, or a list of strings.") from None
    return list(values)


def _check(number: int, value: object, limit: int | None) -> None:
    if not isinstance(value, str):
        raise TextnnError(f"text {number} is {value!r:.40}, not a string. Give a string for each text.")
    if limit and len(value) > limit:
        raise TextnnError(
            f"text {number} is longer than the run's data.max_text_chars ({limit:,} characters). Break it up."
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise TextnnError(f"the text {value!r:.40} is not valid Unicode. Give it as UTF-8.") from None
