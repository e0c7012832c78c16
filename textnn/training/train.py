"""Training a run, from a plan to a finished folder."""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from textnn.config.models import embedding_of
from textnn.config.schema import Config
from textnn.corpus.evaluation import Evaluation, evaluate
from textnn.corpus.examples import Examples
from textnn.data.atomic import write_text
from textnn.runs.folder import EVALUATION, Mode, RunFolder
from textnn.runs.format import save_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Number
from textnn.runtime.language_model import LanguageModel
from textnn.runtime.run import Run
from textnn.training import language, resume
from textnn.training.budget import evaluation_text
from textnn.training.calibration import ENOUGH_ROWS, calibrated
from textnn.training.encoding import caching
from textnn.training.fit import Fitter
from textnn.training.job import Job, prepare
from textnn.training.plan import Plan
from textnn.training.process import torch_to_itself
from textnn.training.ranks import ALONE, Ranks
from textnn.training.setup import Setup, set_up
from textnn.training.teacher import Lesson


@dataclass(frozen=True)
class Result:
    run: Run
    config: Config
    path: Path
    ranks: int
    steps: int
    """Taken by this call."""
    seconds: float
    valid: dict[str, Any] | None
    test: dict[str, Any] | None
    samples: list[str]
    lesson: Lesson | None


def train(plan: Plan, out: Path, mode: Mode, ranks: Ranks = ALONE) -> Result:
    """With several ranks, this is the leader's work, and the others `assist`."""
    started = time.monotonic()
    folder = RunFolder(out)
    with torch_to_itself(), folder.claimed(mode), caching(plan.data):
        resumed = folder.resumable if mode == "resume" else None
        if resumed and resumed != folder:
            progress.note(f"Going on with the run that is to replace {out}. To give it up, delete {resumed.path}")
        setup = _agreed_setup(plan, resumed, ranks)
        job, origin, digest = setup.job, resume.origin_of(plan, setup, resumed), setup.job.splits.digest()
        finished = resume.left_alone(job.config, origin, digest, resumed) if resumed else None
        ranks.leaders(finished is None)  # tells the others whether there is work
        if finished is not None:
            return _result(finished, job, folder, ranks, 0, started)
        _refuse_to_replace_a_source(job.config, out)
        with folder.writing(resumed) as draft:
            draft.write_config(job.config, origin)
            fitter = Fitter(draft, digest, ranks)
            first, valid = fit_and_validate(setup, fitter)
            run, setup = _refitted(first, setup, fitter)
            run = run if run.heads else language.completed(run, first, setup)
            _record_evaluation(run, valid, job, draft)
            save_run(run, draft)
        return _result(run, job, folder, ranks, fitter.steps, started)


def assist(plan: Plan, ranks: Ranks) -> None:
    """Take a share of each of the leader's steps, and never touch the run's folder."""
    with caching(plan.data):
        setup = _agreed_setup(plan, None, ranks)
    has_work = ranks.leaders(None)
    if has_work:
        fitter = Fitter(None, "", ranks)
        _refitted(fitter.fit(setup), setup, fitter)


def _agreed_setup(plan: Plan, resumed: RunFolder | None, ranks: Ranks) -> Setup:
    job = prepare(resume.as_begun(plan, resumed, ranks))
    setup = set_up(job, job.splits.train)
    resume.check_agreement(setup, ranks)
    return setup


def fit_and_validate(setup: Setup, fitter: Fitter) -> tuple[Run, Evaluation | None]:
    job, run = setup.job, fitter.fit(setup)
    rows = f"{len(job.splits.train):,} training rows"
    if job.splits.valid is None:
        progress.note(f"Fitted on {rows}")
        return run, None
    progress.note(f"Fitted on {rows}, with {len(job.splits.valid):,} for validation")
    if not (job.earlier and job.heads and len(job.splits.valid) < ENOUGH_ROWS):  # else its parent's is the better
        run = calibrated(run, job.config, job.splits.valid)
    return run, evaluate(run, job.splits.valid)


def _refitted(run: Run, setup: Setup, fitter: Fitter) -> tuple[Run, Setup]:
    job = setup.job
    if not (job.config.train.refit and job.splits.valid):
        return run, setup
    rows = Examples.join([job.splits.train, job.splits.valid])
    with progress.quiet():
        setup = set_up(_with_all_labels(job, rows), rows, setup)
    return fitter.fit(setup, first=run), setup


def _with_all_labels(job: Job, rows: Examples) -> Job:
    """A refit also learns the labels that only validation rows have."""
    heads = [
        head
        if isinstance(head, Number)
        else replace(head, labels=[*head.labels, *sorted(set(column.names) - set(head.labels))])
        for head, column in zip(job.heads, rows.labels(), strict=True)
    ]
    return replace(job, heads=heads)


def _refuse_to_replace_a_source(config: Config, out: Path) -> None:
    tables = [embedding.pretrained for part in config.parts if (embedding := embedding_of(part.model))]
    sources = (config.train.init_from, config.train.teacher, *tables)
    if any(source and Path(source).resolve() == out.resolve() for source in sources):
        raise TextnnError(f"{out} is the run that this one starts from. Choose another --out.")


def _record_evaluation(run: Run, valid: Evaluation | None, job: Job, folder: RunFolder) -> None:
    test = evaluate(run, job.splits.test) if job.splits.test else None
    record = {
        "valid": valid and asdict(valid),
        "test": test and asdict(test),
        "samples": [] if run.heads else LanguageModel(run).sample(n=5, max_tokens=60, seed=0),
    }
    write_text(folder / EVALUATION, evaluation_text(record, run, job.config, folder))


def _result(run: Run, job: Job, folder: RunFolder, ranks: Ranks, steps: int, started: float) -> Result:
    record = folder.read_evaluation()
    valid, test = ((record.get(name) or {}).get("figures") for name in ("valid", "test"))
    seconds = time.monotonic() - started
    samples = record.get("samples", [])
    return Result(run, job.config, folder.path, ranks.size, steps, seconds, valid, test, samples, job.lesson)
