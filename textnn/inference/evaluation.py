"""A run's figures on some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from textnn import progress
from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.inference import figures
from textnn.inference.inputs import as_source, read_to_score, warn_if_trained_on, warn_if_truncated
from textnn.inference.logits import logit_blocks
from textnn.inference.mixture import Mixture
from textnn.runs.run import Run
from textnn.tasks.language import perplexity
from textnn.tasks.scores import mean_metrics, tally

_QUOTED_ROWS, _QUOTED_CHARACTERS = 25, 400


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    """What `eval --json` prints."""
    details: dict[str, Any]
    """What a report adds. It quotes some of the texts."""


def evaluate(run: Run, rows: Examples) -> Evaluation:
    found = _evaluate_classifier(run, rows) if run.heads else _evaluate_language(run, rows)
    return Evaluation(found.figures, {"rows_digest": rows.digest().hex(), **found.details})


def figures_on(run: Run, data: object) -> dict[str, Any]:
    """For data that is handed over in Python."""
    rows = read_to_score(run, as_source(data), DataConfig())
    warn_if_trained_on(run, rows)
    return evaluate(run, rows).figures


def _evaluate_classifier(run: Run, rows: Examples) -> Evaluation:
    texts = rows.tokenize(run.tokenizers)
    warn_if_truncated(texts.truncated)
    targets = rows.targets(run.heads)
    for head, column in zip(run.heads, targets, strict=True):
        if not head.multi_label and (several := int((column.texts.lengths > 1).sum())):
            progress.warn(f"the model gives one {head.name} a row, so {several:,} rows with several count as wrong")
    outcomes = tally(logit_blocks(run, texts), targets, run.heads)
    heads, details = {}, {}
    for outcome in outcomes:
        if unseen := outcome.names[len(outcome.head.labels) :]:
            progress.warn(f"rows with a label that training never saw count as wrong: {progress.listing(unseen)}")
        heads[outcome.head.name] = figures.head_figures(outcome)
        mistakes = figures.surest_mistakes(outcome, _QUOTED_ROWS)
        details[outcome.head.name] = {
            "confusions": figures.confusions(outcome),
            "reliability": figures.reliability(outcome),
            "mistakes": [{"text": _quoted(rows, row), **mistake} for row, mistake in mistakes],
        }
    found = next(iter(heads.values()))
    if len(run.heads) > 1:
        found = {"rows": len(rows), **mean_metrics(outcomes), "per_label": found["per_label"], "heads": heads}
    return Evaluation(found, {"heads": details})


def _evaluate_language(run: Run, rows: Examples) -> Evaluation:
    model = Mixture(run)
    lines = rows.text.combine_chunks()
    scores = model.score_lines(lines, running=model.across_lines)
    alone = model.score_lines(lines, running=False) if model.across_lines else scores
    tokens = int(scores.tokens.sum())
    spelt = scores.log_probs + scores.spelling
    characters = pc.sum(pc.utf8_length(lines)).as_py() + len(lines)
    found = {
        "tokens": tokens,
        "vocabulary": len(model.vocabulary),
        "perplexity": float(perplexity(-scores.log_probs.sum() / tokens)),
        "oov_rate": float(scores.unknown.sum() / tokens),
        "loss": float(-scores.log_probs.sum() / tokens),
        "line_perplexity": float(perplexity(-alone.log_probs.sum() / tokens)),
        "bits_per_character": float(-spelt.sum() / np.log(2) / characters),
    }
    each = perplexity(-scores.log_probs / scores.tokens)
    worst = np.lexsort([-each, scores.tokens < 4])[:_QUOTED_ROWS]  # one odd word is enough to damn a short line
    surprising = [{"text": _quoted(rows, row), "perplexity": float(each[row])} for row in worst.tolist()]
    return Evaluation(found, {"surprising": surprising})


def _quoted(rows: Examples, row: int) -> str:
    text = rows.text[row].as_py()
    return text if len(text) <= _QUOTED_CHARACTERS else text[:_QUOTED_CHARACTERS] + "…"
