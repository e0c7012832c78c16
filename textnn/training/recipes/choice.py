"""Choosing a recipe, and laying a user's overrides over it."""

from itertools import product

from textnn.config.checking import check
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Config
from textnn.config.starters import starter
from textnn.config.training import RUN_WIDE
from textnn.runtime import progress
from textnn.training.fasttext import fasttext_recipe
from textnn.training.recipes import Pretrained, Recipe
from textnn.training.recipes.classifier import classifier_recipe
from textnn.training.recipes.language import language_recipe, language_tokenizer, on_all_the_text
from textnn.training.recipes.summary import Summary


def config_for(data: Summary, kind: str | None, pretrained: Pretrained | None, overrides: Settings) -> Config:
    """`kind` is the type of model, if the user named one."""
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
    settings = overridden(recipe.settings, with_what_they_imply(overrides, recipe.settings))
    return check(Config, settings, "the recipe, with your overrides")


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
