"""Models that have not seen some of a run's training rows, and so can judge their labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from textnn.config.checking import check
from textnn.config.schema import Config
from textnn.corpus.examples import Examples
from textnn.corpus.seen import share_among
from textnn.corpus.splits import Splits
from textnn.objectives import targets_of
from textnn.pipeline.combine import combine_and_evaluate
from textnn.pipeline.featurize import featurize
from textnn.pipeline.fit import fit
from textnn.pipeline.recipes.classifier import classifier_recipe
from textnn.pipeline.summary import measured
from textnn.runs.format import Torch
from textnn.runs.rows import training_rows
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.run import Run
from textnn.trainer.context import Context

FOLDS = 5
_SPARE_ONE_IN = 10
"""Of the rows that no fold holds, some calibrate each model, as a fold may be tiny."""
_MOST_OF_THE_RUN = 0.9
"""Rows that hold this share of the run's training texts need no others beside them."""


def judges(run: Run, rows: Examples, seen: Array) -> Iterator[tuple[Run, Array]]:
    """For each fold of the `seen` rows: a model trained on all other labelled rows, and the fold's mask.

    No fold holds more than a fifth of the rows at hand, so a few seen rows take one model.
    """
    own = _own_rows(run) if share_among(run, rows) < _MOST_OF_THE_RUN else None
    pool = rows.labelled()
    if own is not None and (others := own.where(~np.isin(own.keys(), rows.keys()))):
        pool = Examples.join([pool, others])
    pool = pool.where(_learnable(pool, run.heads))
    keys = pool.keys()
    if len(np.unique(keys)) < FOLDS:
        raise TextnnError(
            "the run was trained on these rows, and they are too few to judge each other. Give more rows."
        )
    count = min(FOLDS, math.ceil(FOLDS * seen.sum() / len(pool)))
    folds = _stratified_folds(rows.keys(), targets_of(rows, run.heads)[0].labels, seen, count)
    config = _judge_config(run, pool)
    progress.note(
        f"The model was trained on {seen.sum():,} of these rows, so they are checked by cross-validation, "
        f"in {progress.counted(count, 'fold')}"
    )
    spare = ~np.isin(keys, rows.keys()[seen]) & (keys % _SPARE_ONE_IN == 0)
    with progress.bar("Folds", "models", count) as bar:
        for fold in range(count):
            held_out = spare | np.isin(keys, rows.keys()[folds == fold])
            with progress.quiet():
                judge = _fitted(run, config, pool.where(~held_out), pool.where(held_out))
            yield judge, folds == fold
            bar.update()


def _own_rows(run: Run) -> Examples | None:
    try:
        return training_rows(run)
    except TextnnError as error:
        progress.warn(f"can't read the run's training rows again, so these rows alone judge each other. {error}")
        return None


def _learnable(rows: Examples, heads: Sequence[Head]) -> Array:
    """The rows that hold no label outside the heads'."""
    columns = zip(heads, targets_of(rows, heads), strict=True)
    return np.all([own.labels.keep(own.labels.ids >= len(head.labels)).lengths == 0 for head, own in columns], axis=0)


def _stratified_folds(keys: Array, labels: Ragged, seen: Array, count: int) -> Array:
    """Each seen row's fold, or -1. Equal texts share one, and each label's texts are spread over all."""
    _, firsts, texts = np.unique(keys[seen], return_index=True, return_inverse=True)
    strata = np.append(labels.ids, -1)[labels.offsets[:-1]][seen][firsts]
    folds = np.full(len(keys), -1)
    folds[seen] = (np.argsort(np.argsort(strata, kind="stable")) % count)[texts]
    return folds


def _judge_config(run: Run, rows: Examples) -> Config:
    """Whatever the run itself is: the default recipe's solved linear part, or where that is too big its bag."""
    kinds = {head.kind for head in run.heads}
    summary = replace(
        measured(rows), labels=logit_count(run.heads), multi_label="multi" in kinds, numbers="number" in kinds
    )
    recipe = classifier_recipe(summary, None).settings
    solved = [{"model": part["model"], "train": {}} for part in recipe["mix"] if part["model"]["type"] == "linear"]
    part = solved[0] if solved else recipe
    device = run.backend.device if isinstance(run.backend, Torch) else "auto"
    data = {"pair": run.columns.text} if run.columns.is_pair else {}
    settings = {"data": data, "model": part["model"], "train": part["train"] | {"device": device}}
    return check(Config, settings, "the recipe")


def _fitted(run: Run, config: Config, train: Examples, valid: Examples) -> Run:
    heads = [head.uncalibrated() for head in run.heads]
    context = featurize(Context(config, run.columns, heads, Splits(train, None, None), train, None))
    return combine_and_evaluate(fit(context), context, stand_ins=valid or None)[0]
