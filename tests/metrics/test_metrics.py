"""The figures of `eval`, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from textnn.corpus.examples import LabelColumn
from textnn.corpus.targets import are_measurements
from textnn.evaluate.evaluation import Evaluation
from textnn.evaluate.thresholds import with_thresholds
from textnn.metrics import ranking
from textnn.objectives import objective_of
from textnn.objectives.tallies import tally
from textnn.runtime.heads import Number, OneLabel, SeveralLabels, head_of
from textnn.runtime.ragged import Ragged

ROWS = 600
DRAW = np.random.default_rng(0)
WEIGHTS = DRAW.integers(0, 4, ROWS).astype(np.float32)


def figures(head, logits, labels, weights=WEIGHTS, precision=None):
    targets = objective_of(head).targets(LabelColumn(list(head.labels) if head.gives_labels else [], labels), weights)
    (outcome,) = tally(np.array_split(logits, 7), [targets], [head], ranked=True)
    answers = {head.name: outcome.answers()}
    return with_thresholds(Evaluation(outcome.figures(), {}, answers, answers), [head], precision, [None])


def single(shares):
    truth = np.random.default_rng(1).choice(len(shares), ROWS, p=shares)
    logits = (np.random.default_rng(2).normal(size=(ROWS, len(shares))) + 2 * np.eye(len(shares))[truth]).round(1)
    return OneLabel("label", "abc"[: len(shares)]), logits, truth


@pytest.mark.parametrize("binned", [False, True])
def test_weighted_figures_are_scikit_learns(binned, monkeypatch):
    monkeypatch.setattr(ranking, "MOST_CELLS", 1500 if binned else 1 << 22)
    head, logits, truth = single([0.8, 0.15, 0.05])
    weights, probabilities = WEIGHTS + 0.5, head.probabilities(logits)
    found = figures(head, logits, Ragged.of(truth[:, None]), weights)
    given, weighted = logits.argmax(axis=1), {"sample_weight": weights}
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, given, **weighted))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(truth, given, average="macro", **weighted))
    assert found["loss"] == pytest.approx(metrics.log_loss(truth, probabilities, **weighted))
    assert found["baseline_accuracy"] == pytest.approx(np.average(truth == 0, weights=weights))
    for name, score in (("roc_auc", metrics.roc_auc_score), ("average_precision", metrics.average_precision_score)):
        theirs = [score(truth == label, probabilities[:, label], **weighted) for label in range(3)]
        ours = [own[name] for own in found["per_label"].values()]
        assert [*ours, found[name]] == pytest.approx([*theirs, np.mean(theirs)], abs=0.01 if binned else 1e-9)
        assert binned == (ours != pytest.approx(theirs, abs=1e-9))


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.1, 0.9]])
def test_the_rarer_of_two_labels_stands_for_both(shares):
    head, logits, truth = single(shares)
    found = figures(head, logits, Ragged.of(truth[:, None]))
    assert found["average_precision"] == found["per_label"]["ab"[np.argmin(shares)]]["average_precision"] < 0.95


def test_a_ranking_needs_rows_on_both_sides():
    head, logits, _ = single([0.5, 0.5])
    found = figures(head, logits, Ragged.of([[0]] * ROWS), precision=0.9)
    assert (found["roc_auc"], found["per_label"]["b"]["average_precision"]) == (None, None)
    point = found["per_label"]["b"]["at_precision"]
    assert [point[key] for key in ("threshold", "share", "precision", "recall")] == [None, 0, None, 0]


def surely_reaches(right, target):
    return stats.binomtest(int(right.sum()), len(right)).proportion_ci(0.9, "wilson").low >= target


def test_each_threshold_is_the_lowest_whose_interval_clears_the_precision():
    head, logits, truth = single([0.5, 0.3, 0.2])
    found, probabilities = (
        figures(head, logits, Ragged.of(truth[:, None]), np.ones(ROWS), 0.9),
        head.probabilities(logits),
    )
    cases = [(found, probabilities.max(axis=1), logits.argmax(axis=1) == truth)]
    cases += [(own, probabilities[:, label], truth == label) for label, own in enumerate(found["per_label"].values())]
    for own, scores, right in cases:
        answered = scores >= own["at_precision"]["threshold"]
        assert (own["at_precision"]["answers"], own["at_precision"]["right"]) == (answered.sum(), right[answered].sum())
        assert own["at_precision"]["share"] == pytest.approx(answered.mean())
        most = max((scores >= score).mean() for score in set(scores) if surely_reaches(right[scores >= score], 0.9))
        assert answered.mean() == pytest.approx(most)


def test_a_threshold_holds_on_new_rows():
    """The probabilities are true ones, so a threshold's precision on new rows is known."""
    draw, head, held = np.random.default_rng(3), OneLabel("label", "ab"), []
    for _ in range(100):
        logits = np.column_stack([np.zeros(300), draw.normal(0, 2.5, 300)])
        truth = draw.random(300) < head.probabilities(logits)[:, 1]
        threshold = figures(head, logits, Ragged.of(truth[:, None].astype(int)), np.ones(300), 0.9)["at_precision"][
            "threshold"
        ]
        new = 1 / (1 + np.exp(-np.abs(draw.normal(0, 2.5, 20_000))))
        held += [] if threshold is None else [new[new >= threshold].mean() >= 0.9]
    assert len(held) > 80 and np.mean(held) > 0.85


def test_a_few_right_answers_promise_nothing():
    head, logits = OneLabel("label", "ab"), np.tile([3.0, 0.0], (20, 1))
    found = figures(head, logits, Ragged.of([[0]] * 20), np.ones(20), 0.9)
    assert found["accuracy"] == 1
    for point in (found["at_precision"], found["per_label"]["a"]["at_precision"]):
        assert (point["threshold"], point["too_few"]) == (None, True)


def test_rows_to_which_no_label_applies_are_scored():
    head, truth = SeveralLabels("tags", "ab"), DRAW.random((ROWS, 2)) < 0.2
    logits = DRAW.normal(size=(ROWS, 2)) + 3 * truth - 1.5
    found = figures(head, logits, Ragged.of([np.flatnonzero(row) for row in truth]), np.ones(ROWS), 0.9)
    assert found["rows"] == ROWS
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, logits >= 0))
    assert found["baseline_accuracy"] == pytest.approx((~truth.any(axis=1)).mean())
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, logits))
    given = head.probabilities(logits) >= found["at_precision"]["threshold"]
    assert truth[given].mean() == pytest.approx(found["at_precision"]["precision"], abs=1e-9)
    assert found["at_precision"]["share"] == pytest.approx(given.any(axis=1).mean())


def test_a_soft_label_is_scored_by_its_likeliest_and_its_loss_by_all():
    head, logits = OneLabel("label", "ab"), np.log([[0.6, 0.4], [0.6, 0.4]])
    labels = Ragged.of([[0, 1], [1, 0]]).weighted(np.array([0.75, 0.25, 0.9, 0.1]))
    found = figures(head, logits, labels, np.ones(2))
    assert (found["accuracy"], found["per_label"]["a"]["support"]) == (0.5, 1)
    assert found["loss"] == pytest.approx(-(0.85 * np.log(0.6) + 1.15 * np.log(0.4)) / 2)


def test_a_weight_counts_as_that_many_rows_of_numbers():
    head, values = Number("score", ["score"], mean=10, deviation=2), DRAW.normal(10, 2, ROWS).round(1)
    logits = (values[:, None] - 10) / 2 + DRAW.normal(size=(ROWS, 1))
    found = figures(head, logits, Ragged(np.zeros(ROWS, int), np.arange(ROWS + 1), values))
    truth, given = (column.repeat(WEIGHTS.astype(int)) for column in (values, 10 + 2 * logits[:, 0]))
    assert [found[name] for name in ("rmse", "mae", "pearson", "spearman", "baseline_rmse")] == pytest.approx([
        metrics.root_mean_squared_error(truth, given),
        metrics.mean_absolute_error(truth, given),
        stats.pearsonr(truth, given)[0],
        stats.spearmanr(truth, given)[0],
        truth.std(),
    ])  # fmt: skip
    assert head_of(head.as_json()) == head


@pytest.mark.parametrize(
    ("labels", "rows", "expected"),
    [
        ([f"{value:.3f}" for value in DRAW.random(30)], 30, True),
        ([f"{value:.2f}" for value in DRAW.random(900) * 500], 5000, True),
        ([f"{fifths / 5:g}" for fifths in range(26)], 5000, True),
        ([str(thirds / 3) for thirds in range(3, 16)], 5000, True),
        ([f"{halves / 2}" for halves in range(21)], 25, False),
        ([str(number) for number in range(300)], 400, False),
        ([f"{value:.2f}" for value in DRAW.uniform(100, 999, 150)], 5000, False),
        ([f"{chapter}.{section}" for chapter in range(1, 7) for section in range(1, 10)], 2000, False),
        ([f"{value:06.2f}" for value in DRAW.uniform(1, 999, 150)], 200, False),
        ([*(f"{value:.3f}" for value in DRAW.random(30)), "n/a"], 31, False),
    ],
    ids=["shares", "prices", "fifths", "means", "half-stars", "whole", "diagnoses", "sections", "padded", "a word"],
)
def test_measurements_are_told_from_codes(labels, rows, expected):
    assert are_measurements(labels, rows) == expected
