"""A run's figures on some rows. The rows that it was trained on are set apart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textnn.corpus.examples import Examples
from textnn.corpus.seen import count_seen, may_have_seen
from textnn.metrics.estimates import Estimate
from textnn.metrics.labels import LabelOutcomes
from textnn.metrics.language import LOG_PROB, TOKENS, line_counts, perplexities
from textnn.metrics.outcomes import Figures, Outcomes, effective_rows, wilson_interval
from textnn.metrics.thresholds import Answers
from textnn.objectives import targets_of
from textnn.objectives.tallies import Tallies, mean_metrics
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import EXACT
from textnn.runtime.language_model import perplexity
from textnn.runtime.logits import Scorer
from textnn.runtime.mixture import Mixture
from textnn.runtime.nested import PATHS
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

_LISTED_ROWS = 25


@dataclass(frozen=True)
class Evaluation:
    figures: Figures
    """What `eval --json` prints."""
    details: dict[str, Any]
    """What a report adds, of the unseen rows if there are any. It names texts by their fingerprints alone."""
    answers: Mapping[str, Answers] = field(default_factory=dict)
    """By head, for those that give labels."""
    unseen_answers: Mapping[str, Answers] = field(default_factory=dict)
    """The same for the rows that the run was not trained on."""


def evaluate(run: Run, rows: Examples, logits: Iterable[Array] | None = None) -> Evaluation:
    """`logits` are a classifier's for these rows, if the caller has them already."""
    trained_on = count_seen(run, rows)
    unseen = ~may_have_seen(run, rows) if trained_on else None
    if run.heads:
        whole, part = _classifier(run, rows, unseen, logits_on(run, rows) if logits is None else logits)
    else:
        whole, part = _language_model(run, rows, unseen)
    figures = whole.figures | {"trained_on": trained_on}
    if trained_on:
        figures["unseen"] = part and part.figures
    else:
        part = whole
    details = {"rows_digest": rows.digest.hex(), **(part or whole).details}
    return Evaluation(figures, details, whole.answers, part.answers if part else {})


def logits_on(run: Run, rows: Examples) -> Iterator[Array]:
    """For consecutive rows."""
    scorer = Scorer(run)
    for piece in rows.pieces("Scoring"):
        with piece.inputs() as inputs:
            yield from scorer.blocks(inputs)


def origins(rows: Examples, chosen: list[int]) -> list[tuple[str, int]]:
    """Each chosen row's source, and its number there from 1."""
    places = chosen if rows.kept is None else np.flatnonzero(rows.kept)[chosen].tolist()
    numbers = rows.table["row" if "row" in rows.table.column_names else "line"]
    return [(rows.table["source"][place].as_py(), numbers[place].as_py()) for place in places]


def _named(rows: Examples, chosen: list[int]) -> list[Figures]:
    keys = rows.keys(EXACT)[chosen].tolist()
    return [
        {"source": source, "row": row, "fingerprint": f"{key:016x}"}
        for (source, row), key in zip(origins(rows, chosen), keys, strict=True)
    ]


def _classifier(
    run: Run, rows: Examples, unseen: Array | None, logits: Iterable[Array]
) -> tuple[Evaluation, Evaluation | None]:
    targets = targets_of(rows, run.heads)
    whole, part = Tallies(run.heads, targets, ranked=True), None
    if unseen is not None:
        part = Tallies(run.heads, [replace(own, row_weights=own.row_weights * unseen) for own in targets], ranked=True)
    for block in logits:
        for tallies in filter(None, (whole, part)):
            tallies.add(block)
    outcomes, of_part = whole.outcomes(), part.outcomes() if part else []
    if not outcomes:
        raise TextnnError("every row to score has a weight of 0. Check data.weight.")
    for outcome in outcomes:
        for warning in outcome.warnings():
            progress.warn(warning)
    return _of_heads(run, outcomes, rows), _of_heads(run, of_part, rows) if of_part else None


def _of_heads(run: Run, outcomes: Sequence[Outcomes], rows: Examples) -> Evaluation:
    by_head, details, answers = {}, {}, {}
    for outcome in outcomes:
        name, mistakes = outcome.head.name, outcome.mistakes(_LISTED_ROWS)
        listed = [row | mistake for row, mistake in zip(_named(rows, list(mistakes)), mistakes.values(), strict=True)]
        by_head[name] = outcome.figures()
        details[name] = {**outcome.details(), "mistakes": listed}
        if (own := outcome.answers()) is not None:
            answers[name] = own
    figures = next(iter(by_head.values()))
    if len(run.heads) > 1:
        scored = len(np.unique(np.concatenate([outcome.rows for outcome in outcomes])))
        first = {"per_label": figures["per_label"]} if "per_label" in figures else {}
        figures = {"rows": scored, **mean_metrics(outcomes), **first, "heads": by_head}
    if PATHS in run.arrays:
        figures |= path_figures(outcomes)
    return Evaluation(figures, {"heads": details}, answers)


def path_estimate(levels: Sequence[Outcomes]) -> Estimate:
    return Estimate.of_share("path_accuracy", *_paths(levels))


def path_figures(levels: Sequence[Outcomes]) -> Figures:
    accuracy, weights = path_estimate(levels).value, _paths(levels)[2]
    return {
        "path_accuracy": accuracy,
        "path_accuracy_interval": wilson_interval(accuracy, effective_rows(weights)),
        "baseline_path_accuracy": levels[-1].baseline,  # type: ignore[attr-defined]
    }


def _paths(levels: Sequence[Outcomes]) -> tuple[Array, Array, Array]:
    """The rows, whether each has every level right that it has a label for, and their weights."""
    rows = np.unique(np.concatenate([level.rows for level in levels]))
    right, weights = np.ones(len(rows), bool), np.zeros(len(rows))
    for level in levels:
        assert isinstance(level, LabelOutcomes)
        places = rows.searchsorted(level.rows)
        right[places] &= level.correct
        weights[places] = level.weights
    return rows, right, weights


def _language_model(run: Run, rows: Examples, unseen: Array | None) -> tuple[Evaluation, Evaluation | None]:
    """Every line is read in its context, whether or not it is counted."""
    model = Mixture(run)
    unseen = np.ones(len(rows), bool) if unseen is None else unseen
    totals, done = np.zeros((2, 7)), 0  # of all the lines, and of the unseen ones
    worst: list[tuple[bool, float, int]] = []
    for piece in rows.pieces("Scoring"):
        lines = piece.table["text"].to_pylist()
        counts = line_counts(model, lines)
        totals += [counts.sum(axis=1), counts[:, unseen[done : done + len(lines)]].sum(axis=1)]
        each, short = perplexity(-counts[LOG_PROB] / counts[TOKENS]), counts[TOKENS] < 4  # one odd word damns those
        ranked = np.lexsort([-each, short])[:_LISTED_ROWS]
        worst += zip(short[ranked].tolist(), each[ranked].tolist(), (done + ranked).tolist(), strict=True)
        done += len(lines)
    worst = sorted(worst, key=lambda line: (line[0], -line[1]))[:_LISTED_ROWS]
    named = _named(rows, [place for _, _, place in worst])
    details = {"surprising": [line | {"perplexity": p} for line, (_, p, _) in zip(named, worst, strict=True)]}
    whole = Evaluation(perplexities(len(model.vocabulary), totals[0]), details)
    return whole, Evaluation(perplexities(len(model.vocabulary), totals[1]), details) if unseen.any() else None
