"""Numbers as a spreadsheet shows them: `42.9%`, `$3,708.28` or `1.134,50 €`."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from statistics import median

import regex

MISSING = re.compile(r"(?i)nan?|n/a|null|none|-?inf|#.+[!?a]|[-?]")
"""What people and programs write where a value is missing."""
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|kr\.?|zł|Kč)"
_AMOUNT = regex.compile(
    rf"\s*(?P<sign>[-+−(])? ?(?P<unit>{_CURRENCY})?\s*(?P<sign>-)?"
    rf"(?P<digits>\d{{1,3}}(?:[\s'’]\d{{3}})+(?:[.,]\d+)?|\d[\d.,]*)\s*(?P<unit>{_CURRENCY}|%)?\)?\s*"
)
_WRITTEN_WITH = {  # each decimal mark, beside the other mark between thousands
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d+)?"),
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
}


def is_amount(text: str) -> bool:
    return _digits(text) is not None


def decimal_mark(texts: Collection[str]) -> str | None:
    """The one that suits all the amounts among the texts. None where a mark may as well stand between thousands."""
    numbers = list(filter(None, map(_digits, texts)))
    marks = [mark for mark, pattern in _WRITTEN_WITH.items() if all(map(pattern.fullmatch, numbers))]
    if len(marks) < 2:
        return marks[0] if marks else "."
    if any("," in number for number in numbers):
        return None
    # 2.667 among 2 and 3 is a fraction, and 2.679 among 589 and 902 may not be.
    whole = [float(number) for number in numbers if "." not in number]
    dotted = [float(number) for number in numbers if "." in number]
    return None if whole and dotted and max(whole) >= 100 and median(whole) > 2 * median(dotted) else "."


def plain_number(text: str, mark: str) -> str:
    """As Python reads it, in the unit in which it is written. What is no amount stays as it is."""
    found, digits = _AMOUNT.fullmatch(text), _digits(text)
    if not found or not digits or not _WRITTEN_WITH[mark].fullmatch(digits):
        return text
    sign = {None: "", "+": "+"}.get(found["sign"], "-")
    return sign + digits.replace("," if mark == "." else ".", "").replace(",", ".")


def number_in(text: str, mark: str) -> float | None:
    """NaN where it is missing, and None where it is no number."""
    if not text or MISSING.fullmatch(text):
        return math.nan
    with suppress(ValueError):
        if math.isfinite(number := float(plain_number(text, mark))) and "_" not in text:
            return number
    return None


def units(texts: Collection[str]) -> set[str]:
    return {found["unit"] for found in map(_AMOUNT.fullmatch, texts) if found and found["unit"]}


def _digits(text: str) -> str | None:
    """With their points and commas."""
    found = _AMOUNT.fullmatch(text)
    if not found or ("(" in text) != (")" in text):
        return None
    digits = re.sub(r"[\s'’]", "", found["digits"])
    return digits if any(pattern.fullmatch(digits) for pattern in _WRITTEN_WITH.values()) else None
