"""The default language model: a feed-forward network. docs/recipes.md gives the rules."""

from typing import Any

from textnn.training.recipes import Pretrained, Recipe, held_out_share
from textnn.training.recipes.summary import Summary

TRAINED_TOKENS = 4_000_000
"""Epochs are chosen so that training reads about this many tokens."""


def is_word_list(data: Summary) -> bool:
    return data.words_per_row < 3 and data.characters_per_row < 40


def language_tokenizer(data: Summary) -> tuple[str, dict[str, Any]]:
    if is_word_list(data):
        return "short lines, so characters", {"type": "character", "lowercase": False}
    cuts = {"min_count": 1 if data.has_unknowns or data.words < 2000 else 2, "max_size": 50_000}
    if data.tokenised:
        return "already tokenised, so its own tokens", {"type": "whitespace", "lowercase": False, **cuts}
    return "prose, so words", {"type": "word", "lowercase": False, **cuts}


def language_recipe(data: Summary, pretrained: Pretrained | None) -> Recipe:
    reason, tokenizer = language_tokenizer(data)
    names = is_word_list(data)
    tokens = data.rows * (1 + (data.characters_per_row if names else data.words_per_row))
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
    model |= {"context": 12} if names else {"context": 4, "history": 64, "across_lines": True}
    train = {
        "epochs": max(1, min(8, round(TRAINED_TOKENS / tokens))),
        "batch_size": 1024 if tokens > 300_000 else 256 if tokens > 10_000 else 32,
        "optimizer": {"type": "adamw", "lr": 5e-3, "betas": [0.9, 0.99], "weight_decay": 0.15},
        "schedule": {"type": "linear", "warmup_steps": 100},
        "softmax": "exact" if names else "sampled",
        "sparse_updates": False,
    }
    settings = {
        "data": {"split": {"valid": held_out_share(50_000, tokens)}},
        "tokenizer": tokenizer | (pretrained.tokenizer if pretrained else {}),
        "model": model,
        "train": train,
    }
    return Recipe(f"{data.rows:,} lines, about {tokens:,.0f} tokens; {reason}: a feed-forward network", settings)
