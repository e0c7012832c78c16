"""From a plan to a job: read the data, settle the config, and split the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from textnn.config.data import DataConfig
from textnn.config.schema import Config
from textnn.config.training import TrainConfig
from textnn.corpus.audit import Audit
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import as_source
from textnn.corpus.reading import read_examples
from textnn.corpus.splitting import Splits, split
from textnn.data.rows import Columns, Purpose, Source, SplitName
from textnn.runs.format import load_run
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head
from textnn.runtime.run import Run
from textnn.runtime.tokenizer import Tokens
from textnn.training.encoding import with_encoder
from textnn.training.labels import heads_for, with_label_type
from textnn.training.plan import Plan, asked_type
from textnn.training.pretrained import has_tokenizer
from textnn.training.recipes import Pretrained, held_out_share
from textnn.training.recipes.choice import config_for
from textnn.training.recipes.summary import Summary
from textnn.training.teacher import Lesson, read_pool, teach

_ROWS_TO_KNOW_AN_ID = 50
_STUDENTS_VALIDATION_ROWS = 2000


@dataclass(frozen=True)
class Data:
    """All that the config names, before any rows are held out."""

    columns: Columns
    train: Examples
    valid: Examples | None
    test: Examples | None
    config: DataConfig

    @cached_property
    def pool(self) -> Examples | None:
        return read_pool(self.config, self.columns)

    def splits(self, config: DataConfig) -> Splits:
        return split(self.train, self.valid, self.test, config)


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


def prepare(plan: Plan) -> Job:
    purposes: dict[object, Purpose] = {"classify": "classify", "lm": "language", None: "detect"}
    sources = plan.data.train if plan.rows is None else [as_source(plan.rows)]
    data = read_data(sources, plan.data, purposes[plan.task])
    return job_of(with_encoder(plan.config or _recipe(plan, data), plan.encoder), data)


def _recipe(plan: Plan, data: Data) -> Config:
    pretrained = Pretrained(plan.pretrained, has_tokenizer(plan.pretrained)) if plan.pretrained else None
    overrides = with_label_type(plan.overrides, data.columns.label, data.train)
    summary = Summary.of(data.train, overrides.get("data.label_type", plan.data.label_type))
    if data.pool is not None:  # the model is sized for all the rows, and validated on those with true labels
        overrides = {"data.split.valid": held_out_share(_STUDENTS_VALIDATION_ROWS, summary.rows), **overrides}
        summary = replace(summary, rows=summary.rows + len(data.pool))
    return config_for(summary, asked_type(overrides), pretrained, overrides)


def read_data(sources: Sequence[Source], config: DataConfig, purpose: Purpose) -> Data:
    found: dict[SplitName, Examples] = {}
    columns, found["train"] = read_examples(sources, config, purpose)
    names: tuple[SplitName, ...] = ("valid", "test")
    for name in names:
        if given := getattr(config, name):
            _, found[name] = read_examples(given, config, "classify" if columns.label else "language", columns, name)
    cache = found["train"].cache
    if cache.folder is not None:
        cache = cache.at("audit", *((name, rows.identity) for name, rows in found.items()))
    warnings = cache.value(lambda: _audit(found, columns, config.max_labels)) if columns.label else []
    for name, rows in found.items():
        found[name] = rows.labelled()
        if not found[name]:
            raise TextnnError(f"no row of data.{name} has a label. Check data.label.")
    for title, column in zip(columns.label, found["train"].labels(), strict=True):
        check_labels(title, column, config.max_labels)
    for warning in warnings:
        progress.warn(warning)
    return Data(columns, found["train"], found.get("valid"), found.get("test"), config)


def _audit(found: dict[SplitName, Examples], columns: Columns, max_labels: int) -> list[str]:
    audit = Audit(columns.label, found["train"].cache.folder)
    for name, rows in found.items():
        for piece in rows.pieces("Checking"):
            audit.add(piece.table, name)
            for place, title in enumerate(columns.label if rows.is_cached else ()):
                check_label_count(title, len(audit.labels["train", place]), max_labels)  # before ids fill memory
    return audit.warnings()


def check_labels(name: str, column: Tokens, max_labels: int) -> None:
    """Refuse a column that no classifier could learn."""
    distinct = len(column.lexicon)
    rows = int((column.texts.lengths > 0).sum())
    if distinct < 2:
        found = f"only one label, {column.lexicon[0]!r:.60}" if distinct else "no labels"
        raise TextnnError(f"the column {name!r} has {found}. A classifier needs two: check data.label.")
    if rows >= _ROWS_TO_KNOW_AN_ID and distinct > 0.9 * len(column.texts.ids):
        raise TextnnError(
            f"the column {name!r} has {distinct:,} distinct values in {rows:,} rows, so it looks like an id. "
            "Name the label column with data.label."
        )
    check_label_count(name, distinct, max_labels)


def check_label_count(name: str, distinct: int, max_labels: int) -> None:
    if distinct > max_labels:
        raise TextnnError(
            f"the column {name!r} has at least {distinct:,} labels, over the limit of {max_labels:,}. "
            "Check data.label, or raise data.max_labels."
        )


def job_of(config: Config, data: Data) -> Job:
    splits = data.splits(config.data)
    earlier = load_run(Path(config.train.init_from), "cpu") if config.train.init_from else None
    heads = heads_for(config, data.columns.label, splits, earlier)
    if splits.valid is None:
        _check_without_validation(config)
    if lesson := teach(config, data.pool, splits, heads):
        splits, heads = lesson.splits, lesson.heads
    return Job(config, data.columns, splits, heads, earlier, lesson)


def _check_without_validation(config: Config) -> None:
    trains: list[TrainConfig] = [part.train for part in config.parts]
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
