"""Measuring the data for the recipes."""

import re
from dataclasses import replace

import numpy as np

from textnn.corpus.examples import Examples
from textnn.corpus.inputs import Data
from textnn.corpus.targets import is_continuous
from textnn.models import encoders_in
from textnn.pipeline.heads import label_type
from textnn.pipeline.nesting import are_nested
from textnn.pipeline.read import Ancestors
from textnn.pipeline.recipes import Summary
from textnn.pipeline.request import Request
from textnn.runtime.heads import logit_count
from textnn.runtime.inputs import text_role
from textnn.runtime.nested import PATHS
from textnn.runtime.tokenizer import UNKNOWN_TOKEN, Tokenizer, TokenizerSettings

_SAMPLE_ROWS = 2000


def summary_of(data: Data, request: Request, ancestors: Ancestors) -> Summary:
    earlier, teacher = ancestors.to_read_as(request), ancestors.teacher
    inherited = "number" if earlier and earlier.heads and earlier.heads[0].kind == "number" else None
    columns, names = data.columns.label, data.config.label_names
    nested = bool(earlier and PATHS in earlier.arrays) or bool(data.train and are_nested(data.train.labels()))
    if request.config is not None:
        return Summary(len(data.train), columns=columns, nested=nested, inherited_label_type=inherited)
    kinds = {head.kind for head in earlier.heads} if earlier else set()
    sides = [rows for rows in (data.train, data.valid) if rows]
    kinds |= {label_type(column, sides) for column in range(len(columns))}
    summary = measured(data.train or data.pool or data.train)
    return replace(
        summary,
        rows=len(data.train),
        labels=max(summary.labels, len(names), logit_count(teacher.heads) if teacher else 0),
        columns=columns,
        nested=nested,
        by_time=data.config.split.time is not None,
        multi_label="multi" in kinds,
        continuous=not (earlier or names) and bool(columns) and all(map(is_continuous, data.train.labels())),
        inherited_label_type=inherited,
        pool=len(data.pool) if teacher and data.pool else 0,
        has_encoder_teacher=bool(teacher and encoders_in(teacher, "cpu") and not data.columns.tags),
        from_names=bool(names) and teacher is None,
    )


def measured(rows: Examples) -> Summary:
    texts = sample_texts(rows)
    words = Tokenizer(TokenizerSettings())(texts)
    chunks = [chunk for text in texts for chunk in text.split()]
    attached = sum(chunk[-1] in ",;:!?" and chunk[0].isalnum() for chunk in chunks)
    stopped = sum(bool(re.search(r"\w\.$", text)) for text in texts)
    spaced = len(words.texts.ids) < 1.5 * len(chunks)  # as Chinese is not
    return Summary(
        rows=len(rows),
        words_per_row=len(words.texts.ids) / len(texts),
        characters_per_row=sum(map(len, texts)) / len(texts),
        labels=sum(len(column.names) for column in rows.labels()),
        tokenised=spaced and attached < 0.002 * len(chunks) and stopped < 0.2 * len(texts),
        is_pair=text_role(1) in rows.table.column_names,
        has_unknowns=UNKNOWN_TOKEN in words.lexicon,
    )


def sample_texts(rows: Examples) -> list[str]:
    """The texts of the lowest fingerprints: a fair sample that the order of the rows does not change."""
    keys, count = rows.keys(), min(len(rows), _SAMPLE_ROWS)
    lowest = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return rows.texts_at(lowest[np.argsort(keys[lowest], kind="stable")[:count]])
