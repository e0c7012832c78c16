"""Distillation (Hinton et al. 2015): a teacher labels a pool of texts, softly, and those join the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from textnn.corpus.examples import Examples
from textnn.corpus.inputs import Data
from textnn.corpus.seen import may_have_seen, share_among
from textnn.corpus.splits import Splits
from textnn.evaluate.evaluation import logits_on
from textnn.metrics.outcomes import Figures
from textnn.models import encoders_in
from textnn.objectives import objective_of
from textnn.pipeline import prepare
from textnn.pipeline.combine import combine_and_evaluate
from textnn.pipeline.featurize import featurize
from textnn.pipeline.fit import fit
from textnn.pipeline.heads import check_pairing
from textnn.pipeline.read import Ancestors
from textnn.pipeline.request import Request
from textnn.pipeline.transfer import NEIGHBOURS, transfer_texts
from textnn.pretrained.encoder_cache import encode_ahead
from textnn.pretrained.token_table import nearest_words
from textnn.runs.folder import RunFolder
from textnn.runs.rows import read_again
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, by_head
from textnn.runtime.run import Run
from textnn.runtime.tensors import add_to_digest
from textnn.trainer.context import Context

_COMPARED_SHARE, _MOST_COMPARED = 0.02, 1000
"""How much of the pool is kept back to compare the two on, where there are no test rows."""
_STAND_IN_SHARE, _MOST_STAND_INS = 0.1, 2000
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Lesson:
    teacher: Run
    """As the user gave it. The student's first fit may have had a copy that never saw the validation rows."""
    pool: Examples
    compared: Examples
    """Texts that the student does not learn from, unless there are too few."""
    stand_ins: Examples | None = None
    """Where no validation row is unseen, texts with the teacher's labels, to weigh and calibrate the student on."""
    teachers_figures: Figures | None = None
    """Those of that copy, on the validation rows."""


def teach(context: Context, pool: Examples | None) -> tuple[Context, Lesson | None]:
    """The context with the teacher's rows, and with validation rows whose labels can't reach the student through it."""
    teacher, version = context.teacher, context.conventions.fingerprint_version
    if teacher is None and pool is not None and not context.config.data.label_names:
        raise TextnnError("data.unlabelled needs a teacher to label it. Add --teacher RUN, or remove it.")
    if teacher is not None:
        _check_heads(teacher, context.heads)
    context = replace(context, pool=_new_texts(pool, context.splits, version))
    if teacher is None:
        return replace(context, digest=context.digest + (context.pool.digest.hex() if context.pool else "")), None

    pool, compared, stand_ins = context.pool, context.splits.test, None
    if pool is None and not context.config.train.transfer_texts:
        pool = _training_texts(context.splits.train)
    if pool is not None and compared is None:
        pool, compared = _kept_back(pool, _COMPARED_SHARE, _MOST_COMPARED, version)
    if context.conventions.minds_ancestors:
        context = replace(context, digest=context.digest + _digest_of(teacher, pool))
    figures = None
    if context.conventions.minds_ancestors and context.valid is not None:
        context, figures = _with_honest_teacher(context, context.valid)
    if context.conventions.minds_ancestors and context.valid is None and pool and context.pool:
        pool, back = _kept_back(pool, _STAND_IN_SHARE, _MOST_STAND_INS, version)
        stand_ins = back and labelled_by(teacher, back, context)
    compared = compared or context.valid or pool or context.splits.train
    if count := context.config.train.transfer_texts:
        progress.note(f"Making up {progress.counted(count, 'text')} for the teacher to label (train.transfer_texts)")
        pool = Examples.join([*filter(None, [pool]), _made_up_texts(count, pool, compared, context)])
    assert pool is not None
    lesson = Lesson(teacher, pool, compared, stand_ins, figures)
    assert context.teacher is not None
    heads = [
        objective_of(ours).taught_by(theirs, f"the teacher, {teacher.folder},")
        for ours, theirs in zip(context.heads, teacher.heads, strict=True)
    ]
    taught = labelled_by(context.teacher, pool, context)
    progress.detail(f"The teacher labelled {progress.counted(len(taught), 'text')}")
    return replace(context, heads=heads, train=Examples.join([context.train, taught])), lesson


def with_own_teacher(context: Context, lesson: Lesson) -> Context:
    """For the refit, which is not validated, and so learns from the teacher that saw the most."""
    if context.teacher is lesson.teacher:
        return context
    rows = Examples.join([context.splits.train, labelled_by(lesson.teacher, lesson.pool, context)])
    return replace(context, teacher=lesson.teacher, train=rows)


def labelled_by(run: Run, texts: Examples, context: Context) -> Examples:
    """With `data.weight`, a text weighs as much as the mean training row, so that the weights' unit does not matter."""
    weights = context.splits.train.row_weights()
    weight = None if weights is None or not weights.any() else float(weights[weights > 0].mean())

    def tables() -> Iterator[pa.Table]:
        prepare_to_score(run, texts, context.config.train.device)
        for piece in texts.pieces("Teaching"):
            first = 0
            for logits in logits_on(run, piece):
                cells = {"taught": pa.array(np.ones(len(logits), bool))}
                if weight is not None and "weight" not in piece.table.column_names:
                    cells["weight"] = pa.array(np.full(len(logits), weight, np.float32))
                for place, (head, own) in enumerate(zip(run.heads, by_head(logits, run.heads), strict=True)):
                    cells |= {f"{name}{place}": column for name, column in objective_of(head).label_cells(own).items()}
                table = piece.table.slice(first, len(logits))
                for name, column in cells.items():
                    table = table.append_column(name, column)
                first += len(logits)
                yield table

    cache = texts.cache.at("taught", weight, _weights_digest(run)) if texts.is_cached else texts.cache
    return Examples(cache.table(tables), cache)


def prepare_to_score(run: Run, rows: Examples, device: str) -> None:
    """Does ahead, with a bar, what makes scoring these rows slow."""
    for encoder in encoders_in(run, device):
        encode_ahead(encoder, [rows])


def _made_up_texts(count: int, pool: Examples | None, compared: Examples, context: Context) -> Examples:
    """Without any that happens to be a real text, which may be held out."""
    assert context.teacher is not None
    encoders = encoders_in(context.teacher, context.config.train.device)
    neighbours = partial(nearest_words, encoders[0], count=NEIGHBOURS) if encoders else None
    if context.columns.tags:
        raise TextnnError("train.transfer_texts can't make up tags. Remove it, and give data.unlabelled.")
    sources = Examples.join([context.splits.train.without_labels(), *filter(None, [pool])])
    texts = transfer_texts(sources, count, neighbours, context.config.seed)
    real = [rows.keys() for rows in (sources, compared, context.splits.valid, context.splits.test) if rows]
    return texts.where(~np.isin(texts.keys(), np.concatenate(real))) or texts


def _with_honest_teacher(context: Context, valid: Examples) -> tuple[Context, Figures | None]:
    """The teacher itself, if it has not seen most of the validation rows; else a copy that is fitted without them."""
    teacher = context.teacher
    assert teacher is not None
    unseen = prepare.unseen_by(teacher, valid)
    if unseen is None or 2 * len(unseen) < len(valid):
        progress.detail("The teacher was trained on the validation rows, so a copy of it is fitted without them")
        try:
            with progress.quiet():
                copy, unseen_by_copy, figures = _fitted_without(teacher, valid, context)
            return replace(context, teacher=copy, valid=unseen_by_copy), figures
        except TextnnError as error:
            progress.note(f"That copy can't be made: {error}")
    return prepare.validated_on(context, unseen, "the teacher"), None


def _fitted_without(teacher: Run, valid: Examples, student: Context) -> tuple[Run, Examples, Figures]:
    """Under the teacher's config, on its own rows. The student's serve, if they are nearly the same."""
    assert teacher.folder is not None
    config = RunFolder(teacher.folder).read_config()
    config = config.model_copy(
        update={"train": config.train.model_copy(update={"device": student.config.train.device})}
    )
    rows = Examples.join([student.splits.train.where(~student.splits.train.marked("made_up")), valid])
    rows = rows.where(np.isin(rows.keys(), valid.keys()) | may_have_seen(teacher, rows))
    if share_among(teacher, rows) < _NEARLY_ALL:
        data = read_again(teacher)
        rows = Examples.join([side for side in (data.train, data.valid) if side])
        rows = rows.where(may_have_seen(teacher, rows))
        if share_among(teacher, rows) < _NEARLY_ALL:
            raise TextnnError("its training data has changed.")
    rows = rows.where(~np.isin(rows.keys(), valid.keys()))
    request = Request.for_config(config)
    by_names = bool(config.data.label_names)  # then it has the student's pool
    unlabelled, spare = ((), student.pool) if by_names else (config.data.unlabelled, None)
    data = Data(student.columns, rows, valid, None, config.data, unlabelled, spare)
    unsplit = config.data.split.model_copy(update={"test": 0.0})
    config = config.model_copy(update={"data": config.data.model_copy(update={"split": unsplit})})
    context, _ = teach(prepare.split(request, config, data, Ancestors.of(request)), data.pool)
    if context.valid is None:
        raise TextnnError("a run that it builds on has seen them too.")
    context = featurize(context, like=teacher, is_sized=True)
    copy, evaluation = combine_and_evaluate(fit(context), context)
    assert evaluation is not None and context.valid is not None
    return copy, context.valid, evaluation.figures


def _check_heads(teacher: Run, heads: Sequence[Head]) -> None:
    name = f"the teacher, {teacher.folder},"
    if not teacher.heads:
        raise TextnnError(f"{name} is a language model, which has no labels to teach. Give a classifier.")
    if not heads:
        raise TextnnError(f"{name} can teach only a classifier. Give labelled rows, and no language model's type.")
    check_pairing(name, teacher.heads, [head.name for head in heads])
    for theirs, ours in zip(teacher.heads, heads, strict=True):
        if theirs.kind != ours.kind:
            raise TextnnError(
                f"{name} gives {objective_of(theirs).gives}, and the column {ours.name!r} has "
                f"{objective_of(ours).gives}. Set data.label_type={theirs.kind}, or choose another teacher."
            )
        with progress.quiet():
            objective_of(ours).taught_by(theirs, name)  # which refuses other labels, before any long work


def _new_texts(pool: Examples | None, splits: Splits, version: int) -> Examples | None:
    """Without the texts that are held out or have a true label."""
    if pool is None:
        return None
    keys, out, counts = pool.keys(version), np.zeros(len(pool), bool), {}
    for name, rows in (("test", splits.test), ("validation", splits.valid), ("training", splits.train)):
        if rows and (same := np.isin(keys, rows.keys(version)) & ~out).any():
            counts[name] = f"{same.sum():,} also among the {name} rows"
            out |= same
    reasons = ", ".join(counts.values())
    if counts:
        progress.note(f"Left out {out.sum():,} of the {len(pool):,} unlabelled texts: {reasons}")
    if out.all() and "training" not in counts:
        raise TextnnError(f"data.unlabelled is empty without the held-out texts ({reasons}). Give other texts.")
    return pool.where(~out) or None


def _training_texts(rows: Examples) -> Examples:
    progress.warn(
        "the teacher has only the training rows to label, which adds little. Add data.unlabelled=FILE: other "
        "texts like those that the model will meet, and ten times as many as have labels, if you can."
    )
    return rows.without_labels()


def _kept_back(pool: Examples, share: float, most: int, version: int) -> tuple[Examples, Examples | None]:
    keys, count = pool.keys(version), min(most, int(share * len(pool)))
    back = keys < np.partition(keys, count)[count]
    return pool.where(~back), pool.where(back) or None


def _weights_digest(run: Run) -> str:
    digest = xxhash.xxh3_128(repr([run.heads, [part.weight for part in run.parts]]).encode())
    for part in run.parts:
        add_to_digest(digest, part.arrays)
    return digest.hexdigest()


def _digest_of(teacher: Run, pool: Examples | None) -> str:
    """Not of the labels themselves, whose last bits depend on the processor."""
    return xxhash.xxh3_128_hexdigest(_weights_digest(teacher).encode() + (pool.digest if pool else b""))
