"""A uint64 for each text, the same on every machine, by which splits, the audit and a run know it again."""

import string
from collections.abc import Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import xxhash

from textnn.runtime.inputs import text_role
from textnn.runtime.ngrams import MULTIPLIER
from textnn.runtime.ragged import Array
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings

_LOWER_CASE = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_WHITE_SPACE = bytes(byte for byte in range(128) if chr(byte).isspace())
_fold = Tokenizer(TokenizerSettings(lowercase=True, normalize=True)).fold


def fingerprints(strings: pa.Array) -> Array:
    encoded = strings.cast(pa.large_binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(encoded))


def near_copy_fingerprints(texts: pa.Array) -> Array:
    """Texts that differ only in case, white space or the forms of their letters share one."""
    encoded = texts.cast(pa.large_binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(_bare, encoded)), np.uint64, len(encoded))


def row_keys(texts: pa.Array, roles: Mapping[str, pa.Array]) -> dict[str, Array]:
    """A row's `key`, which its near-copies share, and its `exact_key`. A pair is a copy of itself in either order.

    Rows that differ in their fields are no copies, and then `words_key` is that of their texts alone.
    """
    if text_role(1) in roles:
        sides = [near_copy_fingerprints(roles[text_role(place)]) for place in (0, 1)]
        key = _chained(np.minimum(*sides), np.maximum(*sides))
    else:
        key = near_copy_fingerprints(texts)
    keys = {"key": key, "exact_key": fingerprints(texts)}
    if fields := [fingerprints(cells) for role, cells in roles.items() if role.startswith("field.")]:
        return {name: reduce(_chained, fields, own) for name, own in keys.items()} | {"words_key": key}
    return keys


def _chained(first: Array, second: Array) -> Array:
    return first * MULTIPLIER + second


def _bare(text: bytes) -> bytes:
    if text.isascii():
        return text.translate(_LOWER_CASE, _WHITE_SPACE)
    return "".join(_fold(text.decode()).split()).encode()
