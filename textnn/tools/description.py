"""`inspect RUN`: what a model is, and whether some new rows have drifted from its own."""

import math
from collections import Counter
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus.reading import read_examples
from textnn.data.rows import Source
from textnn.runs.folder import CONFIG, RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.familiarity import WORDS, Familiarity, confidence_in, short_hashes
from textnn.runtime.heads import by_head
from textnn.runtime.logits import Scorer
from textnn.runtime.nested import PATHS
from textnn.runtime.ngrams import word_hashes
from textnn.runtime.ragged import Array
from textnn.runtime.roles import places_in
from textnn.runtime.run import Run
from textnn.tools.report.emphasis import leading

UNFAMILIAR = 0.05
"""The familiarity under which a text is unfamiliar, and so the share of a model's own texts that are."""
LEAST_DRIFT = 0.15
"""A smaller distance between two distributions is no drift, however many rows show it."""
_CRITICAL = 1.63  # of the Kolmogorov-Smirnov test, at 1%
_NEW_WORDS, _MOST_COUNTED_WORDS = 20, 200_000


def described(run: Run) -> dict[str, Any]:
    """What `inspect RUN --json` prints."""
    folder = RunFolder.of(run)
    record = folder.read_evaluation()
    side = next((name for name in ("test", "valid") if record.get(name)), None)
    figures = leading(record[side]["figures"]) if side else {}
    is_honest = (figures and not figures.get("trained_on")) or "perplexity" in figures
    data = folder.read_config().data if (folder / CONFIG).exists() else DataConfig()
    columns = run.columns
    return {
        "path": str(run.folder),
        "id": run.id,
        "trained": run.trained,
        "task": "lm" if not run.heads else "classify" if run.heads[0].gives_labels else "number",
        "data": list(data.train),
        "rows": record.get("training", {}).get("rows"),
        "columns": {
            "pair" if columns.is_pair else "text": list(columns.text),
            "fields": [field.name for field in columns.fields],
            "label": list(columns.label),
        },
        "labels": list(run.heads[0].labels) if run.heads else [],
        "heads": {head.name: {"labels": list(head.labels), "threshold": head.kept_threshold} for head in run.heads},
        "nested": PATHS in run.arrays,
        "scored_on": side if is_honest else None,
        "score": _brief(figures) if is_honest else None,
        "parts": [{"type": part.type, "weight": part.weight, "parameters": part.parameters} for part in run.parts],
        "mb": folder.megabytes,
    }


def _brief(figures: dict[str, Any]) -> dict[str, Any]:
    heads = {"heads": {name: _brief(own) for name, own in figures["heads"].items()}} if "heads" in figures else {}
    return {key: value for key, value in figures.items() if key not in ("most_confused", "coverage")} | heads


def drift_in(run: Run, source: Source, config: DataConfig) -> dict[str, Any]:
    """What `inspect RUN DATA --json` prints. No label is read."""
    if not run.heads:
        raise TextnnError(
            "drift is judged for a classifier. For a language model, see its perplexity with textnn eval."
        )
    familiarity, scorer, heads = Familiarity.of(run, "inspect RUN DATA"), Scorer(run), run.heads
    rows = read_examples([source], config, "predict", run.columns, "test")[1]
    usual, confidences, totals, new_words = [], [], np.zeros(scorer.outputs), Counter[str]()
    for piece in rows.pieces("Scoring"):
        with piece.inputs() as inputs:
            for block in scorer.blocks(inputs):
                each = [head.probabilities(own) for head, own in zip(heads, by_head(block, heads), strict=True)]
                confidences.append(confidence_in(heads, each))
                totals += np.hstack([head.chosen(own).sum(axis=0) for head, own in zip(heads, each, strict=True)])
        usual.append(familiarity.mean_commonness(inputs["text"]))
        new_words = Counter(
            dict((new_words + _new_words(inputs["text"], familiarity)).most_common(_MOST_COUNTED_WORDS))
        )
    commonness = np.concatenate(usual)
    scores = familiarity.score(commonness, np.concatenate(confidences))
    distance = max(_distance(commonness, familiarity.usual), _distance(scores, familiarity.scores))
    chance = _CRITICAL * math.sqrt(1 / len(scores) + 1 / len(familiarity.scores))
    if chance > 0.5:
        progress.warn("these rows, or the model's validation rows, are too few to show any but the grossest drift")
    return {
        "rows": len(rows),
        "drift": distance > math.hypot(LEAST_DRIFT, chance),
        "distance": distance,
        "unfamiliar": float((familiarity.of_scores(scores) < UNFAMILIAR).mean()),
        "labels": _label_shares(run, totals / len(rows)),
        "new_words": dict(new_words.most_common(_NEW_WORDS)),
    }


def _distance(values: Array, ordered: Array) -> float:
    """The greatest gap between the two cumulative distributions (Kolmogorov and Smirnov), where the values are the
    lower. Texts that are more familiar than the model's own are no cause for alarm."""
    shares = np.arange(1, len(values) + 1) / len(values)
    return max(0.0, float((shares - ordered.searchsorted(np.sort(values), "right") / len(ordered)).max()))


def _new_words(texts: list[str], familiarity: Familiarity) -> Counter[str]:
    """How many of the texts have each word that the training rows lacked."""
    tokens = WORDS(texts)
    counts = tokens.texts.tallied().counts(len(tokens.lexicon)).tolist()
    is_new = (places_in(familiarity.keys, short_hashes(word_hashes(tokens.lexicon))) < 0).tolist()
    found = zip(tokens.lexicon, counts, is_new, strict=True)
    return Counter({word: count for word, count, new in found if new and any(map(str.isalpha, word))})


def _label_shares(run: Run, predicted: Array) -> dict[str, dict[str, float | None]]:
    assert run.folder is not None
    training = RunFolder(run.folder).read_evaluation().get("training", {}).get("label_shares")
    names = [(head, label) for head in run.heads for label in head.labels]
    return {
        f"{head.name}={label}" if len(run.heads) > 1 else label: {
            "predicted": share,
            "training": training and training[place],
        }
        for place, ((head, label), share) in enumerate(zip(names, predicted.tolist(), strict=True))
        if head.gives_labels
    }
