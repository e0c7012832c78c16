"""What a label cell means. Nothing else decides that."""

import ast
import json
import math
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from textnn.config.data import DataConfig
from textnn.data.table import Cells, Entries, Frozen, JsonNumber, as_text, frozen
from textnn.runtime.amounts import decimal_mark, is_amount, plain_number, units

Labels = dict[str, float] | None
"""Each name's probability, the likeliest first. It is empty where no label applies, and None where one is missing."""

LabelSource = int | tuple[int, ...] | dict[str, int]
"""A column's position; those of columns that each hold some of a row's labels; or that of each key of an object."""

SEPARATORS = ",;|"
_REMEMBERED_CELLS = 1 << 14
_JUDGED_CELLS = 200
_ROUNDING = 1e-4
MOST_GRADES = 21
_LARGEST_NUMBER = 1e50  # errors are squared, and their squares multiplied
_TRUTH = {"true": 1.0, "false": 0.0}
_WHOLE = re.compile(r"(-?\d+)\.0+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GUARDED = ("'=", "'+", "'-", "'@")  # as a table is written, so that a spreadsheet runs no formula
_PRINTED = re.compile(r"""\[.*\]|\{.*\}|\(u?['"].*\)""", re.DOTALL)
_NUMPY_CALL = re.compile(r"\b(?:np\.\w+|array|tensor)\(('[^']*'|[^()]*?)(?:, dtype=[^()]*)?\)")
_STRING_OR_MISSING_COMMA = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?<=['"\de.])\s++(?=['"\dTF-])""")


class BadRow(ValueError):
    """Says what the row holds, and what to do."""


class LabelReader:
    """Reads the cells of one column, by what all its distinct `cells` show. `known` are a trained model's labels."""

    def __init__(
        self,
        name: str,
        cells: Sequence[Frozen],
        config: DataConfig,
        separator: str | None,
        known: Sequence[str] = (),
        label_map: Mapping[str, str | None] = {},
    ) -> None:
        self._map = {_map_key(old): new for old, new in label_map.items()}
        self._name, self._type, self._separator = name, config.label_type, separator
        self._literal = config.label_separator == ""
        self._known, self._tidy = set(known), config.tidy
        self._any_case = _by_folded_case(known) if config.tidy else {}
        texts = [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]
        self._decimal_commas = not separator and not config.decimal_mark and has_decimal_commas(texts, self._type)
        self._amounts = self._type == "number" and config.tidy and len(units(texts)) < 2
        """Whether a number may have a unit, and marks between its thousands."""
        self._mark = config.decimal_mark or (decimal_mark(texts) if self._amounts else None)
        values = [self._value(cell) for cell in cells]
        lists = [value for value in values if type(value) is tuple and value]
        self._among_lists = bool(lists) or all(value in ("", "[]") or not isinstance(value, str) for value in values)
        self.vector_length = _vector_length(lists)
        """Where each list holds a number for each label, which is named by its position. Else 0."""
        self._spellings: dict[object, str] = {}
        self.soft = True  # until the cells have shown otherwise
        readable = list(filter(None, map(self._tolerantly, values)))
        self.soft = any(share < 1 for labels in readable for share in labels.values())
        names = {name for labels in readable for name in labels}
        self._spellings = _spellings(sorted(names, key=lambda name: (-len(name), name)), known)
        self._has_several = self._type == "multi" or (not self.soft and any(len(labels) > 1 for labels in readable))
        found = set(map(_map_key, names)) if label_map else set()
        self.unmapped = {old for old in label_map if _map_key(old) not in found}
        """The labels of the map that no cell has."""
        self._remembered = lru_cache(_REMEMBERED_CELLS, typed=True)(self.frozen)

    def __call__(self, cell: Any) -> Labels:
        return self._remembered(cell if isinstance(cell, str) else frozen(cell))

    def frozen(self, cell: Frozen) -> Labels:
        """The same, for a cell as a survey holds it."""
        labels = self._labels(self._value(cell))
        return self._mapped(labels) if self._map and labels else labels

    def drops(self, cell: Any) -> bool:
        """Whether the map takes all of a cell's labels away."""
        return bool(self._map and self._labels(self._value(frozen(cell)))) and self(cell) is None

    def _mapped(self, labels: dict[str, float]) -> Labels:
        merged: dict[str, float] = {}
        for old, share in labels.items():
            if (new := self._map.get(_map_key(old), old)) is not None:
                merged[new] = min(1.0, merged.get(new, 0) + share)
        return dict(sorted(merged.items(), key=lambda entry: -entry[1])) if merged or self._has_several else None

    def _value(self, cell: Frozen) -> Frozen:
        if not isinstance(cell, str):
            return self._choices(cell)
        if (text := _tidied(cell)) in self._known or self._literal:
            return text
        if text.startswith(_GUARDED) and text.count("'") == 1:
            return text[1:]
        return text.replace(",", ".") if self._decimal_commas else self._choices(parsed(text) or text)

    def _choices(self, value: Frozen) -> Frozen:
        """Label Studio writes several labels as {"choices": [...]}."""
        wrapped = self._tidy and isinstance(value, Entries) and len(value) == 1 and value[0][0] == "choices"
        return value[0][1] if wrapped and isinstance(value[0][1], tuple) else value

    def _tolerantly(self, value: Frozen) -> Labels:
        with suppress(BadRow):
            return self._labels(value)
        return None

    def _labels(self, value: Frozen) -> Labels:
        if self._type == "number":
            return self._number(value)
        if isinstance(value, Entries):
            labels = self._shares(value)
        elif self.vector_length and value and isinstance(value, tuple):
            if len(value) != self.vector_length:
                raise BadRow(f"{self._name} has {len(value)} numbers, and most rows have {self.vector_length}.")
            labels = self._shares((str(position), cell) for position, cell in enumerate(value))
        elif value in ((), "[]") and self._among_lists:
            labels = {}
        else:
            labels = dict.fromkeys(map(self._spelt, self._names(value)), 1.0) or None
        if self._type == "single" and labels and len(labels) > 1 and not self.soft:
            raise BadRow(f"{self._name} holds {len(labels)} labels, and data.label_type is single. Change one.")
        return None if self._type == "single" and not labels else labels

    def _names(self, value: Frozen) -> list[str]:
        items = [value] if isinstance(value, str) else value
        if not all(isinstance(item, str) for item in items):
            raise BadRow(f"{self._name} holds a list of objects or of lists. Give a label, or a list of labels.")
        if len(set(items)) < len(items) and all(abs(as_number(item)) <= 1 for item in items):
            raise BadRow(f"{self._name} is neither a list of labels nor, in every row, a 0 or 1 for each label.")
        return list(filter(None, (_tidied(part) for item in items for part in self._parts(item))))

    def _parts(self, item: str) -> list[str]:
        return item.split(self._separator) if self._separator and item not in self._known else [item]

    def _shares(self, entries: Iterable[tuple[str, Frozen]]) -> Labels:
        shares = {}
        for key, cell in entries:
            if not isinstance(cell, str) or cell.strip():
                shares[self._spelt(_tidied(key))] = share = as_decimal(cell)
                if not -_ROUNDING <= share <= 1 + _ROUNDING:
                    raise BadRow(
                        f"{self._name}.{key} is {cell!r:.40}, where a soft label has a probability from 0 to 1. "
                        f"If that is the label, set data.label={self._name}.{key}."
                    )
                if 0 < share < 1 and not self.soft:
                    raise BadRow(f"{self._name} has its first soft label far down. Move such a row to the top.")
        ranked = sorted(shares.items(), key=lambda entry: -entry[1])
        return {name: min(share, 1.0) for name, share in ranked if share > 0} if shares else None

    def _number(self, value: Frozen) -> Labels:
        if type(value) is tuple and len(value) == 1:  # as fastText's lines, and folders, give a label
            (value,) = value
        if self._amounts and isinstance(value, str) and is_amount(value):
            if self._mark is None and ("." in value or "," in value):
                raise BadRow(
                    f"{self._name} is {value!r:.40}, whose mark may be a decimal one or stand between thousands. "
                    "Set data.decimal_mark to '.' or ','."
                )
            value = plain_number(value, self._mark or ".")
        if value != "" and not (isinstance(value, str) and abs(as_number(value)) < _LARGEST_NUMBER):
            raise BadRow(f"{self._name} is {value!r:.40}, and data.label_type is number. Write one, such as 3.5.")
        return {str(value) if str(value).lower() not in _TRUTH else str(as_number(value)): 1.0} if value else None

    def _spelt(self, name: str) -> str:
        if name in self._known:
            return name
        name = self._spellings.get(as_number(name)) or self._spellings.get(_plain_form(name), name)
        return self._any_case.get(name.casefold(), name)


def label_cell(cells: Cells, source: LabelSource) -> Any:
    if isinstance(source, int):
        return cells[source]
    if isinstance(source, dict):
        entries = {key: cells[position] for key, position in source.items()}
        return entries if (name := entries.pop("", None)) is None else name
    filled = [cells[position] for position in source if as_text(cells[position]).strip()]
    return list(dict.fromkeys(map(as_text, filled))) if len(filled) > 1 else next(iter(filled), None)


def known_share(cells: Mapping[Frozen, int], config: DataConfig, separator: str | None, known: Sequence[str]) -> float:
    """Of the rows whose cell is filled, the share that hold one of a model's labels. `cells` are counted."""
    commonest = dict(Counter({cell: rows for cell, rows in cells.items() if cell}).most_common(_JUDGED_CELLS))
    separator = config.label_separator or separator or find_label_separator(commonest, known)
    read, holding = LabelReader("", list(commonest), config, separator, known), 0
    for cell, rows in commonest.items():
        with suppress(BadRow):
            holding += rows * any(name in known for name in read.frozen(cell) or ())
    return holding / max(sum(commonest.values()), 1)


def find_label_separator(cells: Iterable[Frozen], known: Iterable[str] = ()) -> str | None:
    """The character that joins labels, if most of the parts that it would give also occur alone, or are known."""
    known = set(known)
    names = {_tidied(cell) for cell in cells if isinstance(cell, str) and not cell.startswith(("[", "{"))} - known
    alone = names | known
    for separator in SEPARATORS:
        parts = {_tidied(part) for name in names if separator in name for part in name.split(separator)} - {""}
        if 2 * len(parts & alone) > len(parts):
            return separator
    return None


def row_weight(cell: Any) -> float:
    cell = frozen(cell)
    if not 0 <= (weight := as_decimal(cell)) < 1e30 or _THOUSANDS.fullmatch(str(cell).strip()):
        raise BadRow(f"data.weight is {cell!r:.40}. Give each row a number from 0 up, such as 1 or 0.5.")
    return weight


def _spellings(names: Sequence[str], known: Sequence[str]) -> dict[object, str]:
    """One way to write each label: a model's, or else the last of the names.

    A model's labels are also known by their value, since whatever read its data may have turned 01 into 1.
    """
    spellings: dict[object, str] = {_plain_form(name): name for name in [*names, *known]}
    values = {name: as_number(name) for name in known if math.isfinite(as_number(name))}
    counts = Counter(values.values())
    return spellings | {value: name for name, value in values.items() if counts[value] == 1}


def _by_folded_case(known: Sequence[str]) -> dict[str, str]:
    """The labels that no other differs from only in case."""
    counts = Counter(name.casefold() for name in known)
    return {name.casefold(): name for name in known if counts[name.casefold()] == 1}


def _map_key(name: str) -> str:
    return _plain_form(_tidied(name)).casefold()


def _plain_form(name: str) -> str:
    """The same for `1` and `1.0`, and for `True` and `true`."""
    whole = _WHOLE.fullmatch(name)
    return whole[1] if whole else name.lower() if name.lower() in _TRUTH else name.removeprefix("__label__")


def _tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def as_number(cell: Frozen) -> float:
    """NaN for what is not one."""
    if isinstance(cell, str) and "_" not in cell:
        with suppress(ValueError):
            return _TRUTH[word] if (word := cell.strip().lower()) in _TRUTH else float(word)
    return math.nan


def as_decimal(cell: Frozen) -> float:
    """The same, where a comma can only be a decimal point."""
    return as_number(cell.replace(",", ".") if isinstance(cell, str) else cell)


def has_decimal_commas(texts: Sequence[str], label_type: str) -> bool:
    """`1,234` alone may be a thousand, and a few values such as `3,5` may be classes."""
    numbers = all(re.fullmatch(r"[-+]?\d+(,\d+)?", text) for text in texts)
    decimals = any("," in text and not _THOUSANDS.fullmatch(text) for text in texts)
    return numbers and decimals and (label_type == "number" or (label_type == "auto" and len(texts) > MOST_GRADES))


def _vector_length(lists: Sequence[tuple[Frozen, ...]]) -> int:
    """Lists of the labels 0 and 1 differ in length, and never hold one twice."""
    lengths = Counter(map(len, lists))
    alike = len(lengths) == 1 or any(len(set(items)) < len(items) for items in lists)
    shares = all(len(items) > 1 and all(0 <= as_number(item) <= 1 for item in items) for items in lists)
    return lengths.most_common(1)[0][0] if alike and shares else 0


def parsed(text: str) -> Frozen | None:
    """A list or an object as JSON, Python or NumPy prints it."""
    source = _NUMPY_CALL.sub(r"\1", text) if text.endswith((")", "]", "}")) else ""
    if not _PRINTED.fullmatch(source):
        return None
    with suppress(ValueError, RecursionError):
        return frozen(json.loads(source, parse_int=JsonNumber, parse_float=JsonNumber))
    source = _STRING_OR_MISSING_COMMA.sub(lambda found: found[1] or ",", source)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return frozen(ast.literal_eval(source))
    return None
