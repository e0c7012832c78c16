"""Distillation (Hinton et al. 2015): a teacher labels a pool of texts, softly, and those join the training rows."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from textnn.config.schema import Config
from textnn.corpus.evaluation import evaluate, logits_on
from textnn.corpus.examples import Examples
from textnn.corpus.seen import count_seen
from textnn.corpus.splits import Splits
from textnn.runs.folder import RunFolder
from textnn.runs.format import load_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number, OneLabel, by_head, usual_metric
from textnn.runtime.logits import Scorer
from textnn.runtime.ragged import Array, offsets_of
from textnn.runtime.run import Run
from textnn.training import encoding
from textnn.training.labels import check_pairing

_LEAST_PROBABILITY = 0.01
"""Of a label that a soft label keeps, so that a pool's size does not grow with the number of labels."""
_UNSEEN_SHARE, _MOST_UNSEEN = 0.02, 1000
"""How much of the pool is kept back to compare the two on, where there are no test rows."""
_TIMED_PASSES, _TIMING_SECONDS = 8, 0.25
_KINDS = {"single": "one label a row", "multi": "several labels a row", "number": "a number"}


@dataclass(frozen=True)
class Lesson:
    teacher: Run
    heads: list[Head]
    """The student's, with any labels that only the teacher knows."""
    splits: Splits
    """Whose training rows include the pool."""
    unseen: Examples
    """Texts that the student does not learn from, unless there are too few."""


def teach(config: Config, pool: Examples | None, splits: Splits, heads: Sequence[Head], version: int) -> Lesson | None:
    if config.train.teacher is None:
        if pool is not None:
            raise TextnnError("data.unlabelled needs a teacher to label it. Add --teacher RUN, or remove it.")
        return None
    teacher = load_run(Path(config.train.teacher), config.train.device)
    heads = _heads(teacher, heads)
    pool = _new_texts(pool, splits, version)
    for name, rows in (("validation", splits.valid), ("test", splits.test)):
        if rows and (seen := count_seen(teacher, rows)):
            progress.warn(
                f"the teacher was trained on {seen:,} of the {len(rows):,} {name} rows, so the student's {name} "
                "score is flattered. For an honest one, give data.test rows that neither has seen."
            )
    unseen = splits.test
    if unseen is None:
        keys = pool.keys(version)
        count = min(_MOST_UNSEEN, int(_UNSEEN_SHARE * len(pool)))
        back = keys < np.partition(keys, count)[count]
        unseen, pool = (pool.where(back), pool.where(~back)) if back.any() else (pool, pool)
    weights = splits.train.row_weights()
    weight = None if weights is None or not weights.any() else float(weights[weights > 0].mean())
    identity = [weight, teacher.heads, [part.weight for part in teacher.parts]]
    cache = pool.cache.at("taught", identity, *(array for part in teacher.parts for array in part.arrays.values()))
    taught = Examples(cache.table(lambda: _labelled(pool, teacher, weight, config.train.device)), cache)
    progress.note(f"The teacher labelled {progress.counted(len(taught), 'text')}")
    splits = replace(splits, train=Examples.join([splits.train, taught]), origin=splits.digest())
    return Lesson(teacher, heads, splits, unseen)


def _heads(teacher: Run, heads: Sequence[Head]) -> list[Head]:
    name = f"the teacher, {teacher.folder},"
    if not teacher.heads:
        raise TextnnError(f"{name} is a language model, which has no labels to teach. Give a classifier.")
    if not heads:
        raise TextnnError(f"{name} can teach only a classifier. Give labelled rows, and no language model's type.")
    check_pairing(name, teacher.heads, [head.name for head in heads])
    taught = []
    for theirs, ours in zip(teacher.heads, heads, strict=True):
        if theirs.kind != ours.kind:
            raise TextnnError(
                f"{name} gives {_KINDS[theirs.kind]}, and the column {ours.name!r} has {_KINDS[ours.kind]}. "
                f"Set data.label_type={theirs.kind}, or choose another teacher."
            )
        labels = ours.labels if isinstance(ours, Number) else theirs.labels
        if unknown := [label for label in ours.labels if label not in labels]:
            raise TextnnError(
                f"{name} has other labels: it knows {progress.listing(labels)}, and not "
                f"{progress.listing(unknown)}. Train a teacher on these labels."
            )
        if more := [label for label in labels if label not in ours.labels]:
            progress.warn(f"no training row has {progress.listing(more)}, which the student learns from the teacher")
        taught.append(replace(ours, labels=[*ours.labels, *more]))
    return taught


def _new_texts(pool: Examples | None, splits: Splits, version: int) -> Examples:
    """Without the texts that are held out or have a true label. With no others, the teacher labels the latter."""
    if pool is not None:
        keys, out, counts = pool.keys(version), np.zeros(len(pool), bool), {}
        for name, rows in (("test", splits.test), ("validation", splits.valid), ("training", splits.train)):
            if rows and (same := np.isin(keys, rows.keys(version)) & ~out).any():
                counts[name] = f"{same.sum():,} also among the {name} rows"
                out |= same
        reasons = ", ".join(counts.values())
        if counts:
            progress.note(f"Left out {out.sum():,} of the {len(pool):,} unlabelled texts: {reasons}")
        if not out.all():
            return pool.where(~out)
        if "training" not in counts:
            raise TextnnError(f"data.unlabelled is empty without the held-out texts ({reasons}). Give other texts.")
    progress.warn(
        "the teacher has only the training rows to label, which adds little. Add data.unlabelled=FILE: other "
        "texts like those that the model will meet, and ten times as many as have labels, if you can."
    )
    rows = splits.train
    labels = [name for name in rows.table.column_names if name.startswith(("label", "soft_label"))]
    return Examples(rows.table.drop_columns(labels), rows.cache.at("texts"), rows.kept)


def _labelled(pool: Examples, teacher: Run, weight: float | None, device: str) -> Iterator[pa.Table]:
    """With `data.weight`, a text weighs as much as the mean training row, so that the weights' unit does not matter."""
    encoding.encode_for(teacher, pool, device)
    for piece in pool.pieces("Teaching"):
        first = 0
        for logits in logits_on(teacher, piece):
            table = piece.table.slice(first, len(logits))
            first += len(logits)
            if weight is not None and "weight" not in table.column_names:
                table = table.append_column("weight", pa.array(np.full(len(logits), weight, np.float32)))
            for place, (head, own) in enumerate(zip(teacher.heads, by_head(logits, teacher.heads), strict=True)):
                for name, column in _label_columns(head, own).items():
                    table = table.append_column(f"{name}{place}", column)
            yield table


def _label_columns(head: Head, logits: Array) -> dict[str, pa.Array]:
    if isinstance(head, Number):  # in hundredths of a deviation, since each distinct value is kept as a name
        values = head.mean + head.deviation * head.scores(logits[:, 0]).round(2)
        return {"label": pa.ListArray.from_arrays(np.arange(len(values) + 1), pa.array(values).cast(pa.string()))}
    probabilities = head.probabilities(logits).astype(np.float32)
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked = np.take_along_axis(probabilities, order, axis=1)
    kept = ranked >= _LEAST_PROBABILITY
    kept[:, 0] |= isinstance(head, OneLabel)
    offsets = offsets_of(kept.sum(axis=1))
    return {
        "soft_label": pa.ListArray.from_arrays(offsets, ranked[kept]),
        "label": pa.ListArray.from_arrays(offsets, pa.array(head.labels).take(order[kept])),
    }


def compare(lesson: Lesson, student: Run, path: Path, config: Config) -> dict[str, Any]:
    """Teacher and student side by side, as `train --json` prints them."""
    teacher, split = lesson.teacher, "test" if lesson.splits.test else "valid"
    theirs, folder = RunFolder(Path(config.train.teacher or "")), RunFolder(path)
    table = next(lesson.unseen.pieces("Comparing")).table
    texts, tags = table["text"].to_pylist(), table["tags"].to_pylist() if "tags" in table.column_names else None
    with encoding.caching(config.data):
        figures = _teachers_figures(teacher, theirs, getattr(lesson.splits, split), config.train.device)
        answers = [by_head(Scorer(run)(texts, tags), run.heads) for run in (teacher, student)]
    agreement = np.mean(list(map(_agreement, teacher.heads, student.heads, *answers)))
    ours = (folder.read_evaluation()[split] or {}).get("figures")
    metric = usual_metric(student.heads)
    sides = {
        name: {metric: scored and scored[metric], "mb": _megabytes(at), "texts_per_second": _speed(run, texts, tags)}
        for name, run, at, scored in (("teacher", teacher, theirs, figures), ("student", student, folder, ours))
    }
    return {**sides, "metric": metric, "split": split, "agreement": float(agreement), "agreement_texts": len(texts)}


def _teachers_figures(teacher: Run, folder: RunFolder, rows: Examples | None, device: str) -> dict[str, Any] | None:
    """On rows that it was refitted on, only its own record from before the refit is honest."""
    if rows is None:
        return None
    if count_seen(teacher, rows) < len(rows) / 2:
        encoding.encode_for(teacher, rows, device)
        with progress.quiet():
            return evaluate(teacher, rows).figures
    record = folder.read_evaluation().get("valid")
    return record["figures"] if record and record["details"]["rows_digest"] == rows.digest.hex() else None


def _agreement(theirs: Head, ours: Head, their_logits: Array, our_logits: Array) -> float:
    """The share of texts that get the same labels; or the correlation of two numbers."""
    first, second = theirs.probabilities(their_logits), ours.probabilities(our_logits)
    if isinstance(ours, Number):
        return float(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) if first.std() and second.std() else 0.0
    columns = [list(ours.labels).index(label) for label in theirs.labels]
    return float((theirs.chosen(first) == ours.chosen(second)[:, columns]).all(axis=1).mean())


def _megabytes(folder: RunFolder) -> float:
    return sum(path.stat().st_size for path in folder.path.iterdir() if path.is_file()) / 1e6


def _speed(run: Run, texts: list[str], tags: list[str] | None) -> float:
    """The best of a few passes, on ever more texts until one takes a while. Those of a usual length come first."""
    lengths = np.array([len(text) for text in texts])
    order = np.argsort(abs(lengths - lengths.mean()), kind="stable")
    scorer, best = Scorer(run), 0.0
    for count in (4**power for power in range(_TIMED_PASSES)):
        some = [texts[row] for row in order[:count]], tags and [tags[row] for row in order[:count]]
        started = time.perf_counter()
        with progress.quiet():
            scorer(*some)
        seconds = time.perf_counter() - started
        best = max(best, len(some[0]) / seconds)
        if seconds > _TIMING_SECONDS and count > 1:
            break
    return best
