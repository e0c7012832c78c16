"""What kind of head each label column gets, and whether the config suits those heads."""

import re
from collections.abc import Sequence

import numpy as np

from textnn.config.loading import Settings
from textnn.config.schema import Config, Part
from textnn.config.training import LABEL_METRICS, NUMBER_METRICS
from textnn.corpus.examples import Examples, LabelColumn
from textnn.corpus.splits import Splits
from textnn.corpus.targets import are_measurements, as_number, is_continuous, numbers_in
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number, OneLabel, SeveralLabels
from textnn.runtime.run import Run

_MOST_SUM = 1.1
"""Of the probabilities of labels that exclude each other, which may have been rounded."""
_LEAST_MEAN_SUM = 0.8
"""Of such probabilities, where rows give all of them and not only the likeliest."""
_FEW_OTHERS, _NEARLY_ALL, _ROWS_FOR_VALUES_TO_RECUR = 0.1, 0.9, 50
_FOR_CLASSES = re.compile(r"data\.label_type|train\.(loss|label_smoothing|class_weights)|predict\.tune_thresholds")


def with_label_type(overrides: Settings, names: Sequence[str], rows: Examples) -> Settings:
    """For a recipe: plainly continuous labels are numbers, unless the user's keys ask for classes."""
    asked = [key for key, value in overrides.items() if _FOR_CLASSES.match(key) and value != "auto"]
    asked += [key for key, value in overrides.items() if value in ("naive_bayes", *LABEL_METRICS)]
    if asked or not names or not all(map(is_continuous, rows.labels())):
        return overrides
    progress.note(
        f"The values of {progress.listing(map(repr, names))} are continuous, so the model will predict a number "
        "(data.label_type=single takes them for classes)"
    )
    return {**overrides, "data.label_type": "number"}


def label_type(column: int, rows: Sequence[Examples]) -> str:
    """`single` or `multi`, as the rows of these splits show it."""
    for side in rows:
        found, labelled = side.labels()[column], side.is_labelled()[column]
        labels = found.labels
        totals = labels.lengths if labels.weights is None else labels.sums(labels.weights)
        if totals.max() > _MOST_SUM or (labelled & (labels.lengths == 0)).any():
            return "multi"
        if labels.lengths.max() == len(found.names) and totals[labelled].mean() < _LEAST_MEAN_SUM:
            return "multi"
    return "single"


def check_pairing(owner: str, heads: Sequence[Head], columns: Sequence[str]) -> None:
    """Another run's heads are paired with the label columns in order, whatever their names."""
    if len(heads) != len(columns):
        raise TextnnError(
            f"{owner} has {progress.counted(len(heads), 'head')}, and the data "
            f"{progress.counted(len(columns), 'label column')}. Name as many with data.label."
        )
    names = [head.name for head in heads]
    if any(column != name and column in names for column, name in zip(columns, names, strict=True)):
        raise TextnnError(f"{owner} has the heads {progress.listing(names)}. Give data.label in that order.")


def heads_for(config: Config, names: Sequence[str], splits: Splits, earlier: Run | None) -> list[Head]:
    if earlier is not None:
        check_pairing("the run of train.init_from", earlier.heads, names)
    asked, heads = config.data.label_type, list[Head]()
    for column, name in enumerate(names):
        known = earlier.heads[column] if earlier else None
        if known is not None and isinstance(known, Number) != (asked == "number"):
            raise TextnnError(f"the run of train.init_from has data.label_type={known.kind}. Give this one the same.")
        head = _number_head(name, column, splits, known) if asked == "number" else None
        heads.append(head or _label_head(name, column, splits, known, asked))
    _check_heads(config, heads)
    return heads


def _number_head(name: str, column: int, splits: Splits, known: Head | None) -> Number:
    sides = filter(None, (splits.train, splits.valid, splits.test))  # a bad cell should not wait for the evaluation
    values, *_ = [numbers_in(name, rows.labels()[column]) for rows in sides]
    if isinstance(known, Number):  # its weights speak in its own units
        return Number(name, [name], mean=known.mean, deviation=known.deviation)
    if len(np.unique(values)) < 2:
        raise TextnnError(f"the training rows hold fewer than two values of {name!r}. Check data.label and data.split.")
    return Number(name, [name], mean=float(values.mean()), deviation=float(values.std()))


def _label_head(name: str, column: int, splits: Splits, known: Head | None, asked: str) -> Head:
    found = splits.train.labels()[column]
    kind = asked
    if asked == "auto":
        sides = [rows for rows in (splits.train, splits.valid) if rows]
        kind = "multi" if isinstance(known, SeveralLabels) else label_type(column, sides)
        _warn_if_continuous(name, found)
    labels = list(dict.fromkeys([*(known.labels if known else ()), *sorted(found.names)]))
    if len(labels) < (1 if kind == "multi" else 2):
        raise TextnnError(f"the training rows hold fewer than two labels of {name!r}. Check data.split.")
    return (SeveralLabels if kind == "multi" else OneLabel)(name, labels)


def _warn_if_continuous(name: str, column: LabelColumn) -> None:
    """Also where a few cells such as "n/a" keep the column from being numbers."""
    names, rows = column.names, len(column.labels.ids)
    others = [label for label in names if np.isnan(as_number(label))]
    if len(others) > _FEW_OTHERS * len(names) or not are_measurements(set(names) - set(others), rows):
        return
    finding = f"the values of {name!r} look continuous, and make {len(names):,} classes"
    advice = f"empty the cells that hold {progress.listing(others)}, and " if others else ""
    advice = f"To predict a number, {advice}set data.label_type=number"
    if len(names) > _NEARLY_ALL * rows and rows >= _ROWS_FOR_VALUES_TO_RECUR:
        raise TextnnError(f"{finding} of {rows:,} rows. {advice}.")
    progress.warn(f"{finding}. {advice}")


def has_thresholds(head: Head) -> bool:
    return isinstance(head, SeveralLabels) or (isinstance(head, OneLabel) and len(head.labels) == 2)


def _check_heads(config: Config, heads: Sequence[Head]) -> None:
    if config.predict.tune_thresholds and not any(map(has_thresholds, heads)):
        raise TextnnError(
            "predict.tune_thresholds has no effect, as there are not two labels, and no row has several. Remove it."
        )
    for part in config.parts if heads else ():
        (_check_for_numbers if isinstance(heads[0], Number) else _check_for_labels)(part, heads)


def _check_for_numbers(part: Part, heads: Sequence[Head]) -> None:
    if part.model.type == "naive_bayes":
        raise TextnnError(f"{part.prefix}model.type: naive_bayes can't give a number. Use linear.")
    if part.train.metric in LABEL_METRICS:
        raise TextnnError(f"{part.prefix}train.metric: a number has no {part.train.metric}. Use rmse or spearman.")
    for key, unused in (("loss", "cross_entropy"), ("class_weights", None)):
        if getattr(part.train, key) != unused:
            raise TextnnError(f"{part.prefix}train.{key} has no effect on a number's squared error. Remove it.")
    if part.train.label_smoothing:  # most configs have it
        progress.warn(f"{part.prefix}train.label_smoothing has no effect on a number")


def _check_for_labels(part: Part, heads: Sequence[Head]) -> None:
    if part.model.type == "naive_bayes" and any(isinstance(head, SeveralLabels) for head in heads):
        raise TextnnError(f"{part.prefix}model.type: naive_bayes can't give a row several labels. Use linear.")
    if part.train.metric in NUMBER_METRICS:
        raise TextnnError(f"{part.prefix}train.metric: labels have no {part.train.metric}. Set data.label_type=number.")
    labels, weights = {label for head in heads for label in head.labels}, part.train.class_weights
    if isinstance(weights, dict) and (unknown := weights.keys() - labels):
        raise TextnnError(
            f"{part.prefix}train.class_weights names {progress.listing(sorted(unknown))}, which no training "
            f"row has. The labels are {progress.listing(sorted(labels))}."
        )
