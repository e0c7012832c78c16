"""The columns that could hold the text or the labels, by their names and contents. More than one is a question."""

import re
from collections.abc import Callable
from itertools import combinations

from textnn.data.names import BODIES, LABEL, MEASURES, PAIRS, REPLIES, SIDES, SUBJECTS, TEXT, plain, words
from textnn.data.rows import Request
from textnn.data.survey import Profile

_CLEARLY = 1.5
_FEW_SUBJECTS = 0.2  # as a share of the rows that have one
_ROWS_FOR_LABELS_TO_REPEAT = 50


def text_candidates(free: list[Profile], request: Request) -> list[Profile]:
    """Those with a usual name, or else the longest, and any other that has as good a claim."""
    columns = _preferring(free, lambda column: not (column.nearly_empty or column.holds_objects))
    named_as_labels = {column.position for column in usual(columns, LABEL)}
    columns = _preferring(columns, lambda column: column.position not in named_as_labels)
    columns = _preferring(columns, lambda column: not column.numeric)
    longest = max(column.length for column in columns)
    columns = [column for column in columns if not column.like_labels or column.length == longest]
    columns = _preferring(usual(columns, TEXT) or columns, lambda column: column.wordy)
    columns = _preferring(columns, lambda column: not column.lists_labels)
    longest = max(column.length for column in columns)
    columns = [column for column in columns if _CLEARLY * column.length >= longest]
    if len(columns) > 1 or not request.config.tidy:
        return columns
    others = [column for column in free if column.position not in named_as_labels or column is columns[0]]
    return [column for column in others if column is columns[0] or _rivals(column, columns[0])]


def _rivals(column: Profile, favourite: Profile) -> bool:
    """A favourite that is mostly empty, or a stock reply, has fewer texts or fewer words than the real one."""
    if not column.like_prose:
        return False
    if column.variety > _CLEARLY * favourite.variety:
        return True
    if plain(favourite.name) in TEXT:
        return False
    return not REPLIES.isdisjoint(words(favourite.name)) or column.vocabulary > favourite.vocabulary


def label_candidates(free: list[Profile], request: Request) -> list[Profile]:
    """A usual name settles it, unless it only ends in one or its column is mostly empty."""
    tidy, lone = request.config.tidy, len(free) == 1 and plain(free[0].name) in LABEL
    named = usual([column for column in free if lone or (column.values if tidy else not column.nearly_empty)], LABEL)
    certain = all(plain(column.name) in LABEL and not column.mostly_empty for column in named)
    if named and (certain or not tidy):
        return named
    by_content = _by_content(free, request)
    if not named:
        return by_content
    positions = {column.position for column in named} | {c.position for c in by_content if len(c.values) > 1}
    return [column for column in free if column.position in positions]


def _by_content(free: list[Profile], request: Request) -> list[Profile]:
    """Short values that repeat; else lists of such; else real values; else, in a few rows, the one other column."""
    short = [column for column in free if column.short]
    repeating = _preferring([column for column in short if column.like_labels], lambda c: len(c.values) > 1)
    no_ids = [column for column in short if words(column.name)[-1] != "id"]
    named = [column for column in short if plain(column.name) in MEASURES]
    if request.config.label_type == "number":
        numbers = [column for column in named or no_ids if column.numeric or column.fractional or column.amounts]
        return _preferring(numbers, lambda column: column.fractional or column.like_labels)
    candidates = repeating or [column for column in free if column.lists_labels]
    candidates = candidates or [column for column in (no_ids if len(free) == 1 else named) if column.fractional]
    if candidates or len(short) != 1 or short[0].rows >= _ROWS_FOR_LABELS_TO_REPEAT:
        return candidates
    digits = any(character.isdigit() for value in short[0].values for character in value)
    return no_ids if request.purpose == "classify" or not digits else []


def usual(columns: list[Profile], names: frozenset[str]) -> list[Profile]:
    """Those that have one of the names, or else whose name ends in one, as `review_text` does."""
    whole = [column for column in columns if plain(column.name) in names]
    return whole or [column for column in columns if words(column.name)[-1] in names]


def _preferring(columns: list[Profile], test: Callable[[Profile], bool]) -> list[Profile]:
    return list(filter(test, columns)) or columns


def subject_and_body(free: list[Profile]) -> list[Profile]:
    """Or nothing. A subject that takes a few values may be the label, or give it away."""
    subjects = [
        column
        for column in usual(free, SUBJECTS)
        if column.wordy and len(column.values) > _FEW_SUBJECTS * column.values.total()
    ]
    bodies = [column for column in usual(free, BODIES) if column.wordy and not column.holds_objects]
    return [*subjects, *bodies] if len(subjects) == len(bodies) == 1 else []


def likely_pair(columns: list[Profile], text: list[int]) -> list[Profile]:
    """Two texts whose names say that they belong together, one of which was taken for the text."""
    for first, second in combinations(sorted(columns, key=lambda column: column.position), 2):
        is_named_so = (first.position in text or second.position in text) and _are_paired(first.name, second.name)
        if is_named_so and all(own.values and not (own.numeric or own.like_ids) for own in (first, second)):
            return [first, second]
    return []


def _are_paired(*names: str) -> bool:
    first, second = (set(words(re.sub(r"(\d+)$", r" \1", name))) for name in names)
    sides = {" ".join(sorted(first - second)), " ".join(sorted(second - first))}
    return sides in SIDES or sides in PAIRS
