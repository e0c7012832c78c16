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
_MOST_TRANSFER_TEXTS, _TRANSFER_TEXTS_A_ROW, _MOST_MADE_UP_WORDS = 30_000, 20, 48


def recipe_for(data: Summary, pretrained: Pretrained | None, overrides: Settings) -> Settings:
    """With the user's overrides."""
    kind = asked_type(overrides) or ("transformer" if data.from_names else None)
    data, overrides = _with_label_type(data, overrides)
    if data.pool or data.has_encoder_teacher or overrides.get("train.transfer_texts"):
        data, overrides = _of_a_student(data, overrides)
    if str(kind).lower() == "fasttext":
        recipe = fasttext_recipe(data)
    elif kind is not None:
        recipe = _starter_recipe(data, kind, pretrained)
        recipe = on_all_the_text(recipe, data, overrides) if str(kind).lower() == "kneser_ney" else recipe
    elif data.labels:
        max_mb = overridden({"train": {}}, overrides)["train"].get("max_mb")
        names_a_part = any(key.startswith("mix.") for key in overrides)
        recipe = classifier_recipe(data, pretrained, max_mb, may_skip=not names_a_part)
    else:
        recipe = language_recipe(data, pretrained, overrides)
    progress.detail(f"Recipe: {recipe.description}")
    given = overridden({}, {key: value for key, value in overrides.items() if key.startswith("tokenizer")})
    for part, cut in product(recipe.settings.get("mix", []), ("min_count", "max_size")):
        if isinstance(given.get("tokenizer"), dict) and cut in given["tokenizer"]:
            part.get("tokenizer", {}).pop(cut, None)  # the user's cut of the vocabulary replaces a part's own
    return overridden(recipe.settings, with_what_they_imply(overrides, recipe.settings))


def teachers_validation_share(rows: int) -> float:
    """Of a student's labelled rows, and so of its own teacher's."""
    return held_out_share(_STUDENTS_VALIDATION_ROWS, max(1, rows))


def _of_a_student(data: Summary, overrides: Settings) -> tuple[Summary, Settings]:
    """It is sized for all its rows, and validated on those with true labels. A real text is worth three made up."""
    wanted = min(_MOST_TRANSFER_TEXTS - 3 * data.pool, _TRANSFER_TEXTS_A_ROW * (data.rows + data.pool))
    transfer = max(0, wanted) if data.has_encoder_teacher and not data.is_pair else 0
    overrides = {
        "data.split.valid": teachers_validation_share(data.rows),
        "train.transfer_texts": transfer,
        **overrides,
    }
    made_up = overrides["train.transfer_texts"] if isinstance(overrides["train.transfer_texts"], int) else 0
    words = (data.rows + data.pool) * data.words_per_row + made_up * min(
        data.words_per_row, _MOST_MADE_UP_WORDS
    ) * 2 / 3
    pool = data.pool + made_up
    return replace(data, rows=data.rows + pool, pool=pool, words_per_row=words / (data.rows + pool)), overrides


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
    if pretrained and data.is_pair:
        settings["data"] = settings.get("data", {}) | {"pair_vectors": pretrained.source}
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
