"""From a plan to a job: read the data, settle the config, and split the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from textnn.config.schema import Config
from textnn.corpus.inputs import Data, read_data
from textnn.corpus.splits import Splits
from textnn.data.rows import Columns, Purpose
from textnn.models.ops.devices import choose_device, has_fast_bfloat16
from textnn.runs.format import load_run
from textnn.runs.upgrade import CURRENT, Conventions
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head
from textnn.runtime.run import Run
from textnn.training.inherit import warn_of_overlap
from textnn.training.labels import heads_for, label_type, with_label_type
from textnn.training.plan import Plan, asked_type, with_encoder
from textnn.training.pretrained import has_tokenizer
from textnn.training.recipes import Pretrained, held_out_share
from textnn.training.recipes.choice import config_for
from textnn.training.recipes.summary import Summary
from textnn.training.teacher import Lesson, teach

_STUDENTS_VALIDATION_ROWS = 2000


@dataclass(frozen=True)
class Job:
    config: Config
    columns: Columns
    splits: Splits
    heads: Sequence[Head]
    earlier: Run | None
    """The run of `train.init_from`."""
    lesson: Lesson | None = None
    """What `train.teacher` gave."""
    budgeted_epochs: int = 0
    """Those whose log `train.max_mb` leaves room for."""


def prepare(plan: Plan) -> Job:
    purposes: dict[object, Purpose] = {"classify": "classify", "lm": "language", None: "detect"}
    earlier = earlier_run(plan.config) if plan.config else None
    data = read_data(plan.data, purposes[plan.task], plan.objects, earlier)
    job = job_of(
        with_encoder(plan.config or _recipe(plan, data), plan.encoder), data, earlier, plan.begun, plan.conventions
    )
    return replace(job, budgeted_epochs=plan.budgeted_epochs or job.budgeted_epochs)


def earlier_run(config: Config) -> Run | None:
    return load_run(Path(config.train.init_from), "cpu") if config.train.init_from else None


def _recipe(plan: Plan, data: Data) -> Config:
    pretrained = Pretrained(plan.pretrained, has_tokenizer(plan.pretrained)) if plan.pretrained else None
    overrides = with_label_type(plan.overrides, data.columns.label, data.train)
    kind = overrides.get("data.label_type", plan.data.label_type)
    sides = [rows for rows in (data.train, data.valid) if rows]
    several = kind == "auto" and any(label_type(column, sides) == "multi" for column in range(len(data.columns.label)))
    summary = Summary.of(data.train, "multi" if several else kind)
    if data.pool is not None:  # the model is sized for all the rows, and validated on those with true labels
        overrides = {"data.split.valid": held_out_share(_STUDENTS_VALIDATION_ROWS, summary.rows), **overrides}
        summary = replace(summary, rows=summary.rows + len(data.pool))
    return config_for(summary, asked_type(overrides), pretrained, overrides)


def job_of(
    config: Config,
    data: Data,
    earlier: Run | None,
    begun: Config | None = None,
    conventions: Conventions = CURRENT,
) -> Job:
    config = _with_precision(config, begun.train.precision if begun else None)
    if begun and config.tokenizer.normalize == "auto":
        tokenizer = config.tokenizer.model_copy(update={"normalize": begun.tokenizer.normalize})
        config = config.model_copy(update={"tokenizer": tokenizer})
    splits = data.splits(config.data, conventions.fingerprint_version)
    if earlier is not None:
        warn_of_overlap(earlier, splits.valid, "validation")
        warn_of_overlap(earlier, splits.test, "test")
    heads = heads_for(config, data.columns.label, splits, earlier)
    if splits.valid is None:
        _check_without_validation(config)
    if lesson := teach(config, data.pool, splits, heads, conventions.fingerprint_version):
        splits, heads = lesson.splits, lesson.heads
    epochs = sum(part.train.epochs for part in config.parts if part.is_stepped) * (1 + config.train.refit)
    return Job(config, data.columns, splits, heads, earlier, lesson, epochs)


def _with_precision(config: Config, recorded: str | None) -> Config:
    fast = has_fast_bfloat16(choose_device(config.train.device))
    precision: str = config.train.precision
    if precision == "auto":
        precision = recorded or ("bfloat16" if fast else "float32")
    if precision == "bfloat16" and not fast:
        progress.warn("this hardware has no fast bfloat16, so train.precision=float32 would be much faster")
    return config.model_copy(update={"train": config.train.model_copy(update={"precision": precision})})


def _check_without_validation(config: Config) -> None:
    trains = [part.train for part in config.parts]
    if any(train.schedule.type == "plateau" for train in trains):
        raise TextnnError("the plateau schedule needs validation rows. Set data.valid or data.split.valid.")
    lost = {
        "early stopping": config.data.split.valid or any(train.patience for train in trains),
        "refit": config.train.refit,
        "fitting of the mixture's weights": config.fits_weights,
        "tuning of thresholds": config.predict.tune_thresholds,
    }
    if any(lost.values()):
        progress.warn(f"there are no validation rows, so no {', no '.join(name for name in lost if lost[name])}")
