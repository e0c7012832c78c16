"""The figures of heads that give labels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from textnn.corpus.targets import Targets
from textnn.metrics.estimates import Estimate
from textnn.metrics.outcomes import BINS, Figures, Outcomes, effective_rows, mean_loss, wilson_interval
from textnn.metrics.ranking import RANKING_METRICS, Curve, Ranking
from textnn.metrics.thresholds import Answers, likeliest
from textnn.runtime import progress
from textnn.runtime.heads import Head
from textnn.runtime.ragged import Array, Ragged

_COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5, 0.25)
_DRAWN_CURVES = 5


@dataclass(frozen=True)
class LabelOutcomes(Outcomes):
    names: list[str]
    """The head's labels, then any others that the rows hold."""
    truth: Ragged
    given: Ragged
    confidence: Array
    """The probability of each row's first label."""
    ranking: Ranking | None
    likeliest: Ragged | None

    gives_one: ClassVar[bool]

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
        if self.ranking:
            for name in RANKING_METRICS:
                values = [value for label in self._sought if (value := self._rankings[label][name]) is not None]
                metrics |= {name: sum(values) / len(values)} if values else {}
        return metrics

    def figures(self) -> Figures:
        metrics = self.metrics()
        return {
            "rows": len(self.rows),
            **metrics,
            **{name: metrics.get(name) for name in RANKING_METRICS},
            "accuracy_interval": wilson_interval(metrics["accuracy"], effective_rows(self.weights)),
            "baseline_accuracy": self.baseline,
            "per_label": self._per_label(),
        }

    def headline(self) -> Figures:
        metrics = self.metrics()
        interval = wilson_interval(metrics["accuracy"], effective_rows(self.weights))
        return {"rows": len(self.rows), **metrics, "accuracy_interval": interval}

    def estimate(self) -> Estimate:
        return Estimate.of_share("accuracy", self.rows, self.correct, self.weights)

    def label_scores(self) -> dict[str, tuple[float, int]]:
        return {label: (own["f1"], own["support"]) for label, own in self._per_label().items() if own["support"]}

    def details(self) -> Figures:
        curves = {self.names[label]: self._curve(label).points() for label in self._sought[:_DRAWN_CURVES]}
        return {"confusions": [], "reliability": [], "curves": curves}

    def answers(self) -> Answers:
        assert self.likeliest is not None
        return Answers(self.likeliest, self.truth, self.weights, self.gives_one)

    def warnings(self) -> list[str]:
        unknown = [self.names[label] for label in np.unique(self.truth.ids) if label >= len(self.head.labels)]
        return (
            [f"rows with a label that training never saw count as wrong: {progress.listing(unknown)}"]
            if unknown
            else []
        )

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
        return labels[:1] if self.gives_one and len(true) == 2 else labels

    @cached_property
    def _rankings(self) -> dict[int, dict[str, float | None]]:
        true = self.label_counts[2][: len(self.head.labels)]
        return {label: self._curve(label).metrics() for label in np.flatnonzero(true).tolist() if self.ranking}

    def _curve(self, label: int) -> Curve:
        assert self.ranking is not None
        return self.ranking.curve(slice(label, label + 1))

    def _per_label(self) -> dict[str, Figures]:
        per_label = {}
        supports = self.truth.counts(len(self.names)).tolist()
        for label, (right, given, true) in enumerate(np.transpose(self.label_counts).tolist()):
            if given + true:
                per_label[self.names[label]] = {
                    "precision": right / (given or 1),
                    "recall": right / (true or 1),
                    "f1": 2 * right / (given + true),
                    "support": supports[label],
                    **self._rankings.get(label, dict.fromkeys(RANKING_METRICS)),
                }
        return per_label

    @property
    def baseline(self) -> float:
        """The accuracy of always giving the commonest answer. A set of labels is known by a sum of random codes."""
        codes = np.random.default_rng(0).integers(2**63, size=len(self.names), dtype=np.uint64)
        answers = np.unique(self.truth.sums(codes[self.truth.ids]), return_inverse=True)[1]
        return float(np.bincount(answers, self.weights).max() / self.weights.sum())


class SeveralLabelsOutcomes(LabelOutcomes):
    gives_one = False

    def figures(self) -> Figures:
        return {**super().figures(), "micro_f1": self.estimate().value}

    def headline(self) -> Figures:
        return {**super().headline(), "micro_f1": self.estimate().value}

    def estimate(self) -> Estimate:
        right, asked = self.given.sums(self.hits.astype(np.int64)), self.given.lengths + self.truth.lengths
        return Estimate.of_ratio("micro_f1", self.rows, 2 * right * self.weights, asked * self.weights)


class OneLabelOutcomes(LabelOutcomes):
    gives_one = True

    def figures(self) -> Figures:
        return {
            **super().figures(),
            "calibration_error": sum(b["share"] * abs(b["accuracy"] - b["confidence"]) for b in self._reliability()),
            "most_confused": self._confusions()[:10],
            "coverage": self._coverage(),
        }

    def details(self) -> Figures:
        return {**super().details(), "confusions": self._confusions(), "reliability": self._reliability()}

    def warnings(self) -> list[str]:
        counts = {"several": (self.truth.lengths > 1).sum(), "none": (self.truth.lengths == 0).sum()}
        impossible = [
            f"the model gives one {self.head.name} a row, so {count:,} rows with {what} count as wrong"
            for what, count in counts.items()
            if count
        ]
        return impossible + super().warnings()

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
        bins = np.minimum((self.confidence * BINS).astype(int), BINS - 1)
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


class LabelTally:
    """`ranked` adds what depends on the order of the probabilities, which all but `metrics` need."""

    def __init__(self, kind: type[LabelOutcomes], head: Head, rows: int, ranked: bool) -> None:
        self._kind, self._head = kind, head
        self._ranking = Ranking(rows, len(head.labels)) if ranked else None
        self._losses: list[Array] = []
        self._confidence: list[Array] = []
        self._given: list[Ragged] = []
        self._likeliest: list[Ragged] = []

    def add(self, probabilities: Array, losses: Array, targets: Targets) -> None:
        first = self._head.best(probabilities)
        owners, ids = np.nonzero(self._head.chosen(probabilities))
        self._losses.append(losses)
        self._confidence.append(probabilities[np.arange(len(first)), first])
        self._given.append(Ragged(ids, np.searchsorted(owners, np.arange(len(first) + 1))))
        if self._ranking is not None:
            self._ranking.add(probabilities, targets.truth(), targets.row_weights)
            self._likeliest.append(likeliest(probabilities, first))

    def outcomes(self, rows: Array, targets: Targets) -> LabelOutcomes:
        return self._kind(
            head=self._head,
            rows=rows,
            weights=targets.row_weights.astype(np.float64),
            losses=np.concatenate(self._losses),
            names=targets.names,
            truth=targets.hard(),
            given=Ragged.join(self._given),
            confidence=np.concatenate(self._confidence),
            ranking=self._ranking,
            likeliest=Ragged.join(self._likeliest) if self._likeliest else None,
        )
