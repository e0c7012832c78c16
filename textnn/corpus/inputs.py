"""What callers hand to a trained model."""

import os
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.reading import read_examples
from textnn.data.rows import InMemory, Source
from textnn.runtime import inputs, progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run


def as_strings(texts: str | Iterable[str]) -> pa.Array:
    return pa.array(inputs.as_strings(texts), pa.large_string())


def as_source(data: object) -> Source:
    if isinstance(data, str | os.PathLike):
        return data if isinstance(data, str) else str(Path(data))
    return InMemory(f"the {type(data).__name__}", data)


def read_to_score(run: Run, source: Source, config: DataConfig) -> Examples:
    """New rows, found by the run's column names."""
    _, rows = read_examples([source], config, "classify" if run.heads else "language", run.columns, "test")
    labelled = rows.labelled()
    if not labelled:
        raise TextnnError("no row has a label, so there is nothing to score. Check data.label.")
    if len(labelled) < len(rows):
        progress.warn(f"left out {progress.counted(len(rows) - len(labelled), 'row')} with no label")
    return labelled


def warn_if_trained_on(run: Run, rows: Examples) -> None:
    seen = run.count_seen(rows.keys())
    if seen > (0 if run.heads else len(rows) // 10):  # short lines recur in any corpus
        progress.warn(f"the model was trained on {seen:,} of these {len(rows):,} rows, which flatters its scores")
