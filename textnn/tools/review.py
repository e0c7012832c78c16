"""Which rows deserve a person's time: those whose label is probably wrong, and those most worth labelling."""

import math
from dataclasses import fields

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.fingerprints import fingerprints
from textnn.corpus.reading import read_examples, with_label_type_of
from textnn.corpus.seen import may_have_seen, was_labelled
from textnn.corpus.targets import Targets
from textnn.data.arrays import strings
from textnn.data.reader import Reader
from textnn.data.rows import DoubtfulColumns, NoLabels, Source
from textnn.evaluate.evaluation import logits_on, origins
from textnn.objectives import objective_of
from textnn.objectives.objective import Verdicts
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import by_head
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.results import Results
from textnn.runtime.run import Run

_DISPUTED, _UNLABELLED, _CONFIRMED, _USELESS = range(4)
"""The order in which kinds of rows come."""
_REPEAT_COST = 0.3
"""Added to an unlabelled row's log-odds for each row before it that hesitates between the same labels."""


def read_rows(run: Run, source: Source, config: DataConfig) -> Examples:
    """With their labels, if the source has any."""
    known = [head.labels for head in run.heads]
    try:
        return read_examples([source], with_label_type_of(run, config), "score", run.columns, known=known)[1]
    except DoubtfulColumns:
        raise
    except NoLabels:
        if not any(head.gives_labels for head in run.heads):
            problem = "these rows have no labels, and a model of numbers has no doubt to rank by"
            raise TextnnError(f"{problem}. Set data.label.") from None
    rows = read_examples([source], config, "predict", run.columns)[1]
    progress.note(
        "No column holds the model's labels, so these are the rows most worth labelling (data.label names one)"
    )
    return rows


def reader_of(run: Run, source: Source, config: DataConfig, labelled: bool) -> Reader:
    """The rows of `read_rows` again, with all their columns."""
    if not labelled:
        return Reader([source], config, "predict", run.columns, keep="all")
    known = [head.labels for head in run.heads]
    return Reader([source], with_label_type_of(run, config), "score", run.columns, keep="all", known=known)


def reviewed(run: Run, rows: Examples) -> "Review":
    """The run judges the rows that are new to it, and cross-validation the others."""
    found = Review(run, rows)
    found.judge(run, ~found.remembered)
    if found.remembered.any():
        from textnn.pipeline.folds import judges

        for judge, fold in judges(run, rows, found.remembered):
            found.judge(judge, fold)
    return found


class Review:
    """Gathers verdicts on the rows, from whichever run may judge each, and ranks them."""

    def __init__(self, run: Run, rows: Examples) -> None:
        self._run, self._heads, self._rows = run, run.heads, rows
        if masks := rows.is_labelled():
            columns = zip(run.heads, rows.labels(), masks, strict=True)
            self._targets = [objective_of(head).targets(column, mask) for head, column, mask in columns]
        else:
            none = Ragged.empty(len(rows))
            self._targets = [
                Targets(list(head.labels), none, np.zeros(len(rows)), len(head.labels)) for head in run.heads
            ]
        for head, column in zip(run.heads, self._targets, strict=True):
            if unseen := column.names[len(head.labels) :]:
                progress.warn(f"rows with a label that training never saw come first: {progress.listing(unseen)}")
        self._labelled = np.array([column.row_weights > 0 for column in self._targets])  # (heads, rows)
        self.remembered = self._labelled.any(axis=0) & may_have_seen(run, rows, with_label=True)
        """The rows that the run can't judge, as it may know their labels by heart."""
        self._places: list[Array] = []
        self._blocks: list[list[Verdicts]] = [[] for _ in run.heads]

    def judge(self, run: Run, mask: Array) -> None:
        """Each row is to be judged once."""
        places, start = np.flatnonzero(mask), 0
        self._places.append(places)
        if not len(places):
            return
        for block in logits_on(run, self._rows.where(mask)):
            some, start = places[start : start + len(block)], start + len(block)
            logits = by_head(block, run.heads)
            for blocks, head, scores, column in zip(self._blocks, run.heads, logits, self._targets, strict=True):
                blocks.append(objective_of(head).verdicts(scores, column.take(some)))

    @property
    def disputed(self) -> int:
        """How many rows have a label that the model would not give."""
        return int((self._labelled & ~self._joined().agrees).any(axis=0).sum())

    def ranked(self, most: int | None) -> tuple[Results, list[bool]]:
        """The most doubtful rows first, as `review --json` gives them, and whether the model disputes each label."""
        verdicts = self._joined()
        order, heads = self._order(verdicts, most)
        cells, rows = (heads, order), order.tolist()
        labels = {
            head.name: objective_of(head).as_written(column.take(order))
            for head, column in zip(self._heads, self._targets, strict=True)
        }
        names = [self._heads[head].name for head in heads]
        sources, numbers = zip(*origins(self._rows, rows), strict=True)
        given: Results = {"row": list(numbers), "text": self._rows.texts_at(rows)}
        if (columns := self._run.columns).needs_records:
            inputs = self._rows.inputs_at(rows)  # of joined texts, it has only the whole
            given["record"] = {name: inputs[role] for role, name in columns.by_role.items() if role in inputs}
        judged = {
            "label_probability": _or_none(np.where(self._labelled[cells], verdicts.label_probability[cells], np.nan)),
            "suggested": verdicts.suggested[cells].tolist(),
            "probability": _or_none(verdicts.probability[cells]),
            **({"head": names} if len(labels) > 1 else {}),
            **({"source": list(sources)} if len(self._rows.table["source"].unique()) > 1 else {}),
        }
        label = {"label": [labels[name][place] for place, name in enumerate(names)]}
        return given | label | judged, (self._labelled[cells] & ~verdicts.agrees[cells]).tolist()

    def _order(self, verdicts: Verdicts, most: int | None) -> tuple[Array, Array]:
        """The rows, and the most doubtful head of each."""
        kinds = np.where(self._labelled, np.where(verdicts.agrees, _CONFIRMED, _DISPUTED), _USELESS)
        if self._heads[0].gives_labels:
            kinds[:, self._is_new()] = _UNLABELLED
        heads = np.lexsort([verdicts.certainty, kinds], axis=0)[0]
        cells = heads, np.arange(len(heads))
        certainty, new = verdicts.certainty[cells], kinds[cells] == _UNLABELLED
        certainty[new] += _REPEAT_COST * _ranks_within(verdicts.dilemma[cells][new], certainty[new])
        order = np.lexsort([certainty, kinds[cells]])[:most]
        return order, heads[order]

    def _is_new(self) -> Array:
        """Unlabelled rows whose text is not empty, not labelled elsewhere, and not in an earlier row."""
        keys = self._rows.keys()
        first = np.zeros(len(keys), bool)
        first[np.unique(keys, return_index=True)[1]] = True
        settled = [keys[self._labelled.any(axis=0)], fingerprints(strings([""]))]
        return first & ~np.isin(keys, np.concatenate(settled)) & ~was_labelled(self._run, self._rows)

    def _joined(self) -> Verdicts:
        """As (heads, rows)."""
        order = np.argsort(np.concatenate(self._places))

        def joined(name: str) -> Array:
            return np.array([np.concatenate([getattr(block, name) for block in head])[order] for head in self._blocks])

        return Verdicts(*(joined(field.name) for field in fields(Verdicts)))


def _ranks_within(groups: Array, values: Array) -> Array:
    """How many of each item's group have a lower value."""
    order = np.lexsort([values, groups])
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def _or_none(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
