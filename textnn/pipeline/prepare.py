"""From a request and its rows to the context of its first fit: resolve the config, and split."""

from dataclasses import replace

from textnn.config.schema import Config
from textnn.corpus.examples import Examples, made_up
from textnn.corpus.inputs import Data
from textnn.corpus.seen import may_have_seen
from textnn.corpus.splits import Splits
from textnn.corpus.targets import with_numbers
from textnn.objectives import objective_of
from textnn.ops.devices import choose_device, has_fast_bfloat16
from textnn.pipeline.heads import heads_for
from textnn.pipeline.read import Ancestors
from textnn.pipeline.recipes import Summary
from textnn.pipeline.request import Request
from textnn.pipeline.resolve import resolve
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run
from textnn.trainer.context import Context


def resolved(request: Request, summary: Summary) -> Config:
    is_fast = has_fast_bfloat16(choose_device(request.common.train.device))
    config = resolve(request, summary, is_fast)
    if config.train.precision == "bfloat16" and not is_fast:
        progress.warn("this hardware has no fast bfloat16, so train.precision=float32 would be much faster")
    return config


def split(request: Request, config: Config, data: Data, ancestors: Ancestors) -> Context:
    conventions, parent = request.conventions, ancestors.parent
    splits = data.splits(config.data, conventions.fingerprint_version)
    digest = splits.digest()
    if config.data.label_type == "number":
        sides = splits.train, splits.valid, splits.test
        splits = Splits(*(with_numbers(rows, data.columns.label) if rows else rows for rows in sides))  # type: ignore[arg-type]
    if splits.valid is None and splits.train:
        _check_without_validation(config)
    if config.data.label_names:
        splits = replace(splits, train=Examples.join([splits.train, _named_rows(config, data)]))
    context = Context(
        config,
        data.columns,
        heads_for(config, data.columns.label, splits, parent, ancestors.teacher, conventions),
        splits,
        splits.train,
        splits.valid,
        parent=parent,
        parent_config=RunFolder(parent.folder).read_config() if parent and parent.folder else None,
        teacher=ancestors.teacher,
        conventions=conventions,
        digest=digest,
    )
    if parent is None or splits.valid is None or not conventions.minds_ancestors:
        return context
    return validated_on(context, unseen_by(parent, splits.valid), "the run of train.init_from")


def _named_rows(config: Config, data: Data) -> Examples:
    """Each label's description is one more training row, so that a label with no other can be learned."""
    names = config.data.label_names
    if unnamed := [label for label in data.train.labels()[0].names if label not in names]:
        progress.warn(
            f"the rows also have the labels {progress.listing(unnamed)}. Add those to --labels, or correct them"
        )
    empty = {role: cells * len(names) for role, cells in data.columns.empty_row().items() if role.startswith("field")}
    return made_up({"text": list(names.values()), **empty}).with_labels([[name] for name in names])


def unseen_by(run: Run, rows: Examples) -> Examples | None:
    return rows.where(~may_have_seen(run, rows)) or None


def validated_on(context: Context, unseen: Examples | None, ancestor: str) -> Context:
    """Only on the validation rows that an ancestor has not seen, or its labels would reach the score through it."""
    config, splits, valid = context.config, context.splits, context.valid
    assert valid is not None and splits.valid is not None
    if unseen is not None:
        if len(unseen) < len(valid):
            progress.note(
                f"Validating on the {len(unseen):,} of {len(valid):,} held-out rows that {ancestor} has not seen"
            )
        return replace(context, valid=unseen)
    progress.warn(
        f"there is no validation score, since {ancestor} was trained on all {len(valid):,} held-out rows. "
        "For a score, give data.valid or data.test a file of rows that it has not seen"
    )
    chosen = config.data.valid or config.data.split.column is not None or config.data.split.folds
    if chosen and not config.train.refit:
        return replace(context, valid=None)
    rows = Examples.join([splits.train, splits.valid])  # holding them out would serve nothing
    heads = [objective_of(head).extended(own) for head, own in zip(context.heads, splits.valid.labels(), strict=True)]
    return replace(context, heads=heads, splits=Splits(rows, None, splits.test), train=rows, valid=None)


def _check_without_validation(config: Config) -> None:
    trains = [part.train for part in config.parts]
    if any(train.schedule.type == "plateau" for train in trains):
        raise TextnnError("the plateau schedule needs validation rows. Set data.valid or data.split.valid.")
    lost = {
        "early stopping": config.data.split.valid or any(train.patience for train in trains),
        "refit": config.train.refit,
        "fitting of the mixture's weights": config.fits_weights,
        "tuning of thresholds": config.predict.tune_thresholds,
        "threshold for predict.target_precision": config.predict.target_precision,
    }
    if any(lost.values()):
        progress.warn(f"there are no validation rows, so no {', no '.join(name for name in lost if lost[name])}")
