"""Arrays to and from Arrow. Its own `array` and `to_numpy` import pandas, which takes longer than most reading."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from textnn.data.table import without_surrogates
from textnn.runtime.ragged import Array, offsets_of


def strings(texts: Sequence[str]) -> pa.Array:
    try:
        encoded = [text.encode() for text in texts]
    except UnicodeEncodeError:
        encoded = [without_surrogates(text).encode() for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def numbers(values: Array) -> pa.Array:
    """It may share their memory."""
    packed = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(packed)])


def as_numpy(values: pa.Array | pa.ChunkedArray) -> Array:
    """Of booleans, or of numbers, which are not copied. A missing number is NaN."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if values.null_count:
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(values.type):
        return np.from_dlpack(values.cast(pa.uint8())).astype(bool)
    return np.from_dlpack(values)
