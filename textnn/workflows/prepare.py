"""From a request to a job: read the data, settle the config, and split the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from textnn import progress
from textnn.config.data import DataConfig
from textnn.config.models import CountedConfig
from textnn.config.schema import Config
from textnn.config.training import TrainConfig
from textnn.corpus.examples import Examples, Splits, split
from textnn.corpus.heads import Head, check_labels
from textnn.data.audit import Audit
from textnn.data.reader import Reader
from textnn.data.rows import Columns, Purpose, Source, SplitName
from textnn.errors import TextnnError
from textnn.inference.inputs import as_source
from textnn.recipes import Pretrained
from textnn.recipes.choice import config_for
from textnn.recipes.summary import Summary
from textnn.runs.format import load_run
from textnn.runs.run import Run
from textnn.workflows.pretrained import has_tokenizer
from textnn.workflows.request import Request, asked_type


@dataclass(frozen=True)
class Data:
    """All that the config names, before any rows are held out."""

    columns: Columns
    train: Examples
    valid: Examples | None
    test: Examples | None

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


def prepare(request: Request) -> Job:
    purposes: dict[object, Purpose] = {"classify": "classify", "lm": "language", None: "detect"}
    sources = request.data.train if request.rows is None else [as_source(request.rows)]
    data = read_data(sources, request.data, purposes[request.task])
    if request.config is not None:
        return job_of(request.config, data)
    pretrained = Pretrained(request.pretrained, has_tokenizer(request.pretrained)) if request.pretrained else None
    return job_of(
        config_for(Summary.of(data.train), asked_type(request.overrides), pretrained, request.overrides), data
    )


def read_data(sources: Sequence[Source], config: DataConfig, purpose: Purpose) -> Data:
    first = Reader(sources, config, purpose)
    readers: dict[SplitName, Reader] = {"train": first}
    purpose = "classify" if first.columns.label else "language"
    names: tuple[SplitName, ...] = ("valid", "test")
    for name in names:
        if getattr(config, name):
            readers[name] = Reader(getattr(config, name), config, purpose, first.columns, name)
    audit, found = Audit(first.columns.label), {}
    for name, reader in readers.items():
        for note in reader.notes:
            progress.note(note)
        pieces = []
        with progress.bar("Reading", "rows") as bar:
            for rows in reader:
                audit.add(rows, name)
                pieces.append(Examples.of(rows))
                bar.update(len(rows))
        found[name] = Examples.join(pieces).labelled()
        if not found[name]:
            raise TextnnError(f"no row of data.{name} has a label. Check data.label.")
    for title, column in zip(first.columns.label, found["train"].labels(), strict=True):
        check_labels(title, column, config.max_labels)
    for warning in audit.warnings():
        progress.warn(warning)
    return Data(first.columns, found["train"], found.get("valid"), found.get("test"))


def job_of(config: Config, data: Data) -> Job:
    splits = data.splits(config.data)
    earlier = load_run(Path(config.train.init_from), "cpu") if config.train.init_from else None
    heads = _heads(data, splits, earlier)
    _check_heads(config, heads)
    if splits.valid is None:
        _check_without_validation(config)
    return Job(config, data.columns, splits, heads, earlier)


def _heads(data: Data, splits: Splits, earlier: Run | None) -> list[Head]:
    names = data.columns.label
    if earlier is not None and len(earlier.heads) != len(names):
        raise TextnnError(
            f"the run of train.init_from has {progress.counted(len(earlier.heads), 'head')}, and the data "
            f"{progress.counted(len(names), 'label column')}. Name as many with data.label."
        )
    trained = Examples.join([splits.train, splits.valid]) if splits.valid else splits.train
    heads = []
    for place, (name, own, both) in enumerate(zip(names, splits.train.labels(), trained.labels(), strict=True)):
        known = earlier.heads[place] if earlier else Head(name, [])
        head = Head(name, list(dict.fromkeys([*known.labels, *sorted(own.lexicon)])))
        if len(head.labels) < 2:
            raise TextnnError(f"the training rows hold fewer than two labels of {name!r}. Check data.split.")
        heads.append(replace(head, multi_label=known.multi_label or bool((both.texts.lengths > 1).any())))
    return heads


def _check_heads(config: Config, heads: Sequence[Head]) -> None:
    labels = {label for head in heads for label in head.labels}
    multi_label = any(h.multi_label for h in heads)
    if config.predict.tune_thresholds and not multi_label:
        raise TextnnError("predict.tune_thresholds has no effect, as no row has several labels. Remove it.")
    for part in config.parts:
        if multi_label and isinstance(part.model, CountedConfig):
            raise TextnnError(f"{part.prefix}model.type: naive_bayes can't give a row several labels. Use linear.")
        weights = part.train.class_weights
        if isinstance(weights, dict) and (unknown := weights.keys() - labels):
            raise TextnnError(
                f"{part.prefix}train.class_weights names {progress.listing(sorted(unknown))}, which no training "
                f"row has. The labels are {progress.listing(sorted(labels))}."
            )


def _check_without_validation(config: Config) -> None:
    trains: list[TrainConfig] = [part.train for part in config.parts]
    if any(train.schedule.type == "plateau" for train in trains):
        raise TextnnError("the plateau schedule needs validation rows. Set data.valid or data.split.valid.")
    lost = {
        "early stopping": config.data.split.valid or any(train.patience for train in trains),
        "refit": config.train.refit,
        "fitting of the mixture's weights": config.is_language and config.mix and config.mix[0].weight is None,
        "tuning of thresholds": config.predict.tune_thresholds,
    }
    if any(lost.values()):
        progress.warn(f"there are no validation rows, so no {', no '.join(name for name in lost if lost[name])}")
