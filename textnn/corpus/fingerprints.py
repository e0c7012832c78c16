"""A uint64 for each text, the same on every machine, by which splits, the audit and a run know it again."""

import string

import numpy as np
import pyarrow as pa
import xxhash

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


def _bare(text: bytes) -> bytes:
    if text.isascii():
        return text.translate(_LOWER_CASE, _WHITE_SPACE)
    return "".join(_fold(text.decode()).split()).encode()
