"""The default language model: a feed-forward network. docs/recipes.md gives the rules."""

from typing import Any

from textnn.config.loading import Settings
from textnn.pipeline.recipes import Pretrained, Recipe, Summary, held_out_share

TRAINED_TOKENS = 5_000_000
"""Epochs are chosen so that training reads about this many tokens."""
LARGE_TOKENS = 2_000_000
"""From here a network has too few epochs to overfit, so it is wider and less restrained."""
RECOUNTED_TOKENS = 20_000_000
VALID_TOKENS = 50_000


def is_word_list(data: Summary) -> bool:
    return data.words_per_row < 3 and data.characters_per_row < 40


def language_tokenizer(data: Summary) -> tuple[str, dict[str, Any]]:
    if is_word_list(data):
        return "short lines, so characters", {"type": "character", "lowercase": False}
    cuts = {"min_count": 1 if data.has_unknowns or data.words < 2000 else 2, "max_size": 50_000}
    if data.tokenised:
        return "already tokenised, so its own tokens", {"type": "whitespace", "lowercase": False, **cuts}
    return "prose, so words", {"type": "word", "lowercase": False, **cuts}


def language_recipe(data: Summary, pretrained: Pretrained | None, overrides: Settings) -> Recipe:
    reason, tokenizer = language_tokenizer(data)
    names, tokens = is_word_list(data), _tokens(data)
    embedding = {"init": "normal", "scale": 0.05}
    embedding |= {"pretrained": pretrained.source, "rescale": True} if pretrained else {"dim": 32 if names else 128}
    model = {
        "type": "ngram_lm",
        "embedding": embedding,
        "tied": True,
        "unigram_bias": True,
        "hidden": [256],
        "gated": True,
        "activation": "gelu",
        "residual": True,
        "layer_norm": True,
        "dropout": 0.1 if tokens > 300_000 else 0.25,
    }
    optimizer = {"type": "adamw", "lr": 5e-3, "betas": [0.9, 0.99], "weight_decay": 0.15}
    train = {
        "epochs": max(1, min(8, round(TRAINED_TOKENS / tokens))),
        "batch_size": 1024 if tokens > 300_000 else 256 if tokens > 10_000 else 32,
        "optimizer": optimizer,
        "schedule": {"type": "linear", "warmup_steps": 100},
        "softmax": "exact" if names else "sampled",
        "sparse_updates": False,
    }
    if names:
        model |= {"hidden": [128], "context": 10, "dropout": 0.1 if tokens > 100_000 else 0.25}
    elif tokens >= LARGE_TOKENS:
        model |= {"context": 4, "history": 64, "across_lines": True}
    else:
        model |= {"hidden": [192], "context": 3, "history": 32, "across_lines": True}
        optimizer |= {"lr": 6e-3, "weight_decay": 0.25}
        # Each of these would be refused beside an override that leaves it without effect.
        model |= {"decay": 0.9} if overrides.get("model.history", True) else {}
        model |= {"line_start_rate": 0.45} if "model.across_lines" not in overrides else {}
        train |= {"negatives": 512} if overrides.get("train.softmax", "sampled") == "sampled" else {}
    settings: Settings = {
        "data": {"split": {"valid": held_out_share(VALID_TOKENS, tokens)}},
        "tokenizer": tokenizer | (pretrained.tokenizer if pretrained else {}),
        "model": model,
        "train": train,
        "predict": {"cache": 0 if names else 2000},
    }
    kinds = "a feed-forward network"
    if names and not overrides.get("train.max_mb"):  # a counted model's size can't be planned
        settings["mix"] = [{"model": {"type": "kneser_ney", "order": 6}}]
        kinds += " and a 6-gram"
    return Recipe(f"{data.rows:,} lines, about {tokens:,.0f} tokens; {reason}: {kinds}", settings)


def on_all_the_text(counted: Recipe, data: Summary, overrides: Settings) -> Recipe:
    """A counted model takes back the held-out lines, unless the user chose them or they are too few to matter."""
    chosen = any(key.startswith(("data.valid", "data.split.column", "data.split.fold")) for key in overrides)
    if chosen or data.rows < 2:
        return counted
    if _tokens(data) > RECOUNTED_TOKENS:
        split = {"valid": held_out_share(VALID_TOKENS, _tokens(data))}
        return Recipe(f"{counted.description}, with little held out", counted.settings | {"data": {"split": split}})
    refit = overrides.get("data.split.valid") != 0
    return Recipe(f"{counted.description}, counted on all the text", counted.settings | {"train": {"refit": refit}})


def _tokens(data: Summary) -> float:
    return data.rows * (1 + (data.characters_per_row if is_word_list(data) else data.words_per_row))
