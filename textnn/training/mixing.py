"""`weight: fitted`: the weights of a classifier's parts that give the validation rows the least loss."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from textnn.config.schema import Config
from textnn.corpus.evaluation import logits_on
from textnn.corpus.examples import Examples
from textnn.corpus.metrics import losses_of
from textnn.corpus.targets import Targets, targets_of
from textnn.runtime import progress
from textnn.runtime.heads import Head, Number, OneLabel, by_head, logit_count
from textnn.runtime.logits import Scorer
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart, Run
from textnn.training.budget import first_ngrams
from textnn.training.job import Job
from textnn.training.tasks import class_weights

PULL, HALF_PULL_ROWS = 30.0, 200
"""Nats for the squared distance of the parts' shares from the safe ones, so a handful of rows can't move them far.

It fades with the rows, or it would hold on to a part that plainly adds nothing.
"""
LEAST_GAIN = 0.003
"""A part that lowers the loss by a smaller share gets the weight 0, and prediction skips it."""
_MOST_SPREAD = 50.0  # of a part's logits: rows that are all right would raise it for ever
_LEAST_FACTOR = 0.1  # of the parts whose weights are given
_ROWS_TO_LEAVE_A_PARENT = 300
_EXCERPT_WEIGHT = 0.05
_MOST_LOGITS = 1_000_000


def starting_weights(job: Job) -> list[float]:
    if job.earlier is not None and job.config.fits_weights and job.heads:
        return [part.weight for part in job.earlier.parts]
    weights = job.config.weights
    averaged = any(isinstance(head, Number) for head in job.heads)  # each part gives the whole value
    return [weight / sum(weights) for weight in weights] if averaged else weights


def with_fitted_mix(run: Run, job: Job) -> Run:
    """From the run's present weights, which are the safe ones. Those that the config gives stay as they are."""
    config, valid = job.config, job.splits.valid
    if not (valid and run.heads and config.fits_weights) or (job.earlier and len(valid) < _ROWS_TO_LEAVE_A_PARENT):
        return run
    stride = -(-len(valid) * logit_count(run.heads) // _MOST_LOGITS)
    valid = valid.where(np.arange(len(valid)) % stride == 0)
    safe = np.array([part.weight for part in run.parts])
    given = np.array([True, *(extra.weight != "fitted" for extra in config.mix)])
    groups = np.array([given, *np.eye(len(safe), dtype=bool)[~given]])  # the parts that each factor multiplies
    groups = groups[groups @ safe > 0]
    terms = [replace(run, parts=list(compress(run.parts, group))) for group in groups]
    columns = [_with_class_weights(column, config) for column in targets_of(valid, run.heads)]
    with progress.quiet():  # the evaluation will give any warning
        logits = np.array([np.concatenate(list(logits_on(term, valid))) for term in terms])
        if [head.kind for head in run.heads] == ["single"] and not run.columns.tags:
            logits, columns[0] = _with_excerpts(terms, valid, logits, columns[0])
    anchored = given.sum() > 1
    factors = fit_factors(logits, run.heads, columns, keeps_first=anchored)
    if anchored:
        factors = np.append(1, factors[1:] / max(factors[0], _LEAST_FACTOR))
    weights = (safe * (factors @ groups)).round(4).tolist()
    parts = [replace(part, weight=weight) for part, weight in zip(run.parts, weights, strict=True)]
    progress.note(f"Fitted weights: {', '.join(f'{part.type} {part.weight:.2g}' for part in parts)}")
    return replace(run, parts=[part if part.weight else _emptied(part) for part in parts])


def _emptied(part: FittedPart) -> FittedPart:
    """A part of weight 0 without its n-grams. A network stays whole, for `embed` and its word vectors."""
    if part.type not in ("linear", "naive_bayes"):
        return part
    bags = tuple(first_ngrams(bag, 0) for bag in part.featurizer.bags)
    kept = {"weight": 0, "labels": 0, "gains": 0, "offsets": 1}
    by_bag = (name for name in part.arrays if name.removeprefix("bags.")[0].isdigit())
    arrays = part.arrays | {name: part.arrays[name][: kept[name.rpartition(".")[2]]] for name in by_bag}
    return replace(part, featurizer=replace(part.featurizer, bags=bags), arrays=arrays)


def _with_excerpts(terms: Sequence[Run], valid: Examples, logits: Array, column: Targets) -> tuple[Array, Targets]:
    """Where two words mostly give a text's label away, as they do its language, those count as further rows.

    Such a model will be given short texts, on which a network that saw only long ones is sure and wrong.
    """
    rows, truth = np.arange(len(valid)), column.dense(terms[0].heads[0])
    excerpts = [" ".join(words[len(words) // 2 :][:2]) for words in map(str.split, valid.texts_at(rows))]
    more = np.array([Scorer(term)(excerpts) for term in terms])
    accuracy, baseline = truth[rows, more.argmax(axis=2)].mean(axis=1).max(), truth.mean(axis=0).max()
    if accuracy < (1 + baseline) / 2:
        return logits, column
    weights = np.append(column.row_weights, _EXCERPT_WEIGHT * column.row_weights)
    return np.hstack([logits, more]), replace(column.take(np.tile(rows, 2)), row_weights=weights)


def _with_class_weights(column: Targets, config: Config) -> Targets:
    """Or the mix would undo what `train.class_weights` asks for."""
    labels = column.labels
    by_row = labels.sums(column.masses() * (class_weights(config.train, column)[labels.ids] - 1))
    return replace(column, row_weights=column.row_weights + by_row / labels.lengths.clip(min=1))


def fit_factors(logits: Array, heads: Sequence[Head], columns: Sequence[Targets], keeps_first: bool = False) -> Array:
    """A factor of 0 or more for each of the (parts, rows, logits).

    The sum keeps its spread: how sure the mix should be is the temperature's job.
    """
    objective = _Objective(logits, heads, columns)
    kept = np.ones(len(logits))
    best = objective.minimum(objective.spreads, kept)
    for part in np.argsort(best.x)[:-1]:
        fewer = kept * (np.arange(len(kept)) != part)
        if (part or not keeps_first) and (trial := objective.minimum(best.x, fewer)).fun < best.fun * (1 + LEAST_GAIN):
            kept, best = fewer, trial
    shares = best.x / best.x.sum() if best.x.any() else objective.safe_shares
    return shares / objective.safe_shares


class _Objective:
    """The summed loss and the pull, as a function of how far each part's logits are spread."""

    def __init__(self, logits: Array, heads: Sequence[Head], columns: Sequence[Targets]) -> None:
        self.heads = [replace(head, temperature=1.0) for head in heads]
        self.columns = columns
        self.pull = PULL / (1 + logits.shape[1] / HALF_PULL_ROWS)
        self.targets = [column.dense(head) for head, column in zip(heads, columns, strict=True)]
        logits = np.array([np.hstack(list(map(_centred, heads, by_head(part, heads)))) for part in logits])
        self.spreads = np.sqrt(np.square(logits).mean(axis=(1, 2), dtype=np.float64)).clip(min=1e-6)
        self.safe_shares = self.spreads / self.spreads.sum()
        self.logits = logits / self.spreads[:, None, None]

    def minimum(self, start: Array, kept: Array) -> OptimizeResult:
        bounds = [(0, _MOST_SPREAD * is_kept) for is_kept in kept]
        return minimize(self, start * kept, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5})

    def __call__(self, spreads: Array) -> tuple[float, Array]:
        total, errors = 0.0, []
        mixed = by_head(np.tensordot(spreads, self.logits, 1), self.heads)
        for head, column, targets, logits in zip(self.heads, self.columns, self.targets, mixed, strict=True):
            losses = losses_of(head, logits, column)
            weights = np.where(np.isnan(losses), 0, column.row_weights)
            weights *= weights.sum() / (weights @ weights or 1)  # to add up to the effective number of rows
            total += np.nan_to_num(losses) @ weights
            linked = logits if isinstance(head, Number) else head.probabilities(logits)
            errors.append((linked - targets) * weights[:, None])
        spread = spreads.sum() + 1e-9
        away = spreads / spread - self.safe_shares
        slope = 2 * self.pull * (away - away @ spreads / spread) / spread
        return total + self.pull * away @ away, np.tensordot(self.logits, np.hstack(errors), 2) + slope


def _centred(head: Head, logits: Array) -> Array:
    """A softmax ignores what a row's logits have in common."""
    return logits - logits.mean(axis=1, keepdims=True) if isinstance(head, OneLabel) else logits
