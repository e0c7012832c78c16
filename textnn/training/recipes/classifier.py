"""The default classifier: small models trained apart, whose logits are added. docs/recipes.md gives the rules."""

from textnn.config.loading import Settings
from textnn.training.recipes import Pretrained, Recipe, held_out_share
from textnn.training.recipes.summary import Summary

SMALL_WORDS = 400_000
"""Up to here there is time for everything, twice: once to validate, and once on all rows."""
MEDIUM_WORDS = 1_500_000
LONG_TEXT_WORDS = 100
MOST_BAYES_WORK = 3e8
"""Words times labels, which its counts grow with."""
TABLE_NUMBERS = 12_000_000
"""What the bags' tables may hold together, which bounds the model's size."""


def classifier_recipe(data: Summary, pretrained: Pretrained | None) -> Recipe:
    medium = data.words <= MEDIUM_WORDS
    refit = data.words <= SMALL_WORDS or _has_few_rows(data)
    width = 16 if data.labels <= 6 else 32 if data.labels <= 30 else 64
    features = _features(data, width, characters=medium)
    bag = _bag(data, features, width)
    parts = {"a bag of n-grams": (1.0, bag)}
    if pretrained is not None:
        parts["a CNN on the pretrained table"] = (3.0, _table_cnn(data, pretrained))
    elif medium and data.words_per_row <= LONG_TEXT_WORDS:
        parts["a small CNN"] = (1.0, _small_cnn(data))
    if not (data.multi_label or data.numbers) and data.words * min(data.labels, 100) < MOST_BAYES_WORK:
        bayes = {"model": {"type": "naive_bayes", "alpha": 0.03, "features": features}}
        parts["naive Bayes"] = (0.35 if medium else 0.2, bayes)
    held_out = 1000 if not medium and data.labels <= 10 else max(2000, 2 * data.labels)
    settings = {
        "data": {"split": {"valid": held_out_share(held_out, data.rows)}},
        "model": bag["model"],
        "train": {**bag["train"], "refit": refit, "table_storage": "float16"},
        "mix": [{"weight": weight, **part} for weight, part in list(parts.values())[1:]],
        "predict": {"tune_thresholds": data.multi_label},
    }
    shape = f"{data.rows:,} rows of about {data.words_per_row:.0f} words, {data.labels:,} labels"
    fitting = "validated, then refitted on all rows" if refit else "fitted once"
    return Recipe(f"{shape}: {' + '.join(parts)}, {fitting}", settings)


def _has_few_rows(data: Summary) -> bool:
    """Long texts make many words of few rows, and every one of those rows still counts."""
    return data.rows <= 15_000 and data.words <= 4 * MEDIUM_WORDS


def _features(data: Summary, width: int, characters: bool) -> list[Settings]:
    rows = TABLE_NUMBERS // width
    words: Settings = {"type": "word_ngrams", "weighting": "tfidf", "sizes": [1, 2, 3]}
    if not characters:
        return [words | {"min_count": 3, "max_size": min(rows, 500_000)}]
    letters = {"type": "char_ngrams", "weighting": "tfidf", "sizes": [2, 3, 4, 5], "scale": 0.7}
    return [words | {"skips": [2, 3], "max_size": rows * 3 // 4}, letters | {"max_size": rows // 4}]


def _bag(data: Summary, features: list[Settings], width: int) -> Settings:
    weighting = {"idf_power": 0.5, "label_ratio": not (data.multi_label or data.numbers), "dropout": 0.5}
    model = {
        "type": "dan",
        "words": False,
        "features": [bag | weighting for bag in features],
        "embedding": {"dim": width, "scale": 0},
        "hidden": [256],
        "shortcut": True,
        "dropout": 0.3 if data.labels <= 30 else 0.1,
    }
    epochs = 6 if data.words <= MEDIUM_WORDS or _has_few_rows(data) else 3
    return {"model": model, "train": _training(data, epochs, 2e-3, 1.0, 0.3)}


def _small_cnn(data: Summary) -> Settings:
    embedding = {"dim": 64, "init": "normal", "dropout": 0.1, "subwords": [3, 4, 5], "max_subwords": 60_000}
    return {
        "model": _cnn(embedding, word_dropout=0.2),
        "tokenizer": {"max_size": 50_000},
        "train": _training(data, 6 if data.words <= SMALL_WORDS else 3, 4e-3, 0.01, 0.1),
    }


def _table_cnn(data: Summary, pretrained: Pretrained) -> Settings:
    embedding = {"pretrained": pretrained.source, "freeze": True, "rescale": True, "scale": 0.2, "extra_words": 40_000}
    return {
        "model": _cnn(embedding | {"dropout": 0.3}, word_dropout=0.1),
        "tokenizer": {"max_size": 40_000} | pretrained.tokenizer,
        "train": _training(data, 8 if data.words <= MEDIUM_WORDS else 3, 3e-3, 0.1, 0.1),
    }


def _cnn(embedding: Settings, word_dropout: float) -> Settings:
    return {"type": "cnn", "embedding": embedding, "widths": [1, 2, 3], "word_dropout": word_dropout, "dropout": 0.5}


def _training(data: Summary, epochs: int, lr: float, weight_decay: float, table_lr: float) -> Settings:
    """Small data gets small batches and more epochs, so that there are always some hundreds of steps."""
    batch_size = 16 if data.rows < 1000 else 64 if data.rows < 200_000 else 512
    return {
        "epochs": max(epochs, min(30, 250 * batch_size // data.rows)),
        "batch_size": batch_size,
        "optimizer": {"type": "adamw", "lr": lr, "weight_decay": weight_decay},
        "table_optimizer": {"type": "adagrad", "lr": table_lr, "rowwise": True},
        "schedule": {"type": "linear"},
        "label_smoothing": 0.0 if data.multi_label or data.numbers else 0.1,
        "metric": "last",
    }
