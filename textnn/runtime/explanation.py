"""Why a classifier chose a label: delete each word, and predict again. One method serves every model."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from . import progress
from .heads import by_head
from .logits import Scorer
from .ragged import Array

MOST_SPANS = 256
_MOST_CHARACTERS = 2_000_000  # of shortened texts at a time


@dataclass(frozen=True)
class Evidence:
    """A word, or a span of a long text, which is `text[start:end]` of the input."""

    text: str
    start: int
    end: int
    weight: float
    """How far the label's log-odds, or a number, fall without it. It speaks against them when this is negative."""


def evidence_for(scorer: Scorer, text: str, tags: str | None) -> list[list[Evidence]]:
    """For each head, the evidence for its likeliest label, the strongest first."""
    run = scorer.run
    words = run.tokenizers[0].word_spans(text)
    edges = np.unique(np.linspace(0, len(words), min(len(words), MOST_SPANS) + 1).round().astype(int))
    cuts = [(0, 0), *pairwise(edges)]  # in words; the first deletes nothing
    spans = [(0, 0), *((words[first][0], words[last - 1][1]) for first, last in cuts[1:])]
    blocks: list[Array] = []
    step = max(1, _MOST_CHARACTERS // max(1, len(text)))
    for some in (slice(first, first + step) for first in range(0, len(spans), step)):
        shortened = [_without(text, start, end) for start, end in spans[some]]
        kept_tags = None
        if tags is not None:
            each = tags.split()
            kept_tags = [" ".join(each[:a] + each[b:]) for a, b in cuts[some]]
        with progress.quiet():  # the text itself has had its warnings
            blocks += scorer.blocks(shortened, kept_tags)
    explanations = []
    for head, logits in zip(run.heads, by_head(np.concatenate(blocks), run.heads), strict=True):
        odds = head.support(logits, int(head.best(head.probabilities(logits[:1]))[0]))
        evidence = [Evidence(text[a:b], a, b, float(odds[0] - odds[i])) for i, (a, b) in enumerate(spans) if i]
        explanations.append(sorted(evidence, key=lambda found: -found.weight))
    return explanations


def _without(text: str, start: int, end: int) -> str:
    """A space keeps the neighbours of what was deleted from joining into a new word."""
    return f"{text[:start]} {text[end:]}" if end else text
