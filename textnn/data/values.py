"""Values as JSON and as the cells of a table. A number keeps the digits that it was written with."""

import base64
import datetime
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

from textnn.data.carried import Carried
from textnn.data.formulas import guarded
from textnn.data.table import JsonNumber, as_text, without_surrogates
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import printable
from textnn.runtime.results import Results, records


def json_lines(rows: Carried, fields: Results, safe: bool = False) -> list[str]:
    """An object for each row. A line that was JSON already is not written anew, unless it must be `safe` to show."""
    if not rows.titles and not rows.lines:
        return list(map(json_text, records(fields))) or ["{}"] * len(rows.rows)
    lines = list(rows.lines or map(json_text, rows.objects()))
    if safe:
        pairs = zip(map(str.strip, lines), rows.objects(), strict=True)
        lines = [line if line.isprintable() else json_text(row) for line, row in pairs]
    return list(map(with_keys, lines, records(fields))) if fields else lines


def with_keys(line: str, added: Mapping[str, Any]) -> str:
    """An object's line, with more keys before its last brace."""
    start = line.rstrip()[:-1].rstrip()
    return f"{start}{'' if start.endswith('{') else ', '}{json_text(added)[1:]}" if added else line


def json_text(value: Any) -> str:
    """One line, in which whatever a terminal would obey is escaped."""
    try:
        text = msgspec.json.format(_ENCODER.encode(value), indent=0).decode()
    except UnicodeEncodeError:
        return _with_surrogates(value)
    if text.isprintable():
        return text
    return text.translate({ord(sign): f"\\u{ord(sign):04x}" for sign in set(text) if printable(sign) != sign})


def cell_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | dict):
        return json_text(cell)
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    if isinstance(cell, pa.Scalar):
        return cell_text(_encodable(cell))
    return f"{cell:f}" if isinstance(cell, Decimal) else without_surrogates(str(as_text(cell)))


def guarded_cell(cell: Any) -> str:
    """Only text can be a formula."""
    is_text = isinstance(cell, str | bytes) and not isinstance(cell, JsonNumber)
    return guarded(cell_text(cell)) if is_text else cell_text(cell)


def _encodable(value: Any) -> Any:
    """For what msgspec does not know."""
    if isinstance(value, JsonNumber):
        return msgspec.Raw(value.encode())
    if isinstance(value, datetime.datetime | datetime.timedelta):  # pandas' own, which hold nanoseconds
        return getattr(value, "isoformat", value.__str__)()
    if not isinstance(value, pa.Scalar):
        return as_text(value)
    try:
        return value.as_py()
    except (OverflowError, ValueError):  # a year past 9999, for one
        if pa.types.is_nested(value.type):
            raise TextnnError(f"a value of {value.type} is out of Python's range. Write Parquet.") from None
        return value.cast(pa.string()).as_py()


_ENCODER = msgspec.json.Encoder(enc_hook=_encodable, decimal_format="number")


def _with_surrogates(value: Any) -> str:
    """Half of an emoji, where a text was cut short, can only be written as an escape."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json_text(key)}: {json_text(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(json_text, value)) + "]" if isinstance(value, list) else json.dumps(value)
