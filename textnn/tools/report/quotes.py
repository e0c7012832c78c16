"""The texts that a report shows. A run keeps none, so they are read from its data, where the fingerprints match."""

from contextlib import suppress
from typing import Any

import numpy as np

from textnn.config.checking import check
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Reading
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import read_to_score
from textnn.data.names import ROW_IDS, words
from textnn.data.reader import column_names
from textnn.data.sources import rereadable
from textnn.evaluate.evaluation import evaluate
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run
from textnn.runs.rows import read_again
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import EXACT
from textnn.runtime.run import Run

_MOST_CHARACTERS = 400


def quote_texts(details: dict[str, Any], folder: RunFolder) -> bool:
    """Gives each row that the details list its `text`, or None, and says whether all were found."""
    sides: list[Examples | None] = []
    if listed := _listed(details):
        with suppress(TextnnError):
            data = read_again(load_run(folder.path))
            sides = [data.train, data.valid, data.test]
    texts = _texts_of([int(row["fingerprint"], 16) for row in listed], sides)
    for row in listed:
        row["text"] = _clipped(texts.get(int(row["fingerprint"], 16)))
    return all(row["text"] is not None for row in listed)


def scored_and_quoted(run: Run, data: str, keys: Settings) -> dict[str, Any]:
    """The figures and details of new rows. Each that is listed has its `text`, and its `id` if the data has those."""
    config = check(Reading, overridden({}, keys), "--set").data
    source = rereadable(data, config)
    ids = [name for name in column_names([source], config) if isinstance(name, str) and words(name)[-1] in ROW_IDS]
    extra = {"id": ("--data", ids[0])} if ids and run.heads else {}
    rows = read_to_score(run, [source], config, extra)
    evaluation, numbers = evaluate(run, rows), rows.numbers("row")
    for row in _listed(evaluation.details):
        place = (
            numbers.searchsorted([row["row"]])
            if run.heads
            else np.flatnonzero(rows.keys(EXACT) == int(row["fingerprint"], 16))
        )
        row["text"] = _clipped(rows.texts_at(place[:1])[0])
        row |= {"id": rows.cells_at("id", place)[0]} if extra else {}
    return {"figures": evaluation.figures, "details": evaluation.details}


def _listed(details: dict[str, Any]) -> list[dict[str, Any]]:
    mistakes = [row for head in details.get("heads", {}).values() for row in head["mistakes"]]
    return [row for row in mistakes + details.get("surprising", []) if "fingerprint" in row]


def _clipped(text: str | None) -> str | None:
    return text[:_MOST_CHARACTERS] + "…" if text and len(text) > _MOST_CHARACTERS else text


def _texts_of(wanted: list[int], sides: list[Examples | None]) -> dict[int, str]:
    texts: dict[int, str] = {}
    for rows in filter(None, sides):
        keys = rows.keys(EXACT)
        places = np.flatnonzero(np.isin(keys, np.array(wanted, np.uint64)))
        texts |= zip(keys[places].tolist(), rows.texts_at(places), strict=True)
    return texts
