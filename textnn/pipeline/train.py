"""Training a run: read, resolve, split, fit, combine, evaluate, refit, save."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textnn.corpus.examples import Examples
from textnn.evaluate.evaluation import evaluate
from textnn.objectives import objective_of
from textnn.pipeline import language, prepare, resume
from textnn.pipeline.combine import combine_and_evaluate
from textnn.pipeline.featurize import featurize
from textnn.pipeline.fit import fit
from textnn.pipeline.head_start import HeadStart
from textnn.pipeline.own_teacher import teachers_mode, teachers_request
from textnn.pipeline.read import Ancestors, read
from textnn.pipeline.rehearse import rehearse
from textnn.pipeline.request import Request
from textnn.pipeline.save import save
from textnn.pipeline.summary import summary_of
from textnn.pipeline.teach import Lesson, teach, with_own_teacher
from textnn.pretrained.encoder_cache import caching
from textnn.runs.folder import CURVES, METRICS, Mode, Origin, RunFolder, teachers_place
from textnn.runtime import progress
from textnn.runtime.run import Run
from textnn.trainer.context import Context
from textnn.trainer.distributed import ALONE, Ranks
from textnn.trainer.log import TrainingLog
from textnn.trainer.process import torch_to_itself


@dataclass(frozen=True)
class Result:
    run: Run
    path: Path
    context: Context
    """Of the first fit."""
    first: Run | None
    """What that gave, unless the run had finished before."""
    lesson: Lesson | None
    seconds: float

    def figures(self, side: str) -> dict[str, Any] | None:
        """On the `valid` or the `test` rows."""
        return (RunFolder(self.path).read_evaluation().get(side) or {}).get("figures")


def train(request: Request, out: Path, mode: Mode, ranks: Ranks = ALONE, start: HeadStart | None = None) -> Result:
    """With several ranks, this is the leader's work, and the others `assist`."""
    started, folder = start.started if start else time.monotonic(), RunFolder(out)
    with torch_to_itself(), folder.claimed(mode), caching(request.data):
        resumed = folder.resumable if mode == "resume" else None
        if resumed and resumed != folder:
            progress.note(f"Going on with the run that is to replace {out}. To give it up, delete {resumed.path}")
        request = _with_trained_teacher(request, out, mode) if request.teachers_encoder and ranks.size == 1 else request
        context, lesson, origin = _prepared(request, resumed, ranks, start)
        run = resume.finished_run(context, origin, resumed)
        ranks.broadcast(run is None)  # tells the others whether there is work
        first = None
        if run is None:
            resume.refuse_to_replace_a_source(context.config, out)
            with folder.writing(resumed) as draft:
                draft.write_config(context.config, origin)
                log = TrainingLog(draft / METRICS, draft / CURVES, shows_epochs=len(context.config.parts) == 1)
                context = replace(context, checkpoints=draft.checkpoints, log=log)

                first, valid = combine_and_evaluate(fit(context), context, lesson.stand_ins if lesson else None)
                run, last = _refitted(first, context, lesson)
                if not run.heads:
                    run = language.completed(run, first, last, context.valid)
                    valid = valid and language.beside_frequencies(valid, context)
                test = evaluate(run, context.splits.test) if context.splits.test else None
                run = save(run, valid, test, last, draft)
        return Result(replace(run, folder=out), out, context, first, lesson, time.monotonic() - started)


def assist(request: Request, ranks: Ranks) -> None:
    """Take a share of each of the leader's steps, and never touch the run's folder."""
    with caching(request.data):
        context, lesson, _ = _prepared(request, None, ranks)
        has_work = ranks.broadcast(None)
        if has_work:
            _refitted(fit(context), context, lesson)


def _with_trained_teacher(request: Request, out: Path, mode: Mode) -> Request:
    place = teachers_place(out)
    mode, teacher = teachers_mode(place, mode), teachers_request(request)
    progress.note(f"Training the teacher, in {place}")
    train(teacher, place, mode)
    progress.note("Training its student")
    return replace(request, teacher_run=place)


def _prepared(
    request: Request, resumed: RunFolder | None, ranks: Ranks, start: HeadStart | None = None
) -> tuple[Context, Lesson | None, Origin]:
    request = resume.as_begun(request, resumed, ranks)
    ancestors = Ancestors.of(request)
    data = start.data if start else read(request, ancestors)
    config = prepare.resolved(request, start.summary if start else summary_of(data, request, ancestors))
    context = prepare.split(request, config, data, ancestors)
    context, lesson = teach(context, data.pool)
    context = replace(rehearse(context), ranks=ranks, counted_ahead=start.corpora if start else ())
    context = featurize(context, is_sized=request.begun is not None)
    resume.check_agreement(context)
    return context, lesson, resume.origin_of(request, data, context, resumed)


def _refitted(first: Run, context: Context, lesson: Lesson | None) -> tuple[Run, Context]:
    """With `train.refit`, a second fit that learns from the validation rows too, and any labels that only they have."""
    valid = context.splits.valid
    if not context.config.train.refit or valid is None:
        return first, context
    context = with_own_teacher(context, lesson) if lesson else context
    heads = [objective_of(head).extended(column) for head, column in zip(context.heads, valid.labels(), strict=True)]
    rows = Examples.join([context.train, valid])
    with progress.quiet():
        context = featurize(replace(context, heads=heads, train=rows, valid=None, first=first), like=first)
    return fit(context), context
