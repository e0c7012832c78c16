"""Reading a safetensors file straight into arrays, and taking its checksum on the way.

The library's own reader copies twice, into memory of small pages, on which every look-up in a table is slower.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from xxhash import xxh3_64, xxh3_128

from .ragged import Array

_KINDS = {"F": "f", "I": "i", "U": "u"}
_CACHE_LINE = 64
_LONGEST_HEADER = 100_000_000  # as the format says


def read_tensors(path: Path) -> tuple[dict[str, Array], str]:
    """The arrays, and the checksum of the whole file."""
    arrays = {}
    with path.open("rb") as file:
        digest = xxh3_64(opening := file.read(8))
        header_size = int.from_bytes(opening, "little")
        data_size, done = path.stat().st_size - 8 - header_size, 0
        if data_size < 0 or header_size > _LONGEST_HEADER:
            raise ValueError(f"{path.name} is not a safetensors file")
        digest.update(header := file.read(header_size))
        entries = {name: entry for name, entry in json.loads(header).items() if name != "__metadata__"}
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            dtype = np.dtype(f"<{_KINDS[entry['dtype'][0]]}{int(entry['dtype'][1:]) // 8}")
            size = math.prod(map(int, entry["shape"])) * dtype.itemsize
            if entry["data_offsets"] != [done, done + size] or not 0 <= size <= data_size - done:
                raise ValueError(f"{path.name} is cut short, or its {name} is out of place")
            memory = np.empty(size + _CACHE_LINE, np.uint8)  # for which NumPy asks Linux for huge pages
            data = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
            done += file.readinto(data.data)
            digest.update(data.data)
            arrays[name] = data.view(dtype).reshape(entry["shape"])
    if done != data_size:
        raise ValueError(f"{path.name} goes on past its end")
    return arrays, digest.hexdigest()


def add_to_digest(digest: xxh3_128, arrays: Mapping[str, Array]) -> xxh3_128:
    """Their bytes, in the order of their names."""
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest
