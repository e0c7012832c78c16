"""A batch of rows as an Arrow table, the form in which rows are audited, held and cached."""

import numpy as np
import pyarrow as pa

from textnn.corpus.splits import fingerprints, split_named
from textnn.data.reader import numbers, strings
from textnn.data.rows import Rows


def as_table(rows: Rows) -> pa.Table:
    source = numbers(np.zeros(len(rows), np.int32)), strings([rows.source]).cast(pa.string())
    columns = {
        "source": pa.DictionaryArray.from_arrays(*source),
        "line": rows.line,
        "row": rows.number,
        "text": rows.text,
        "key": fingerprints(rows.text),
        "tags": rows.tags,
        "group": None if rows.group is None else fingerprints(rows.group),
        "split": None if rows.split is None else split_named(rows),
        "weight": rows.weight,
        **{f"soft_label{head}": lists for head, lists in rows.probabilities.items()},
        **{f"label{head}": labels for head, labels in enumerate(rows.labels)},
    }
    return pa.table(
        {name: numbers(c) if isinstance(c, np.ndarray) else c for name, c in columns.items() if c is not None}
    )


def label_columns(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if name.startswith("label")]
