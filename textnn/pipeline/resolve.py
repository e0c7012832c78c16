"""The only two places where a config changes: `resolve`, and `fit_to_budget` once the vocabulary is counted.

Neither reads a file or asks the machine anything.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from textnn.config.checking import check
from textnn.config.loading import Settings, differences, overridden
from textnn.config.models import embedding_of
from textnn.config.schema import Config, Part
from textnn.config.section import RECORDED
from textnn.pipeline.recipes import Summary
from textnn.pipeline.recipes.choice import encoder_keys, recipe_for, teachers_validation_share, with_what_they_imply
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

if TYPE_CHECKING:
    from textnn.pipeline.request import Request

FEWEST_ROWS = 100
"""Of a table. With fewer words or n-grams, a model is no use."""
_ALLOWANCE = 1.07  # for the shares of a greater budget that the records of its rows take
_ADAPTABLE = ("dropout", "word_dropout", "drop_connect", "dropout_per", "freeze", "line_start_rate")
_NOT_INHERITED = (
    "device",
    "precision",
    "class_weights",
    "max_steps",
    "max_minutes",
    "max_mb",
    "teacher",
    "transfer_texts",
)
_NEVER_IN_A_RECIPE = ("max_steps", "max_minutes", "patience")
_SET_BY_A_BUDGET = re.compile(r".*\.(max_size|max_subwords|extra_words|bucket|max_words|table_storage)")


def resolve(request: "Request", summary: Summary, has_fast_bfloat16: bool) -> Config:
    """The user's config or a recipe's, with all that `auto` and the flags stand for."""
    config, begun = request.config, request.begun
    if config is None:
        split = {"data.split.valid": teachers_validation_share(summary.rows)} if request.is_a_teacher else {}
        settings = recipe_for(summary, request.pretrained, split | request.overrides)
        config = check(Config, settings, "the recipe, with your overrides")
    changes = encoder_keys(config, request.encoder)
    if config.data.label_type == "auto" and summary.inherited_label_type:
        changes["data.label_type"] = summary.inherited_label_type
    if config.data.nested == "auto" and summary.columns:
        is_single = changes.get("data.label_type", config.data.label_type) in ("auto", "single")
        changes["data.nested"] = begun.data.nested if begun else summary.nested and is_single
    if config.train.precision == "auto":
        changes["train.precision"] = begun.train.precision if begun else "bfloat16" if has_fast_bfloat16 else "float32"
    if begun and config.tokenizer.normalize == "auto":
        changes["tokenizer.normalize"] = begun.tokenizer.normalize
    config = _changed(config, changes)
    if begun and config.train.max_mb:
        differing = differences(config.model_dump(mode="json"), begun.model_dump(mode="json"))
        cuts = {key: then for key, (_, then) in differing.items() if _SET_BY_A_BUDGET.fullmatch(key)}
        config = _changed(config, cuts)
    return config


class Counts(Protocol):
    @property
    def widths(self) -> Mapping[str, int]:
        """The keys that pretrained vectors settle."""

    @property
    def limits(self) -> Mapping[str, int]:
        """The keys that limit a table, and that table's rows now."""

    def megabytes(self, config: Config, storage: str, rows: int | None = None) -> float:
        """An upper bound on the size of the run's files, if no table had more rows than that."""


def fit_to_budget(config: Config, counts: Counts, max_mb: float | None) -> Config:
    """With the widths of its pretrained vectors. If it is too big, with 8-bit weights and one limit on every table."""
    config = _changed(config, counts.widths)
    if max_mb is None or counts.megabytes(config, config.train.table_storage) <= max_mb:
        return config
    limits = range(FEWEST_ROWS, max(FEWEST_ROWS, *counts.limits.values(), 0) + 1)
    fitting = bisect_right(limits, max_mb, key=lambda rows: counts.megabytes(config, "int8", rows))
    if not fitting:
        raise too_small(max_mb, counts.megabytes(config, "int8", FEWEST_ROWS))
    rows = limits[fitting - 1]
    changes: Settings = {key: 0 if "extra_words" in key else rows for key, now in counts.limits.items() if now > rows}
    cuts = [f"at most {rows:,} words or n-grams in a table"] if changes else []
    if not all(part.model.is_counted for part in config.parts):
        changes["train.table_storage"] = "int8"
        cuts.append("8-bit weights")
    progress.note(f"To fit in {max_mb:g} MB: {', and '.join(cuts)}")
    return _changed(config, changes)


def too_small(budget: float, needed: float) -> TextnnError:
    return TextnnError(
        f"this model does not fit in {budget:g} MB. The least that it can meet is --max-mb "
        f"{math.ceil(needed * _ALLOWANCE * 100) / 100:g}. Give that or more, or choose a smaller model."
    )


def _changed(config: Config, changes: Mapping[str, Any]) -> Config:
    if not changes:
        return config
    return check(
        Config, overridden(config.model_dump(mode="json", exclude_unset=True), changes), "the config", RECORDED
    )


# What `resolve` starts from, where that is known before any data is read.


def stated_config(settings: Settings, overrides: Settings, where: str, parent: Config | None) -> Config:
    """With `train.init_from`, these keys go over those of its `parent`. What shapes the weights must stay."""
    if parent is None:
        return check(Config, overridden(settings, overrides), where)
    kept = parent.model_dump(mode="json", include={"tokenizer", "model", "mix", "train", "predict"})
    for part in (kept, *kept["mix"]):
        part["train"] = {key: value for key, value in part["train"].items() if key not in _NOT_INHERITED}
    config = check(Config, overridden(_merged(kept, settings), overrides), where)
    changed = ["mix"] if len(config.mix) != len(parent.mix) else []
    for new, old in zip(config.parts, parent.parts, strict=False):
        keys = differences(_shape(new), _shape(old))
        changed += [new.prefix + key for key in keys if key.split(".")[-1] not in _ADAPTABLE]
    if changed:
        run = config.train.init_from
        raise TextnnError(f"{where}: {changed[0]} differs from that of {run}, whose architecture is kept. Remove it.")
    return config


def recorded_recipe(request: "Request", begun: Config) -> Config | None:
    """What a recipe chose for the run that is resumed, under the user's overrides. None if they ask for another."""
    vectors = [part for part in begun.parts if (own := embedding_of(part.model)) and own.pretrained]
    other_task = request.task == ("classify" if begun.is_language else "lm")
    if other_task or bool(request.pretrained) != bool(vectors or begun.data.pair_vectors):
        return None
    settings = begun.model_dump(mode="json")
    for part in (settings, *settings["mix"]):
        own_keys = {key: value for key, value in part.pop("train").items() if key not in _NEVER_IN_A_RECIPE}
        part |= {"train": own_keys} if own_keys else {}
    changes = with_what_they_imply(request.overrides, settings)
    if request.pretrained:
        changes |= {f"{part.prefix}model.embedding.pretrained": request.pretrained.source for part in vectors}
        changes |= {"data.pair_vectors": request.pretrained.source} if begun.data.pair_vectors else {}
    return check(Config, overridden(settings, changes), "the run's config, with your overrides", RECORDED)


def _shape(part: Part) -> Settings:
    tokenizer = part.tokenizer.model_dump(include={"type", "lowercase", "normalize"})
    return {"model": part.model.model_dump(), "tokenizer": tokenizer}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
