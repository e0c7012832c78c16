"""Writing a finished run, with the results on its held-out rows."""

from typing import Any

import numpy as np

import textnn
from textnn.evaluate.evaluation import Evaluation
from textnn.pipeline.budget import with_fewer_fingerprints
from textnn.pipeline.resolve import too_small
from textnn.runs.folder import CONFIG, METRICS, RunFolder
from textnn.runs.format import save_run
from textnn.runs.held_out import MOST_BYTES, evaluation_text, save_held_out
from textnn.runtime import progress
from textnn.runtime.language_model import LanguageModel
from textnn.runtime.manifest import run_files
from textnn.runtime.run import Run
from textnn.trainer.context import Context

_LEAST_ANSWER_BYTES, _DATE_BYTES = 4000, 20


def save(run: Run, valid: Evaluation | None, test: Evaluation | None, context: Context, folder: RunFolder) -> Run:
    """Under `train.max_mb`, the held-out rows' results get the room that is left. It gives the run as it was saved."""
    samples = [] if run.heads else LanguageModel(run).sample(n=5, max_tokens=60, seed=0)
    facts = {"samples": samples, "training": _training_rows(context)}
    text, room, budget = evaluation_text(valid, test, facts), float(MOST_BYTES), context.config.train.max_mb
    if budget is not None:
        run = with_fewer_fingerprints(run, budget)
        taken = sum(map(len, run_files(run, textnn.__version__).values())) + _DATE_BYTES
        taken += sum((folder / name).stat().st_size for name in (CONFIG, METRICS))
        reserved = _LEAST_ANSWER_BYTES if run.heads else 0
        if taken + len(text.encode()) + reserved > budget * 1e6:
            text = evaluation_text(valid, test, facts, lists=False)
            if (needed := taken + len(text.encode())) > budget * 1e6:
                raise too_small(budget, needed / 1e6)
            progress.note("There is no room for the evaluation's lists of mistakes, so the report will lack them")
        room = min(room, budget * 1e6 - taken - len(text.encode()))
    scored = test or valid
    save_held_out(folder, text, run, scored.unseen_answers if scored else {}, room)
    return save_run(run, folder)


def _training_rows(context: Context) -> dict[str, Any]:
    """Their number, and for each logit the share of them that has its label."""
    is_real, shares = ~context.train.marked("made_up"), []
    for column in context.targets:
        masses = np.bincount(column.labels.ids, column.masses() * is_real[column.labels.owners], column.width)
        shares += (masses[: column.width] / (column.row_weights @ is_real or 1)).round(5).tolist()
    return {"rows": int(is_real.sum()), "label_shares": shares}
