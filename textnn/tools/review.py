"""Which rows deserve a person's time: those whose label is probably wrong, and those most worth labelling."""

import math
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.fingerprints import fingerprints
from textnn.corpus.reading import read_examples, with_label_type_of
from textnn.corpus.seen import may_have_seen, was_labelled
from textnn.corpus.targets import Targets
from textnn.data.reader import Reader, strings
from textnn.data.rows import DoubtfulColumns, NoLabels, Source
from textnn.evaluate.evaluation import logits_on, origins
from textnn.objectives import objective_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number, OneLabel, SeveralLabels, by_head
from textnn.runtime.ragged import Array, Ragged
from textnn.runtime.results import Results
from textnn.runtime.run import Run

_DISPUTED, _UNLABELLED, _CONFIRMED, _USELESS = range(4)
"""The order in which kinds of rows come."""
_REPEAT_COST = 0.3
"""Added to an unlabelled row's log-odds for each row before it that hesitates between the same labels."""
_LEAST_PROBABILITY = 1e-12
_DISPUTED_ERROR = 1.0
"""Of a number, in standard deviations of the training values."""


def read_rows(run: Run, source: Source, config: DataConfig) -> Examples:
    """With their labels, if the source has any."""
    known = [head.labels for head in run.heads]
    try:
        return read_examples([source], with_label_type_of(run, config), "score", run.columns, known=known)[1]
    except DoubtfulColumns:
        raise
    except NoLabels:
        if all(isinstance(head, Number) for head in run.heads):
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


@dataclass(frozen=True)
class _Verdicts:
    """What one head makes of each row."""

    suggested: Array
    probability: Array
    label_probability: Array
    agrees: Array
    certainty: Array
    """Lower is more doubtful: the probability of the row's label, or without one the suggestion's log-odds."""
    dilemma: Array
    """A number for the two labels between which it hesitates, or the one."""


def _judge(head: Head, logits: Array, targets: Targets) -> _Verdicts:
    probabilities, labels, rows = head.probabilities(logits), targets.hard(), np.arange(len(logits))
    if isinstance(head, Number):
        errors, none = np.abs(head.scores(logits) - targets.dense())[:, 0], np.full(len(rows), np.nan)
        return _Verdicts(probabilities[:, 0], none, none, errors < _DISPUTED_ERROR, -errors, np.zeros_like(rows))
    names, truth, chosen = np.array(head.labels, object), targets.truth(), head.chosen(probabilities)
    known = truth.sum(axis=1) == labels.lengths
    if isinstance(head, OneLabel):
        best = head.best(probabilities)
        suggested, probability = names[best], probabilities[rows, best]
        label_probability = (probabilities * truth).max(axis=1)
        second = np.where(chosen, -1, probabilities).argmax(axis=1)
        rival, dilemma = probabilities[rows, second], np.minimum(best, second) * len(names) + np.maximum(best, second)
    else:  # a set of labels is as likely as the least likely of its answers, yes or no
        suggested = np.fromiter((names[mask].tolist() for mask in chosen), object, len(rows))
        probability, label_probability = (np.abs(probabilities - ~mask).min(axis=1) for mask in (chosen, truth))
        rival, dilemma = 1 - probability, np.abs(probabilities - ~chosen).argmin(axis=1)
    margin = np.abs(np.log(probability.clip(min=_LEAST_PROBABILITY) / rival.clip(min=_LEAST_PROBABILITY)))
    certainty = np.where(targets.row_weights > 0, label_probability * known, margin)
    agrees = known & (truth == chosen).all(axis=1)
    return _Verdicts(suggested, probability, label_probability * known, agrees, certainty, dilemma)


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
        self._blocks: list[list[_Verdicts]] = [[] for _ in run.heads]

    def judge(self, run: Run, mask: Array) -> None:
        """Each row is to be judged once."""
        places, start = np.flatnonzero(mask), 0
        self._places.append(places)
        for block in logits_on(run, self._rows.where(mask)) if len(places) else ():
            some, start = places[start : start + len(block)], start + len(block)
            logits = by_head(block, run.heads)
            for blocks, head, scores, column in zip(self._blocks, run.heads, logits, self._targets, strict=True):
                blocks.append(_judge(head, scores, column.take(some)))

    def ranked(self, most: int | None) -> tuple[Results, list[bool]]:
        """The most doubtful rows first, as `review --json` gives them, and whether the model disputes each label."""
        verdicts = self._joined()
        order, heads = self._order(verdicts, most)
        cells, rows = (heads, order), order.tolist()
        labels = {
            head.name: _named(head, column.take(order)) for head, column in zip(self._heads, self._targets, strict=True)
        }
        names = [self._heads[head].name for head in heads]
        sources, numbers = zip(*origins(self._rows, rows), strict=True)
        given: Results = {"row": list(numbers), "text": self._rows.texts_at(rows)}
        judged = {
            "label_probability": _or_none(np.where(self._labelled[cells], verdicts.label_probability[cells], np.nan)),
            "suggested": verdicts.suggested[cells].tolist(),
            "probability": _or_none(verdicts.probability[cells]),
            **({"head": names} if len(labels) > 1 else {}),
            **({"source": list(sources)} if len(self._rows.table["source"].unique()) > 1 else {}),
        }
        label = {"label": [labels[name][place] for place, name in enumerate(names)]}
        return given | label | judged, (self._labelled[cells] & ~verdicts.agrees[cells]).tolist()

    def _order(self, verdicts: _Verdicts, most: int | None) -> tuple[Array, Array]:
        """The rows, and the most doubtful head of each."""
        kinds = np.where(self._labelled, np.where(verdicts.agrees, _CONFIRMED, _DISPUTED), _USELESS)
        if not isinstance(self._heads[0], Number):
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

    def _joined(self) -> _Verdicts:
        """As (heads, rows)."""
        order = np.argsort(np.concatenate(self._places))

        def joined(name: str) -> Array:
            return np.array([np.concatenate([getattr(block, name) for block in head])[order] for head in self._blocks])

        return _Verdicts(*(joined(field.name) for field in fields(_Verdicts)))


def _ranks_within(groups: Array, values: Array) -> Array:
    """How many of each item's group have a lower value."""
    order = np.lexsort([values, groups])
    ranks = np.empty(len(order))
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def _named(head: Head, targets: Targets) -> list[Any]:
    """Each row's label as a file would hold it: a name, a list of names, a number or None."""
    labels = targets.labels if isinstance(head, Number) else targets.hard()
    items = [targets.names[i] for i in labels.ids] if labels.weights is None else labels.weights.tolist()
    lists = [items[start:stop] for start, stop in pairwise(labels.offsets.tolist())]
    return [
        None if not weight else row if isinstance(head, SeveralLabels) or len(row) != 1 else row[0]
        for row, weight in zip(lists, targets.row_weights, strict=True)
    ]


def _or_none(values: Array) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
