"""Why a classifier chose a label: delete each word or field, and predict again. One method serves every model."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from . import progress
from .heads import by_head
from .inputs import Inputs, joined
from .logits import Scorer
from .ragged import Array

MOST_SPANS = 256
_MOST_CHARACTERS = 2_000_000  # of shortened texts at a time

Row = dict[str, str]
"""One row's inputs, by role."""


@dataclass(frozen=True)
class Evidence:
    """A word, or a span of a long text, which is `text[start:end]` of the input. Or the value of a field."""

    text: str
    start: int
    end: int
    weight: float
    """How far the label's log-odds, or a number, fall without it. It speaks against them when this is negative."""
    column: str | None = None
    """The one that holds it, where a model reads several."""

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class _Span:
    role: str
    start: int
    end: int
    words: slice | None = None
    """Its place among the words of a text."""


def evidence_for(scorer: Scorer, row: Row) -> list[list[Evidence]]:
    """For each head, the evidence for its likeliest label, the strongest first."""
    run = scorer.run
    pieces = [role for role in row if role.startswith("text.")]
    spans = list(_spans(scorer, row, pieces or ["text"]))
    variants = chain([row], (_without(row, span, pieces) for span in spans))
    blocks: list[Array] = []
    while some := list(islice(variants, max(1, _MOST_CHARACTERS // max(1, len(row["text"]))))):
        inputs: Inputs = {role: [variant[role] for variant in some] for role in row}
        with progress.quiet():  # the text itself has had its warnings
            blocks += scorer.blocks(inputs)
    names = run.columns.by_role if len(run.columns.by_role) > 1 else {}
    explanations = []
    for head, logits in zip(run.heads, by_head(np.concatenate(blocks), run.heads), strict=True):
        odds = head.support(logits, int(head.best(head.probabilities(logits[:1]))[0]))
        evidence = [
            Evidence(row[span.role][span.start : span.end], span.start, span.end, weight, names.get(span.role))
            for span, weight in zip(spans, (odds[0] - odds[1:]).tolist(), strict=True)
        ]
        explanations.append(sorted(evidence, key=lambda found: -found.weight))
    return explanations


def _spans(scorer: Scorer, row: Row, texts: list[str]) -> Iterator[_Span]:
    before = 0
    for role in texts:
        words = scorer.run.tokenizers[0].word_spans(row[role])
        count = min(len(words), max(1, MOST_SPANS // len(texts)))
        for first, last in pairwise(np.unique(np.linspace(0, len(words), count + 1).round().astype(int))):
            yield _Span(role, words[first][0], words[last - 1][1], slice(before + first, before + last))
        before += len(words)
    yield from (_Span(role, 0, len(value)) for role, value in row.items() if role.startswith("field."))


def _without(row: Row, span: _Span, pieces: list[str]) -> Row:
    """A field is left with no part at all, since a missing value is evidence too."""
    if span.words is None:
        return row | {span.role: "nan"}
    text = row[span.role]
    row = row | {span.role: f"{text[: span.start]} {text[span.end :]}"}  # the space keeps its neighbours apart
    if pieces:
        row["text"] = joined(row[role] for role in pieces)
    if "tags" in row:
        tags = row["tags"].split()
        del tags[span.words]
        row["tags"] = " ".join(tags)
    return row
