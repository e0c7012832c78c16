"""The geometry of the report's charts. The template draws them as SVG, so a label stays text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textnn.tools.report.contents import RunContents

Point = tuple[float, float]
MOST_GRID_LABELS = 20
_METRICS = {"macro_f1": "macro-F1", "roc_auc": "ROC AUC", "average_precision": "average precision"}
_METRICS |= {"rmse": "RMSE", "mae": "MAE", "pearson": "Pearson", "spearman": "Spearman"}


@dataclass(frozen=True)
class Chart:
    """Lines and ticks, placed from 0 to 1 along each axis."""

    title: str
    x_name: str
    lines: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    @staticmethod
    def of(title: str, x_name: str, lines: dict[str, list[Point]], spanning: Sequence[Point] = ()) -> "Chart":
        """The axes also reach the points of `spanning`."""
        xs, ys = zip(*spanning, *(point for line in lines.values() for point in line), strict=True)
        across = _ticks(xs, whole=x_name == "epoch")
        up = _ticks(ys, whole=False)
        placed = {name: [(_place(x, across), _place(y, up)) for x, y in line] for name, line in lines.items()}
        x_ticks, y_ticks = ([(_place(tick, ticks), f"{tick:.6g}") for tick in ticks] for ticks in (across, up))
        return Chart(title, x_name, placed, x_ticks, y_ticks)


def _ticks(values: Sequence[float], whole: bool) -> list[float]:
    low = min(values)
    high = max(values)
    rough = max((high - low) or abs(high) or 1, 1e-9) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = max(next(power * m for m in (1, 2, 5, 10) if power * m >= rough), whole)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]


def _place(value: float, ticks: Sequence[float]) -> float:
    return (value - ticks[0]) / (ticks[-1] - ticks[0])


def learning_curves(runs: Sequence[RunContents]) -> list[Chart]:
    charts: dict[str, dict[str, list[Point]]] = {}
    for run in runs:
        for record in run.history:
            if record["phase"] == "fit":
                names = [run.name] * (len(runs) > 1) + [
                    f"{record['part'] + 1}. " * (len(run.models) > 1) + run.models[record["part"]]
                ]
                valid = {
                    f"Validation {_METRICS.get(key, key)}": value for key, value in (record["valid"] or {}).items()
                }
                for title, value in {"Training loss": record["train_loss"], **valid}.items():
                    charts.setdefault(title, {}).setdefault(": ".join(names), []).append((record["epoch"], value))
    return [Chart.of(title, "epoch", lines) for title, lines in charts.items()]


def reliability_chart(bins: Sequence[dict[str, float]]) -> Chart:
    lines = {"this model": [(b["confidence"], b["accuracy"]) for b in bins], "perfect": [(0.0, 0.0), (1.0, 1.0)]}
    return Chart.of("Accuracy at each confidence", "confidence", lines)


def precision_recall_chart(curves: dict[str, list[Point]]) -> Chart:
    return Chart.of("Precision at each recall", "recall", curves, spanning=[(0.0, 0.0), (1.0, 1.0)])


def fit_chart(points: list[Point]) -> Chart:
    ends = min(map(min, points)), max(map(max, points))
    lines = {"this model": points, "perfect": [(end, end) for end in ends]}
    return Chart.of("The mean value at each prediction", "prediction", lines)


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    """All of them, with those that are taken for each other side by side."""
    shown: list[str]
    """Those in the grid of numbers: all, or the most confused."""
    counts: dict[tuple[str, str], int]
    totals: dict[str, int]

    @staticmethod
    def of(per_label: dict[str, Any], pairs: Sequence[dict[str, Any]]) -> "Confusion":
        counts = {(name, name): own["support"] for name, own in per_label.items()}
        for pair in pairs:
            counts[pair["label"], pair["predicted"]] = pair["rows"]
            counts[pair["label"], pair["label"]] -= pair["rows"]
        labels = list(per_label)
        if len(labels) > MOST_GRID_LABELS:
            labels = list(dict.fromkeys([*(pair[side] for pair in pairs for side in ("label", "predicted")), *labels]))
        totals = {name: max(1, own["support"]) for name, own in per_label.items()}
        return Confusion(labels, labels[:MOST_GRID_LABELS], {pair: n for pair, n in counts.items() if n}, totals)
