"""The apostrophe that keeps a spreadsheet from running a text as a formula."""

import re

from textnn.runtime.amounts import is_amount

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?\s*")


def guarded(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text.lstrip("'")) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not (_NUMBER.fullmatch(text) or is_amount(text))
