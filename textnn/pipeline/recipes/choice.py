"""Choosing a recipe, and laying a user's overrides over it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from textnn.config.loading import Settings, overridden
from textnn.config.registry import LOSSES
from textnn.config.schema import Config
from textnn.config.starters import starter
from textnn.config.training import LABEL_METRICS, RUN_WIDE
from textnn.pipeline.recipes import Pretrained, Recipe, Summary, held_out_share
from textnn.pipeline.recipes.classifier import classifier_recipe
from textnn.pipeline.recipes.fasttext import fasttext_recipe
from textnn.pipeline.recipes.language import language_recipe, language_tokenizer, on_all_the_text
from textnn.runtime import progress

_FOR_CLASSES = re.compile(r"data\.label_type|train\.(loss|label_smoothing|class_weights)|predict\.tune_thresholds")
_STUDENTS_VALIDATION_ROWS = 2000


def recipe_for(data: Summary, pretrained: Pretrained | None, overrides: Settings) -> Settings:
    """With the user's overrides."""
    kind = asked_type(overrides)
    data, overrides = _with_label_type(data, overrides)
    if data.pool:  # the model is sized for all the rows, and validated on those with true labels
        overrides = {"data.split.valid": held_out_share(_STUDENTS_VALIDATION_ROWS, data.rows), **overrides}
        data = replace(data, rows=data.rows + data.pool)
    if str(kind).lower() == "fasttext":
        recipe = fasttext_recipe(data)
    elif kind is not None:
        recipe = _starter_recipe(data, kind, pretrained)
        recipe = on_all_the_text(recipe, data, overrides) if str(kind).lower() == "kneser_ney" else recipe
    elif data.labels:
        recipe = classifier_recipe(data, pretrained, overridden({"train": {}}, overrides)["train"].get("max_mb"))
    else:
        recipe = language_recipe(data, pretrained, overrides)
    progress.note(f"Recipe: {recipe.description}")
    given = overridden({}, {key: value for key, value in overrides.items() if key.startswith("tokenizer")})
    for part, cut in product(recipe.settings.get("mix", []), ("min_count", "max_size")):
        if isinstance(given.get("tokenizer"), dict) and cut in given["tokenizer"]:
            part.get("tokenizer", {}).pop(cut, None)  # the user's cut of the vocabulary replaces a part's own
    return overridden(recipe.settings, with_what_they_imply(overrides, recipe.settings))


def asked_type(overrides: Settings) -> Any:
    """The type of model, if the user named one."""
    model = overrides.get("model")
    return overrides.get("model.type", model.get("type") if isinstance(model, Mapping) else None)


def encoder_keys(config: Config, source: str | None) -> Settings:
    """What `--encoder` changes: the source of the config's transformer, or else a new part, the last."""
    if source is None:
        return {}
    transformers = [part for part in config.parts if part.model.type == "transformer"]
    if transformers:
        others = [part for part in transformers if getattr(part.model, "encoder", None) != source]
        return {f"{part.prefix}model.encoder": source for part in others}
    mix = [extra.model_dump(mode="json", exclude_unset=True) for extra in config.mix]
    return {"mix": [*mix, {"model": {"type": "transformer", "encoder": source}, "weight": "fitted"}]}


def _with_label_type(data: Summary, overrides: Settings) -> tuple[Summary, Settings]:
    """Plainly continuous labels are numbers, unless the user's keys ask for classes."""
    given = overridden({"data": {}}, {key: value for key, value in overrides.items() if key.startswith("data")})
    kind = str(given["data"].get("label_type", "auto")).lower()
    for_classes = [key for key, value in overrides.items() if _FOR_CLASSES.match(key) and _asks_for_classes(value)]
    for_classes += [key for key, value in overrides.items() if value in ("naive_bayes", *LABEL_METRICS)]
    if kind == "auto" and data.inherited_label_type:
        kind = data.inherited_label_type
    elif kind == "auto" and data.continuous and not for_classes:
        progress.note(
            f"The values of {progress.listing(map(repr, data.columns))} are continuous, so the model will predict a "
            "number (data.label_type=single takes them for classes)"
        )
        kind, overrides = "number", {**overrides, "data.label_type": "number"}
    if kind == "number":
        return replace(data, numbers=True, multi_label=False, labels=len(data.columns)), overrides
    return replace(data, multi_label=data.multi_label if kind == "auto" else kind == "multi"), overrides


def _asks_for_classes(value: object) -> bool:
    """A user's own loss may be one for numbers."""
    return value != "auto" and not (isinstance(value, str) and value in LOSSES)


def _starter_recipe(data: Summary, kind: str, pretrained: Pretrained | None) -> Recipe:
    settings = starter(kind)
    settings["tokenizer"] = {} if data.labels else language_tokenizer(data)[1]
    if data.numbers:
        settings.get("train", {}).pop("label_smoothing", None)
    if pretrained:
        settings["model"]["embedding"] = {"pretrained": pretrained.source}
        settings["tokenizer"] |= pretrained.tokenizer
    return Recipe(f"the config of `textnn init --model {kind}`", settings)


def with_what_they_imply(overrides: Settings, recipe: Settings) -> Settings:
    """A recipe's own keys give way to the user's, and a `train` key reaches every part that is trained."""
    implied: Settings = {}
    if overrides.get("train.loss", "cross_entropy") != "cross_entropy":
        implied["train.label_smoothing"] = 0
    schedule = overrides.get("train.schedule.type") or (overrides.get("train.schedule") or {}).get("type")
    if overrides.get("train.patience") or schedule == "plateau":
        implied["train.metric"] = "auto"
    shared = {
        f"mix.{number}.{key}": value
        for number, part in enumerate([] if "mix" in overrides else recipe.get("mix", []))
        for key, value in (implied | overrides).items()
        if "train" in part and key.startswith("train.") and key.split(".")[1] not in RUN_WIDE
        if "cost" not in part["model"] or key == "train.class_weights"
    }
    return shared | implied | overrides
