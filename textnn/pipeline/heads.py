"""What kind of head each label column gets, and whether the config suits those heads."""

from collections.abc import Sequence

import numpy as np

from textnn.config.conventions import Conventions
from textnn.config.schema import Config, Part
from textnn.corpus.examples import Examples, LabelColumn
from textnn.corpus.splits import Splits
from textnn.corpus.targets import are_measurements, as_number
from textnn.objectives import OBJECTIVES, objective_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head
from textnn.runtime.run import Run

_MOST_SUM = 1.1
"""Of the probabilities of labels that exclude each other, which may have been rounded."""
_LEAST_MEAN_SUM = 0.8
"""Of such probabilities, where rows give all of them and not only the likeliest."""
_FEW_OTHERS, _NEARLY_ALL, _ROWS_FOR_VALUES_TO_RECUR = 0.1, 0.9, 50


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


def heads_for(
    config: Config,
    names: Sequence[str],
    splits: Splits,
    parent: Run | None,
    teacher: Run | None,
    conventions: Conventions,
) -> list[Head]:
    if parent is not None:
        check_pairing("the run of train.init_from", parent.heads, names)
    if not splits.train and (earlier_run := parent or teacher):  # there are only texts, for the teacher to label
        for part in config.parts:
            _check_part(part, earlier_run.heads)
        return [head.uncalibrated() for head in earlier_run.heads]
    heads, weights = [], splits.train.row_weights() if conventions.drops_weightless_rows else None
    for place, (name, column) in enumerate(zip(names, splits.train.labels(), strict=True)):
        kind: str = config.data.label_type
        known = parent.heads[place] if parent else None
        if kind == "auto":
            earlier = {head.kind for run in (parent, teacher) if run for head in run.heads[place : place + 1]}
            sides = [rows for rows in (splits.train, splits.valid) if rows]
            kind = "multi" if "multi" in earlier else label_type(place, sides)
            _warn_if_continuous(name, column)
        heads.append(OBJECTIVES[kind].new_head(name, column, weights, known))
        if known is not None and known.gives_labels != heads[-1].gives_labels:
            raise TextnnError(f"the run of train.init_from has data.label_type={known.kind}. Give this one the same.")
    if config.data.nested is True:
        if len(heads) < 2 or {head.kind for head in heads} != {"single"} or config.predict.tune_thresholds:
            raise TextnnError(
                "data.nested needs several label columns with one label a row, the broadest first, and no tuned "
                "thresholds. Check data.label, or set data.nested=false."
            )
        progress.note(f"The labels are nested, so {progress.listing(names)} are predicted as one path (data.nested)")
    if config.predict.target_precision and not all(head.gives_labels for head in heads):
        raise TextnnError("predict.target_precision has no effect on a number. Remove it.")
    if config.predict.tune_thresholds and not any(objective_of(head).has_thresholds for head in heads):
        raise TextnnError(
            "predict.tune_thresholds has no effect, as there are not two labels, and no row has several. Remove it."
        )
    for part in config.parts:
        _check_part(part, heads)
    return heads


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


def _check_part(part: Part, heads: Sequence[Head]) -> None:
    for objective in {head.kind: objective_of(head) for head in heads}.values():
        if objective.head.kind not in part.model.label_types:
            raise TextnnError(f"{part.prefix}model.type: {part.model.type} can't give {objective.gives}. Use linear.")
        objective.check(part)
    labels, weights = {label for head in heads for label in head.labels}, part.train.class_weights
    if isinstance(weights, dict) and (unknown := weights.keys() - labels):
        raise TextnnError(
            f"{part.prefix}train.class_weights names {progress.listing(sorted(unknown))}, which no training "
            f"row has. The labels are {progress.listing(sorted(labels))}."
        )
