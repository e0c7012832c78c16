"""Results as columns: a list for each field, with an item for each text."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .heads import Head
from .ragged import Array

Results = dict[str, Any]
"""From a field's name to its list of values, or to further fields, which each row then holds as an object."""


def records(fields: Results) -> list[dict[str, Any]]:
    """A dictionary for each row, as `--json` prints it."""
    columns = [records(column) if isinstance(column, dict) else column for column in fields.values()]
    return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]


def extend(columns: Results, more: Results) -> None:
    """Adds the results of further texts."""
    for name, column in more.items():
        columns.setdefault(name, []).extend(column)


def withdraw(columns: Results, rows: Iterable[int]) -> None:
    """Takes back the answers of these rows. Their probabilities stay."""
    for row in rows:
        for name in columns.keys() & {"label", "value", "labels"}:
            columns[name][row] = [] if name == "labels" else None


def head_results(head: Head, probabilities: Array, top_k: int | None, threshold: float | None) -> Results:
    """The twin of the kernels' answers."""
    if head.kind == "number":
        return {"label": [None] * len(probabilities), "value": probabilities[:, 0].tolist()}
    names, best, least = head.labels, head.best(probabilities), threshold or 0.0
    sureness = probabilities[np.arange(len(best)), best].tolist()
    labels = [names[label] if p >= least else None for label, p in zip(best.tolist(), sureness, strict=True)]
    fields: Results = {"label": labels, "probability": sureness}
    if top_k is None and head.kind != "multi":
        return fields
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    if top_k is not None:
        top = ranked[:, :top_k]
        rows = zip(top.tolist(), np.take_along_axis(probabilities, top, 1).tolist(), strict=True)
        fields["probabilities"] = [dict(zip(map(names.__getitem__, ids), row, strict=True)) for ids, row in rows]
    if head.kind == "multi":
        chosen = head.chosen(probabilities) if threshold is None else probabilities >= threshold
        fields["labels"] = [[names[i] for i in ids[given[ids]]] for ids, given in zip(ranked, chosen, strict=True)]
    return fields
