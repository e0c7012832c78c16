"""How well a classifier did, tallied a block of rows at a time. Every mean and share follows the rows' weights."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textnn.corpus.ranking import Curve, Ranking, unreached
from textnn.corpus.targets import Targets
from textnn.runtime.heads import Head, Number, OneLabel, SeveralLabels, by_head
from textnn.runtime.ragged import Array, Ragged

RANKING_METRICS = ("roc_auc", "average_precision")
_BINS = 15
_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25)
_DRAWN_CURVES = 5
_Z = 1.959964

Figures = dict[str, Any]


def losses_of(head: Head, logits: Array, targets: Targets) -> Array:
    """Each row's cross-entropy, or half its squared error in deviations. NaN where the head can't give its label."""
    if isinstance(head, Number):
        return (head.scores(logits) - targets.dense(head))[:, 0] ** 2 / 2
    known = targets.labels.keep(targets.labels.ids < len(head.labels))
    shares = np.ones(len(known.ids)) if known.weights is None else known.weights
    if isinstance(head, OneLabel):
        losses = -known.sums(shares * head.log_probabilities(logits)[known.owners, known.ids])
        return np.where(np.isclose(known.sums(shares), 1, atol=1e-3), losses, np.nan)
    scores = head.scores(logits)
    return np.logaddexp(0, scores).sum(axis=1) - known.sums(shares * scores[known.owners, known.ids])


def mean_loss(losses: Array, weights: Array) -> float:
    known = ~np.isnan(losses)
    return float(losses[known] @ weights[known] / (weights[known].sum(dtype=np.float64) or 1))


@dataclass(frozen=True)
class _Outcomes:
    """One head's results on the rows that have a label in its column."""

    head: Head
    rows: Array
    weights: Array
    losses: Array

    def mean(self, values: Array, among: Array | slice = slice(None)) -> float:
        return float(np.average(values[among], weights=self.weights[among]))


@dataclass(frozen=True)
class NumberOutcomes(_Outcomes):
    truth: Array
    given: Array

    def metrics(self) -> dict[str, float]:
        errors = self.given - self.truth
        return {
            "rmse": math.sqrt(self.mean(errors**2)),
            "mae": self.mean(np.abs(errors)),
            "pearson": self._correlation(self.truth, self.given),
            "spearman": self._correlation(self._ranks(self.truth), self._ranks(self.given)),
            "loss": self.mean(self.losses),
        }

    def figures(self, precision: float | None = None) -> Figures:
        baseline = math.sqrt(self.mean((self.truth - self.mean(self.truth)) ** 2))
        return {"rows": len(self.rows), **self.metrics(), "baseline_rmse": baseline}

    def details(self) -> Figures:
        """The mean value beside the mean prediction, in bins that hold equally many predictions."""
        bins = filter(len, np.array_split(np.argsort(self.given, kind="stable"), _BINS))
        return {"fit": [(self.mean(self.given, some), self.mean(self.truth, some)) for some in bins]}

    def mistakes(self, most: int) -> dict[int, Figures]:
        """The greatest, by their rows."""
        worst = np.argsort(-np.abs(self.given - self.truth), kind="stable")[:most]
        return {int(self.rows[i]): {"label": float(self.truth[i]), "value": float(self.given[i])} for i in worst}

    def _ranks(self, values: Array) -> Array:
        places = np.unique(values, return_inverse=True)[1]
        tied = np.bincount(places, self.weights)
        return (tied.cumsum() - tied / 2)[places]

    def _correlation(self, first: Array, second: Array) -> float:
        """0 where either never varies."""
        if not (np.ptp(first) and np.ptp(second)):
            return 0.0
        first, second = first - self.mean(first), second - self.mean(second)
        return self.mean(first * second) / math.sqrt(self.mean(first**2) * self.mean(second**2))


@dataclass(frozen=True)
class LabelOutcomes(_Outcomes):
    names: list[str]
    """The head's labels, then any others that the rows hold."""
    truth: Ragged
    given: Ragged
    confidence: Array
    """The probability of each row's first label."""
    ranking: Ranking | None

    @cached_property
    def hits(self) -> Array:
        """Whether each given label is a true one."""
        size = len(self.names)
        return np.isin(self.given.owners * size + self.given.ids, self.truth.owners * size + self.truth.ids)

    @cached_property
    def correct(self) -> Array:
        """Whether each row was given all its labels and no others."""
        right = self.given.sums(self.hits.astype(np.int64))
        return (right == self.given.lengths) & (right == self.truth.lengths)

    @cached_property
    def label_counts(self) -> list[Array]:
        """For each label: how often it was rightly given, how often given, and how often true."""
        sides = self.given.keep(self.hits), self.given, self.truth
        return [np.bincount(some.ids, self.weights[some.owners], len(self.names)) for some in sides]

    def metrics(self) -> dict[str, float]:
        right, given, true = self.label_counts
        met = given + true > 0
        metrics = {
            "accuracy": self.mean(self.correct),
            "macro_f1": float((2 * right[met] / (given + true)[met]).sum() / max(1, met.sum())),
            "loss": mean_loss(self.losses, self.weights),
        }
        for name in RANKING_METRICS if self.ranking else ():
            values = [value for label in self._sought if (value := self._rankings[label][name]) is not None]
            metrics |= {name: sum(values) / len(values)} if values else {}
        return metrics

    def figures(self, precision: float | None = None) -> Figures:
        """What `eval` prints. `precision` is that of `--target-precision`."""
        metrics = self.metrics()
        effective_rows = self.weights.sum() ** 2 / (self.weights @ self.weights)  # Kish's
        figures = {
            "rows": len(self.rows),
            **metrics,
            **{name: metrics.get(name) for name in RANKING_METRICS},
            "accuracy_interval": wilson_interval(metrics["accuracy"], effective_rows),
            "baseline_accuracy": self._baseline(),
            **({} if precision is None else {"at_precision": self._at_precision(precision)}),
            "per_label": self._per_label(precision),
        }
        if isinstance(self.head, SeveralLabels):
            right, given, true = (float(counts.sum()) for counts in self.label_counts)
            return {**figures, "micro_f1": 2 * right / (given + true or 1)}
        error = sum(b["share"] * abs(b["accuracy"] - b["confidence"]) for b in self._reliability())
        most_confused = self._confusions()[:10]
        return {**figures, "calibration_error": error, "most_confused": most_confused, "coverage": self._coverage()}

    def details(self) -> Figures:
        single = isinstance(self.head, OneLabel)
        return {
            "confusions": self._confusions() if single else [],
            "reliability": self._reliability() if single else [],
            "curves": {self.names[label]: self._curve(label).points() for label in self._sought[:_DRAWN_CURVES]},
        }

    def mistakes(self, most: int) -> dict[int, Figures]:
        """Those of which the model was surest, by their rows."""

        def described(row: int) -> Figures:
            label, predicted = (
                ", ".join(self.names[label] for label in labels.take(slice(row, row + 1)).ids)
                for labels in (self.truth, self.given)
            )
            return {"label": label, "predicted": predicted, "probability": float(self.confidence[row])}

        wrong = np.flatnonzero(~self.correct)
        surest = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:most]]
        return {int(self.rows[row]): described(row) for row in surest}

    @cached_property
    def _sought(self) -> list[int]:
        """The labels that these rows have, the rarest first. Of an exclusive pair, the rarer stands for both."""
        true = self.label_counts[2][: len(self.head.labels)]
        labels: list[int] = sorted(np.flatnonzero(true)[::-1].tolist(), key=true.item)  # "yes" before "no" in a tie
        return labels[:1] if isinstance(self.head, OneLabel) and len(true) == 2 else labels

    @cached_property
    def _rankings(self) -> dict[int, dict[str, float | None]]:
        true = self.label_counts[2][: len(self.head.labels)]
        return {label: self._curve(label).metrics() for label in np.flatnonzero(true).tolist()}

    def _curve(self, label: int) -> Curve:
        assert self.ranking is not None
        return self.ranking.curve(slice(label, label + 1))

    def _per_label(self, precision: float | None) -> dict[str, Figures]:
        per_label = {}
        supports = self.truth.counts(len(self.names)).tolist()
        for label, (right, given, true) in enumerate(np.transpose(self.label_counts).tolist()):
            if given + true:
                per_label[self.names[label]] = figures = {
                    "precision": right / (given or 1),
                    "recall": right / (true or 1),
                    "f1": 2 * right / (given + true),
                    "support": supports[label],
                    **self._rankings.get(label, dict.fromkeys(RANKING_METRICS)),
                }
                if precision is not None:
                    known = label < len(self.head.labels)
                    figures["at_precision"] = self._curve(label).at_precision(precision) if known else unreached()
        return per_label

    def _baseline(self) -> float:
        """The accuracy of always giving the commonest answer. A set of labels is known by a sum of random codes."""
        codes = np.random.default_rng(0).integers(2**63, size=len(self.names), dtype=np.uint64)
        answers = np.unique(self.truth.sums(codes[self.truth.ids]), return_inverse=True)[1]
        return float(np.bincount(answers, self.weights).max() / self.weights.sum())

    def _at_precision(self, target: float) -> Figures:
        """The `predict --threshold` at which this share of the labels that are given is right."""
        if isinstance(self.head, OneLabel):
            point = Curve.of(self.confidence, self.correct, self.weights).at_precision(target)
        else:
            assert self.ranking is not None
            point = self.ranking.curve(slice(None)).at_precision(target)
        share = 0.0 if point["threshold"] is None else self.mean(self.confidence >= point["threshold"])
        return {"target": target, "threshold": point["threshold"], "share": share, "precision": point["precision"]}

    def _confusions(self) -> list[Figures]:
        """Every pair of a true label and a wrong prediction, the commonest first."""
        wrong, names = ~self.hits & (self.truth.lengths > 0), self.names
        truth = self.truth.ids[self.truth.offsets[:-1][wrong]].astype(np.int64)
        pairs, counts = np.unique(truth * len(names) + self.given.ids[wrong], return_counts=True)
        return [
            {"label": names[pairs[i] // len(names)], "predicted": names[pairs[i] % len(names)], "rows": int(counts[i])}
            for i in np.argsort(-counts, kind="stable")
        ]

    def _reliability(self) -> list[Figures]:
        """Mean confidence beside accuracy, in equal bins of confidence."""
        bins = np.minimum((self.confidence * _BINS).astype(int), _BINS - 1)
        return [
            {
                "confidence": self.mean(self.confidence, among),
                "accuracy": self.mean(self.correct, among),
                "rows": int(among.sum()),
                "share": self.mean(among),
            }
            for among in (bins == number for number in np.unique(bins))
        ]

    def _coverage(self) -> list[Figures]:
        """For a few thresholds: the share of rows that reach it, and the accuracy on those."""
        ranked = np.sort(self.confidence)[::-1]
        # Rounded down, so that the threshold as printed gives the figures beside it.
        thresholds = {math.floor(ranked[math.ceil(share * len(ranked)) - 1] * 1e4) / 1e4 for share in _COVERAGES}
        return [
            {"threshold": threshold, "coverage": self.mean(kept), "accuracy": self.mean(self.correct, kept)}
            for threshold in sorted(thresholds)
            if (kept := self.confidence >= threshold).any()
        ]


Outcomes = LabelOutcomes | NumberOutcomes


def tally(
    logits: Iterable[Array], targets: Sequence[Targets], heads: Sequence[Head], ranked: bool = False
) -> list[Outcomes]:
    """`logits` come in blocks of consecutive rows. A head with no labelled row is left out.

    `ranked` adds what depends on the order of the probabilities, which `figures` and `details` need.
    """
    tallies = [_Tally(head, column, ranked) for head, column in zip(heads, targets, strict=True)]
    start = 0
    for block in logits:
        for counter, scores in zip(tallies, by_head(block, heads), strict=True):
            counter.add(scores, slice(start, start + len(block)))
        start += len(block)
    return [counter.outcomes() for counter in tallies if len(counter.rows)]


class _Tally:
    def __init__(self, head: Head, targets: Targets, ranked: bool) -> None:
        self.head, self.targets = head, targets
        self.rows = np.flatnonzero(targets.row_weights)
        self.ranking = Ranking(len(self.rows), len(head.labels)) if ranked and not isinstance(head, Number) else None
        self.blocks: list[tuple[Array, Array, Ragged]] = []

    def add(self, logits: Array, rows: slice) -> None:
        head, counted = self.head, np.flatnonzero(self.targets.row_weights[rows])
        logits, targets = logits[counted], self.targets.take(rows.start + counted)
        probabilities = head.probabilities(logits)
        first = probabilities[np.arange(len(logits)), head.best(probabilities)]
        owners, ids = np.nonzero(head.chosen(probabilities))
        given = Ragged(ids, np.searchsorted(owners, np.arange(len(logits) + 1)))
        self.blocks.append((losses_of(head, logits, targets), first, given))
        if self.ranking is not None:
            self.ranking.add(probabilities, targets.truth(head), targets.row_weights)

    def outcomes(self) -> Outcomes:
        losses, first, given = zip(*self.blocks, strict=True)
        targets = self.targets.take(self.rows)
        common = self.head, self.rows, targets.row_weights.astype(np.float64), np.concatenate(losses)
        if isinstance(self.head, Number):
            return NumberOutcomes(*common, np.asarray(targets.labels.weights), np.concatenate(first))
        answers = targets.hard(self.head), Ragged.join(given), np.concatenate(first)
        return LabelOutcomes(*common, targets.names, *answers, self.ranking)


def mean_metrics(outcomes: Sequence[Outcomes]) -> dict[str, float]:
    """Of those that every head has."""
    each = [outcome.metrics() for outcome in outcomes]
    shared = [name for name in each[0] if all(name in metrics for metrics in each)]
    return {name: sum(metrics[name] for metrics in each) / len(each) for name in shared}


def wilson_interval(share: float, rows: float) -> list[float]:
    """The 95% interval of a share."""
    spread = _Z**2 / float(rows)
    middle = share + spread / 2
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return [max(0.0, (middle - half) / (1 + spread)), min(1.0, (middle + half) / (1 + spread))]
