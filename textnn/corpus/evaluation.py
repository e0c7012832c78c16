"""A run's figures on some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import as_source, read_to_score, warn_if_trained_on
from textnn.corpus.metrics import LabelOutcomes, mean_metrics, tally
from textnn.corpus.seen import count_seen
from textnn.corpus.targets import targets_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import OneLabel
from textnn.runtime.language_model import perplexity
from textnn.runtime.logits import Scorer
from textnn.runtime.mixture import Mixture
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

_QUOTED_ROWS, _QUOTED_CHARACTERS = 25, 400


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    """What `eval --json` prints."""
    details: dict[str, Any]
    """What a report adds. It quotes some of the texts."""


def evaluate(run: Run, rows: Examples, precision: float | None = None) -> Evaluation:
    """`precision` asks for the thresholds that reach it."""
    evaluation = _evaluate_classifier(run, rows, precision) if run.heads else _evaluate_language(run, rows)
    return Evaluation(evaluation.figures, {"rows_digest": rows.digest.hex(), **evaluation.details})


def figures_on(run: Run, data: object) -> dict[str, Any]:
    """For data that is handed over in Python."""
    rows = read_to_score(run, [as_source(data)], DataConfig())
    warn_if_trained_on(run, rows)
    return evaluate(run, rows).figures | {"trained_on": count_seen(run, rows)}


def logits_on(run: Run, rows: Examples) -> Iterator[Array]:
    """For consecutive rows."""
    scorer = Scorer(run)
    for piece in rows.pieces("Scoring"):
        with piece.texts_and_tags() as (texts, tags):
            yield from scorer.blocks(texts, tags)


def _evaluate_classifier(run: Run, rows: Examples, precision: float | None) -> Evaluation:
    outcomes = tally(logits_on(run, rows), targets_of(rows, run.heads), run.heads, ranked=True)
    if not outcomes:
        raise TextnnError("every row to score has a weight of 0. Check data.weight.")
    heads, details = {}, {}
    for outcome in outcomes:
        if isinstance(outcome, LabelOutcomes):
            _warn_of_impossible_rows(outcome)
        mistakes = outcome.mistakes(_QUOTED_ROWS)
        quoted = zip(origins(rows, list(mistakes)), _quoted(rows, list(mistakes)), mistakes.values(), strict=True)
        listed = [{"source": source, "row": row, "text": text, **mistake} for (source, row), text, mistake in quoted]
        heads[outcome.head.name] = outcome.figures(precision)
        details[outcome.head.name] = {**outcome.details(), "mistakes": listed}
    figures = next(iter(heads.values()))
    if len(run.heads) > 1:
        first: dict[str, Any] = {key: figures[key] for key in ("per_label", "at_precision") if key in figures}
        figures = {"rows": len(rows), **mean_metrics(outcomes), **first, "heads": heads}
    return Evaluation(figures, {"heads": details})


def _warn_of_impossible_rows(outcome: LabelOutcomes) -> None:
    head, lengths = outcome.head, outcome.truth.lengths
    for what, count in (("several", (lengths > 1).sum()), ("none", (lengths == 0).sum())):
        if count and isinstance(head, OneLabel):
            progress.warn(f"the model gives one {head.name} a row, so {count:,} rows with {what} count as wrong")
    if unseen := outcome.names[len(head.labels) :]:
        progress.warn(f"rows with a label that training never saw count as wrong: {progress.listing(unseen)}")


def _evaluate_language(run: Run, rows: Examples) -> Evaluation:
    model = Mixture(run)
    totals = np.zeros(6)
    worst: list[tuple[bool, float, str]] = []
    for piece in rows.pieces("Scoring"):
        lines = piece.table["text"].to_pylist()
        scores = model.score_lines(lines, running=model.across_lines)
        alone = model.score_lines(lines, running=False) if model.across_lines else scores
        spans = np.array([len(line) + 1 for line in lines])
        columns = scores.tokens, scores.unknown, spans, scores.log_probs, alone.log_probs, scores.spelling
        totals += [column.sum() for column in columns]
        each, short = perplexity(-scores.log_probs / scores.tokens), scores.tokens < 4  # one odd word damns those
        ranked = np.lexsort([-each, short])[:_QUOTED_ROWS].tolist()
        worst += zip(short[ranked].tolist(), each[ranked].tolist(), _quoted(piece, ranked), strict=True)
    tokens, unknown, characters, log_prob, line_log_prob, spelling = totals.tolist()
    figures = {
        "tokens": int(tokens),
        "vocabulary": len(model.vocabulary),
        "perplexity": float(perplexity(-log_prob / tokens)),
        "oov_rate": unknown / tokens,
        "loss": -log_prob / tokens,
        "line_perplexity": float(perplexity(-line_log_prob / tokens)),
        "bits_per_character": float(-(log_prob + spelling) / np.log(2) / characters),
    }
    worst.sort(key=lambda line: (line[0], -line[1]))
    return Evaluation(figures, {"surprising": [{"text": text, "perplexity": p} for _, p, text in worst[:_QUOTED_ROWS]]})


def origins(rows: Examples, chosen: list[int]) -> list[tuple[str, int]]:
    """Each chosen row's source, and its number there from 1."""
    places = chosen if rows.kept is None else np.flatnonzero(rows.kept)[chosen].tolist()
    numbers = rows.table["row" if "row" in rows.table.column_names else "line"]
    return [(rows.table["source"][place].as_py(), numbers[place].as_py()) for place in places]


def _quoted(rows: Examples, chosen: list[int]) -> list[str]:
    texts = rows.texts_at(chosen)
    return [text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…" for text in texts]
