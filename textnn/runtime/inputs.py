"""The texts that callers hand to a model."""

from collections.abc import Iterable, Mapping
from typing import Any

from .errors import TextnnError

MAX_TEXT_CHARS = 10_000_000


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


def _listed(texts: Any) -> list[Any]:
    is_row_or_batch = isinstance(texts, Mapping) and "text" in texts
    if is_row_or_batch or hasattr(texts, "columns"):  # iterating over it would give its column names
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
