"""`eval --by` and `eval --against`: one run on several groups of rows, and two runs on the same rows."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol, Self

import numpy as np

from textnn.corpus.examples import Examples
from textnn.corpus.seen import may_have_seen
from textnn.data.dates import are_dates, moments
from textnn.evaluate.evaluation import logits_on, path_estimate, path_figures
from textnn.metrics.estimates import Estimate, paired_difference
from textnn.metrics.language import LineOutcomes, line_counts
from textnn.metrics.outcomes import Figures
from textnn.objectives import targets_of
from textnn.objectives.tallies import tally
from textnn.runtime.errors import TextnnError
from textnn.runtime.inputs import BadInput
from textnn.runtime.mixture import Mixture
from textnn.runtime.nested import PATHS
from textnn.runtime.progress import listing
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

MOST_GROUPS = 1000
_LISTED_LABELS = 5


class Scored(Protocol):
    """The results of one head, or of a language model, row by row."""

    @property
    def rows(self) -> Array: ...

    def take(self, places: Array) -> Self: ...

    def headline(self) -> Figures: ...

    def estimate(self) -> Estimate: ...

    def label_scores(self) -> dict[str, tuple[float, int]]: ...


def scored(run: Run, rows: Examples, logits: Sequence[Array] | None = None) -> Mapping[str, Scored]:
    """By head. `logits` are a classifier's for these rows, if the caller has them already."""
    if run.heads:
        outcomes = tally(logits or logits_on(run, rows), targets_of(rows, run.heads), run.heads, ranked=False)
        return {own.head.name: own for own in outcomes}
    model = Mixture(run)
    counts = np.hstack([line_counts(model, piece.table["text"].to_pylist()) for piece in rows.pieces("Scoring")])
    return {"": LineOutcomes(len(model.vocabulary), np.arange(len(rows)), counts)}


def groups_of(rows: Examples, column: str) -> tuple[list[str], Array]:
    """The values of the column `by` or their months, in order, and each row's place among them."""
    cells, places = rows.distinct_cells("by")
    if are_dates(filled := list(filter(None, cells))):
        try:
            seconds = moments(filled, column, as_written=True).tolist()
        except BadInput as error:
            raise TextnnError(error.problem) from None
        months = dict(zip(filled, (f"{datetime.fromtimestamp(own, UTC):%Y-%m}" for own in seconds), strict=True))
        cells = [months.get(cell, "") for cell in cells]
    names = sorted(set(cells), key=lambda name: (not name.isdecimal(), len(name) * name.isdecimal(), name))
    if len(names) > MOST_GROUPS:
        raise TextnnError(f"{column} has {len(names):,} values, and --by takes up to {MOST_GROUPS:,}. Choose another.")
    numbers = {name: number for number, name in enumerate(names)}
    return names, np.array([numbers[cell] for cell in cells])[places]


def by_group(run: Run, results: Mapping[str, Scored], names: list[str], groups: Array) -> dict[str, Figures]:
    """A row of the group -1 is left out."""
    found = {}
    for number, name in enumerate(names):
        if heads := _among(results, groups == number):
            each = {head: own.headline() for head, own in heads.items()}
            first, *others = each.values()
            shared = [key for key in first if all(isinstance(own.get(key), float) for own in each.values())]
            means = {key: sum(own[key] for own in each.values()) / len(each) for key in shared}
            found[name] = (
                {"rows": max(own["rows"] for own in each.values()), **means, "heads": each} if others else first
            )
            if PATHS in run.arrays:
                found[name] |= path_figures(list(heads.values()))  # type: ignore[arg-type]
    return found


def against(run: Run, rows: Examples, other: Run, its_rows: Examples) -> Figures:
    """On the rows that neither was trained on. Each run has read them in its own way."""
    _check_alike(run, other)
    numbers, its_numbers = rows.numbers("row"), its_rows.numbers("row")
    rows, its_rows = rows.where(np.isin(numbers, its_numbers)), its_rows.where(np.isin(its_numbers, numbers))
    unseen = ~may_have_seen(run, rows) & ~may_have_seen(other, its_rows) if rows else np.zeros(0, bool)
    ours, theirs = (_among(scored(*own), unseen) if unseen.any() else {} for own in ((run, rows), (other, its_rows)))
    if not ours or not theirs:
        raise TextnnError("one of the two runs was trained on each of these rows. Give rows that neither has seen.")
    by_path = PATHS in run.arrays or PATHS in other.arrays
    estimates = [
        path_estimate(list(own.values())) if by_path else Estimate.mean_of([head.estimate() for head in own.values()])  # type: ignore[arg-type]
        for own in (ours, theirs)
    ]
    figures = paired_difference(estimates[0], estimates[1], np.unique(rows.keys(), return_inverse=True)[1])
    counts = {"rows": int(unseen.sum()), "left_out": int((~unseen).sum())}
    return figures | counts | _changed_labels(ours, theirs)


def _check_alike(run: Run, other: Run) -> None:
    if [head.kind for head in run.heads] != [head.kind for head in other.heads]:
        raise TextnnError(
            f"{other.folder} gives another kind of answer, so the two can't be compared. Check --against."
        )
    if run.columns.label_map != other.columns.label_map:
        raise TextnnError(
            f"{other.folder} has another data.label_map, so the two would be scored on different labels. "
            "Train both with the same map."
        )
    for ours, theirs in zip(run.heads, other.heads, strict=True):
        if ours.gives_labels and set(ours.labels).isdisjoint(theirs.labels):
            raise TextnnError(f"{other.folder} has other labels: {listing(theirs.labels)}. Check --against.")


def _among(results: Mapping[str, Scored], mask: Array) -> dict[str, Scored]:
    places = {head: np.flatnonzero(mask[own.rows]) for head, own in results.items()}
    return {head: own.take(places[head]) for head, own in results.items() if len(places[head])}


def _changed_labels(ours: Mapping[str, Scored], theirs: Mapping[str, Scored]) -> Figures:
    """Those whose F1 differs most, weighed by their rows so that a label of one row does not lead."""
    changes: list[dict[str, Any]] = []
    for (head, own), other in zip(ours.items(), theirs.values(), strict=False):
        before = other.label_scores()
        for label, (f1, rows) in own.label_scores().items():
            other_f1 = before.get(label, (0.0, 0))[0]
            name = f"{head}={label}" if len(ours) > 1 else label
            changes.append({"label": name, "difference": f1 - other_f1, "f1": f1, "other_f1": other_f1, "rows": rows})
    changes.sort(key=lambda change: change["difference"] * change["rows"] ** 0.5)
    return {
        "gained": [change for change in changes[::-1] if change["difference"] > 0][:_LISTED_LABELS],
        "lost": [change for change in changes if change["difference"] < 0][:_LISTED_LABELS],
    }
