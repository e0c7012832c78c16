"""A run's figures on some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus import metrics as figures
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import as_source, read_to_score, warn_if_trained_on
from textnn.corpus.metrics import mean_metrics, tally
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import MisalignedTags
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


def evaluate(run: Run, rows: Examples) -> Evaluation:
    found = _evaluate_classifier(run, rows) if run.heads else _evaluate_language(run, rows)
    return Evaluation(found.figures, {"rows_digest": rows.digest.hex(), **found.details})


def figures_on(run: Run, data: object) -> dict[str, Any]:
    """For data that is handed over in Python."""
    rows = read_to_score(run, as_source(data), DataConfig())
    warn_if_trained_on(run, rows)
    return evaluate(run, rows).figures


def logits_on(run: Run, rows: Examples) -> Iterator[Array]:
    """For consecutive rows."""
    scorer = Scorer(run)
    for piece in rows.pieces("Scoring"):
        table = piece.table
        tags = table["tags"].to_pylist() if "tags" in table.column_names else None
        try:
            yield from scorer.blocks(table["text"].to_pylist(), tags)
        except MisalignedTags as error:
            raise TextnnError(
                f"{table['source'][error.row]}, line {table['line'][error.row]}: {error.problem}"
            ) from None


def _evaluate_classifier(run: Run, rows: Examples) -> Evaluation:
    targets = rows.targets(run.heads)
    for head, column in zip(run.heads, targets, strict=True):
        if not head.multi_label and (several := int((column.texts.lengths > 1).sum())):
            progress.warn(f"the model gives one {head.name} a row, so {several:,} rows with several count as wrong")
    outcomes = tally(logits_on(run, rows), targets, run.heads)
    heads, details = {}, {}
    for outcome in outcomes:
        if unseen := outcome.names[len(outcome.head.labels) :]:
            progress.warn(f"rows with a label that training never saw count as wrong: {progress.listing(unseen)}")
        heads[outcome.head.name] = figures.head_figures(outcome)
        mistakes = figures.surest_mistakes(outcome, _QUOTED_ROWS)
        quotes = _quoted(rows, [row for row, _ in mistakes])
        details[outcome.head.name] = {
            "confusions": figures.confusions(outcome),
            "reliability": figures.reliability(outcome),
            "mistakes": [{"text": text, **mistake} for text, (_, mistake) in zip(quotes, mistakes, strict=True)],
        }
    found = next(iter(heads.values()))
    if len(run.heads) > 1:
        found = {"rows": len(rows), **mean_metrics(outcomes), "per_label": found["per_label"], "heads": heads}
    return Evaluation(found, {"heads": details})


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
        own = np.lexsort([-each, short])[:_QUOTED_ROWS].tolist()
        worst += zip(short[own].tolist(), each[own].tolist(), _quoted(piece, own), strict=True)
    tokens, unknown, characters, log_prob, line_log_prob, spelling = totals.tolist()
    found = {
        "tokens": int(tokens),
        "vocabulary": len(model.vocabulary),
        "perplexity": float(perplexity(-log_prob / tokens)),
        "oov_rate": unknown / tokens,
        "loss": -log_prob / tokens,
        "line_perplexity": float(perplexity(-line_log_prob / tokens)),
        "bits_per_character": float(-(log_prob + spelling) / np.log(2) / characters),
    }
    worst.sort(key=lambda line: (line[0], -line[1]))
    return Evaluation(found, {"surprising": [{"text": text, "perplexity": p} for _, p, text in worst[:_QUOTED_ROWS]]})


def _quoted(rows: Examples, chosen: list[int]) -> list[str]:
    texts = rows.texts_at(chosen)
    return [text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…" for text in texts]
