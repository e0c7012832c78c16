"""What a run keeps to know its own kind of text by, for `predict --reject` and for finding drift."""

from dataclasses import replace

import numpy as np

from textnn.corpus.examples import Examples
from textnn.runtime.familiarity import Familiarity, ngrams_of
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import Run
from textnn.trainer.context import Context

BUDGET_SHARE = 0.03
"""Of `train.max_mb`."""
_MOST_BYTES = 600_000
_BYTES_A_KEY, _BYTES_A_ROW = 5, 12
_MOST_ROWS, _SAMPLED_ROWS, _SAMPLED_CHARACTERS = 4000, 50_000, 2_000_000
_ROWS_TO_LEAVE_A_PARENT = 100


def with_familiarity(run: Run, context: Context, held_out: Examples, confidences: Array) -> Run:
    """A refit keeps it as it is, since that has seen the held-out rows and their words."""
    parent = context.parent
    earlier = Familiarity.of(parent, "") if parent and Familiarity.is_kept_by(parent) else None
    if earlier and len(held_out) < _ROWS_TO_LEAVE_A_PARENT:
        return replace(run, arrays=run.arrays | earlier.as_arrays())
    if not held_out or (parent and not earlier and len(context.train) < len(parent.trained_on) / 2):
        return run
    room = min(_MOST_BYTES, BUDGET_SHARE * 1e6 * (context.config.train.max_mb or np.inf))
    keys, commonness = _counted(context.train.where(~context.train.marked("made_up")), earlier)
    rows = np.arange(0, len(held_out), -(-len(held_out) // max(1, min(_MOST_ROWS, int(room / 4 / _BYTES_A_ROW)))))
    kept = np.sort(
        np.argsort(-commonness.astype(int), kind="stable")[: int((room - _BYTES_A_ROW * len(rows)) / _BYTES_A_KEY)]
    )
    familiarity = Familiarity(keys[kept], commonness[kept], *[np.zeros(0)] * 3)
    usual, confidences = familiarity.mean_commonness(held_out.texts_at(rows)), confidences[rows].astype(np.float32)
    familiarity = replace(familiarity, usual=np.sort(usual), confidences=np.sort(confidences))
    familiarity = replace(familiarity, scores=np.sort(familiarity.score(usual, confidences)))
    return replace(run, arrays=run.arrays | familiarity.as_arrays())


def _counted(rows: Examples, earlier: Familiarity | None) -> tuple[Array, Array]:
    """In a fair sample of the rows."""
    places = np.argsort(rows.keys(), kind="stable")[:_SAMPLED_ROWS]
    usual_length = np.mean([min(len(text), 3000) + 1 for text in rows.texts_at(places[:200])])
    ngrams: Ragged = ngrams_of(rows.texts_at(places[: int(_SAMPLED_CHARACTERS / usual_length)]))
    once_a_text = np.sort(ngrams.ids.astype(np.uint64) << np.uint64(32) | ngrams.owners.astype(np.uint64))
    once_a_text = once_a_text[np.append(True, once_a_text[1:] != once_a_text[:-1])[: len(once_a_text)]]
    keys, counts = np.unique((once_a_text >> np.uint64(32)).astype(np.uint32), return_counts=True)
    if earlier is not None:
        keys, places = np.unique(np.append(keys, earlier.keys), return_inverse=True)
        counts = np.bincount(places, np.append(counts, np.expm1(earlier.commonness / 10)))
    return keys, (10 * np.log1p(counts)).round().astype(np.uint8)
