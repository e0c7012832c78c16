"""What a run learns from its validation rows after training: temperatures and thresholds."""

from dataclasses import replace

import numpy as np

from textnn.config.schema import Config
from textnn.corpus.evaluation import logits_on
from textnn.corpus.examples import Examples
from textnn.corpus.metrics import losses_of, mean_loss
from textnn.corpus.targets import Targets, targets_of
from textnn.runtime import progress
from textnn.runtime.heads import Head, Number, OneLabel, by_head, logit_count
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.training import language
from textnn.training.labels import has_thresholds

ENOUGH_ROWS = 100
_PRIOR_POSITIVES = 50
"""With this many validation rows of a label, they and the model's own probabilities have equal say in its threshold."""
_MOST_LOGITS = 5_000_000
_THRESHOLDS = np.linspace(0.02, 0.9, 45)


def calibrated(run: Run, config: Config, valid: Examples) -> Run:
    return _with_fitted_heads(run, config, valid) if run.heads else language.validated(run, config, valid)


def _with_fitted_heads(run: Run, config: Config, valid: Examples) -> Run:
    stride = -(-len(valid) * logit_count(run.heads) // _MOST_LOGITS)
    valid = valid.where(np.arange(len(valid)) % stride == 0)
    with progress.quiet():  # the evaluation will give any warning
        logits = np.concatenate(list(logits_on(run, valid)))
    heads = []
    for head, targets, scores in zip(run.heads, targets_of(valid, run.heads), by_head(logits, run.heads), strict=True):
        if targets.row_weights.any():
            if config.predict.calibrate:
                head = replace(head, temperature=_temperature(head, scores, targets))
            if config.predict.tune_thresholds and has_thresholds(head):
                head = replace(head, thresholds=_thresholds(head, scores, targets))
        heads.append(head)
    return replace(run, heads=heads)


def _temperature(head: Head, logits: Array, targets: Targets) -> float:
    """The one with the least loss (Guo et al. 2017)."""
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        losses = losses_of(replace(head, temperature=np.exp(log_temperature)), logits, targets)
        return mean_loss(losses, targets.row_weights)

    rows = int(np.count_nonzero(targets.row_weights))
    bounds = (0.1, 50.0)
    if rows < ENOUGH_ROWS:
        bounds = (0.8, 4.0)  # a few rows that are all right would otherwise make the model certain
        progress.warn(
            f"only {progress.counted(rows, 'validation row')} for {head.name!r}, so its "
            f"{'values' if isinstance(head, Number) else 'probabilities'} are "
            f"roughly calibrated, with a temperature kept from {bounds[0]:g} to {bounds[1]:g}"
        )
    return float(np.exp(minimize_scalar(loss, bounds=np.log(bounds), options={"xatol": 0.01}).x))


def _thresholds(head: Head, logits: Array, targets: Targets) -> list[float]:
    """Each label's threshold of best F1. Of two labels that exclude each other, the rarer's F1 sets both."""
    truth, weights, probabilities = targets.truth(head), targets.row_weights, head.probabilities(logits)
    if not isinstance(head, OneLabel):
        truth = _smoothed(truth, probabilities, weights > 0)
    positives = weights @ truth
    f1 = np.array([
        2 * (weights @ (given * truth)) / (weights @ given + positives).clip(min=1e-30)
        for given in (probabilities >= threshold for threshold in _THRESHOLDS)
    ])  # fmt: skip
    if not isinstance(head, OneLabel):
        return _THRESHOLDS[f1.argmax(axis=0)].round(2).tolist()
    rarer = int(positives[1] <= positives[0])
    best = _THRESHOLDS[f1[:, rarer] == f1[:, rarer].max()]
    threshold = best[np.abs(best - 0.5).argmin()]
    return np.where(np.arange(2) == rarer, threshold, 1 - threshold).round(2).tolist()


def _smoothed(truth: Array, probabilities: Array, counted: Array) -> Array:
    """A few rows give a jagged F1, so a rare label's truth is blended with what the model expects of each row.

    Class weights make it expect too much, so that is scaled down to the number of rows found.
    """
    found = truth[counted].sum(axis=0)
    expected = probabilities * (found + 1) / np.maximum(probabilities[counted].sum(axis=0), found + 1)
    return (found * truth + _PRIOR_POSITIVES * expected) / (found + _PRIOR_POSITIVES)
