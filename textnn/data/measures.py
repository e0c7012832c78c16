"""Columns of numbers that would be taken for a class in each row, or passed over for a language model."""

import math
import re
from collections import Counter

from textnn.config.data import DataConfig
from textnn.data.labels import MOST_GRADES, as_number, has_decimal_commas
from textnn.data.names import IDS, words
from textnn.data.survey import Profile
from textnn.runtime.amounts import MISSING, decimal_mark, is_amount, number_in

_FEWEST_VALUES, _MOST_SLIPS = 5, 0.05
_SHARE = r"(0?\.\d+|[01](\.0+)?)(e-\d+)?"
_SHARES = re.compile(rf"(?=.*\.\d)(([^:=]+[:=] ?)?{_SHARE}([\s,;|]+|$)){{2,}}")


def unlike_classes(column: Profile, config: DataConfig) -> str | None:
    """Why the labels can't be trained on as they are, and what to do."""
    values = list(column.values)
    seldom_repeated = len(values) >= _FEWEST_VALUES and 2 * len(values) > column.values.total()
    if not seldom_repeated and len(values) <= MOST_GRADES:
        return None
    classes = "Set data.label_type=single if they are classes"
    if _holds_shares(column):
        example = '{"a": 0.8, "b": 0.2} or [0.8, 0.2]'
        return f"probabilities, such as {values[0]!r:.60}. Write each as a soft label, such as {example}. {classes}"
    if not column.amounts or has_decimal_commas(values, "auto"):
        return None
    numbers = f"{classes}, or data.label_type=number to predict them"
    if not (config.decimal_mark or decimal_mark(values)):
        example = next(value for value in values if is_amount(value) and ("." in value or "," in value))
        return (
            f"numbers such as {example}, whose mark may be a decimal one or stand between thousands. {numbers}, "
            "with data.decimal_mark='.' or ','"
        )
    formatted = [value for value in values if is_amount(value) and math.isnan(as_number(value))]
    with_gaps = seldom_repeated and any(map(MISSING.fullmatch, values)) and any("." in value for value in values)
    if formatted or with_gaps or config.decimal_mark == "," or _holds_counts(column):
        return f"numbers, such as {next(filter(is_amount, formatted or values))}. {numbers}"
    return None


def is_measure(column: Profile) -> bool:
    """Whether it holds something that a model might be meant to predict. Ids and an index don't."""
    if len(column.values) < 2 or column.nearly_empty or words(column.name)[-1] in IDS:
        return False
    if not all(value.isdecimal() for value in column.values):
        return column.amounts or _holds_shares(column)
    numbers = [as_number(value) for value in column.values]
    unique = len(numbers) == column.values.total()
    index = column.position == 0 and words(column.name)[0] in ("", "unnamed")
    return not (unique and (index or numbers == sorted(numbers) or len(set(map(len, column.values))) == 1))


def _holds_shares(column: Profile) -> bool:
    return all(len(value) < 500 and _SHARES.fullmatch(value) for value in column.values)


def _holds_counts(column: Profile) -> bool:
    """Unlike the numbers of classes they are far apart and often occur once, and unlike codes they differ in length."""
    counts = column.values
    if len(counts) <= MOST_GRADES or not all(value.isdecimal() for value in counts):
        return False
    numbers = [as_number(value) for value in counts]
    sparse = max(numbers) - min(numbers) > 2 * len(numbers)
    return sparse and 3 * list(counts.values()).count(1) > len(counts) and len(set(map(len, counts))) > 1


def holds_measurements(column: Profile) -> bool:
    """Whether a field is one of numbers. A few words among them are slips, and codes such as 02139 are categories."""
    filled = Counter({value: rows for value, rows in column.values.items() if not MISSING.fullmatch(value)})
    others = sum(rows for value, rows in filled.items() if number_in(value, ".") is None and not is_amount(value))
    is_padded = any(re.fullmatch(r"0\d+", value) for value in filled)
    return not is_padded and 3 * others < filled.total() and others <= max(1, _MOST_SLIPS * filled.total())
