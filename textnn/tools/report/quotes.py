"""The texts that a report shows. A run keeps none, so they are read from its data, where the fingerprints match."""

from contextlib import suppress
from typing import Any

import numpy as np

from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run
from textnn.runs.rows import read_again
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import EXACT

_MOST_CHARACTERS = 400


def quote_texts(details: dict[str, Any], folder: RunFolder) -> bool:
    """Gives each row that the details list its `text`, or None, and says whether all were found."""
    listed = [row for head in details.get("heads", {}).values() for row in head["mistakes"]]
    listed = [row for row in listed + details.get("surprising", []) if "fingerprint" in row]
    texts = _texts_of([int(row["fingerprint"], 16) for row in listed], folder) if listed else {}
    for row in listed:
        text = texts.get(int(row["fingerprint"], 16))
        row["text"] = text[:_MOST_CHARACTERS] + "…" if text and len(text) > _MOST_CHARACTERS else text
    return all(row["text"] is not None for row in listed)


def _texts_of(wanted: list[int], folder: RunFolder) -> dict[int, str]:
    texts: dict[int, str] = {}
    with suppress(TextnnError):
        data = read_again(load_run(folder.path))
        for rows in filter(None, (data.train, data.valid, data.test)):
            keys = rows.keys(EXACT)
            places = np.flatnonzero(np.isin(keys, np.array(wanted, np.uint64)))
            texts |= zip(keys[places].tolist(), rows.texts_at(places), strict=True)
    return texts
