"""The default classifier: small models trained apart, whose logits are added. docs/recipes.md gives the rules."""

from dataclasses import replace

from textnn.config.loading import Settings
from textnn.pipeline.recipes import Pretrained, Recipe, Summary, held_out_share

SMALL_WORDS = 400_000
"""Up to here there is time for everything, twice: once to validate, and once on all rows."""
MEDIUM_WORDS = 1_500_000
SHORT_TEXT_WORDS, LONG_TEXT_WORDS = 25, 100
FEW_LABELS, MANY_LABELS = 10, 30
MANY_ROWS = 8000
MOST_BAYES_WORK = 3e8
"""Words times labels, which its counts grow with."""
MOST_SOLVED_WORDS, MOST_SOLVED_LABELS, MOST_SOLVED_LOGITS = 12_000_000, 300, 10_000_000
"""The solver holds all the rows in memory, with four numbers for each row and label."""
TABLE_NUMBERS = 12_000_000
"""What the tables of the bag and the linear part may hold together, which bounds the model's size."""
MOST_COUNTED_CHARACTERS = 500_000
"""Naive Bayes's counts are sparse, so it can keep rare n-grams that the tables have no room for."""
TIGHT_MB, ROOMY_MB = 3, 8
"""Under the first, a budget buys more in n-grams than in width. From the second, there is room for every part."""


def classifier_recipe(
    data: Summary, pretrained: Pretrained | None, max_mb: float | None = None, may_skip: bool = False
) -> Recipe:
    """`may_skip` lets it leave out a part that there is room for, but that the counts say can't help."""
    medium = data.words <= MEDIUM_WORDS
    refit = data.words <= SMALL_WORDS or _has_few_rows(data) or _has_few_labelled_rows(data) or data.by_time
    room = max_mb or ROOMY_MB
    width = 16 if data.labels <= 6 else 32 if data.labels <= MANY_LABELS else 64
    if room < TIGHT_MB:
        width = max(2, min(width, data.labels, round(64 * room)))
    solves = _can_be_solved(data) and (room >= ROOMY_MB or data.labels <= MANY_LABELS)
    features = [] if data.is_pair else _features(data, TABLE_NUMBERS // (width + solves * data.labels))
    bag = _bag(data, features, width)
    parts = {"a network on what the texts share" if data.is_pair else "a bag of n-grams": bag}
    reads_text, has_small_cnn = not data.is_pair, False
    if reads_text and pretrained is not None:
        parts["a CNN on the pretrained table"] = _table_cnn(data, pretrained)
    elif reads_text and data.has_encoder_teacher and data.words_per_row <= LONG_TEXT_WORDS and room >= ROOMY_MB:
        parts["a CNN on the teacher's tokens"] = _students_cnn(data)
    elif reads_text and medium and data.words_per_row <= LONG_TEXT_WORDS and room >= ROOMY_MB:
        parts["a small CNN"] = _small_cnn(data)
        has_small_cnn = True
    if reads_text and _has_classes(data) and data.words * min(data.labels, 100) < MOST_BAYES_WORK and room >= TIGHT_MB:
        parts["naive Bayes"] = _naive_bayes(features)
    if solves and not (may_skip and has_small_cnn and _svm_adds_nothing(data)):
        parts["ridge regression" if data.numbers else "a linear SVM"] = _linear(data, features)
    held_out = 1000 if not medium and data.labels <= FEW_LABELS else max(2000, 2 * data.labels)
    settings: Settings = {
        "data": {"split": {"valid": held_out_share(held_out, data.rows)}},
        "model": bag["model"],
        "train": {**bag["train"], "refit": refit, "table_storage": "float16"},
        "mix": [{"weight": "fitted", **part} for part in list(parts.values())[1:]],
        "predict": {"tune_thresholds": data.multi_label, "favour_rare": _has_classes(data) and not data.nested},
    }
    if refit and data.rows >= 1000 and not data.by_time:  # as accurate as starting afresh, in a third of the time
        settings["train"]["refit_epochs"] = 1
    if data.is_pair and pretrained is not None:
        settings["data"]["pair_vectors"] = pretrained.source
    answers = "a number" if data.numbers else f"{data.labels:,} labels"
    shape = f"{data.rows:,} rows of about {data.words_per_row:.0f} words, {answers}"
    fitting = "scored on held-out rows, and then trained again with those too" if refit else "trained once"
    return Recipe(f"{shape}: {' + '.join(parts)}, {fitting}", settings)


def _has_few_rows(data: Summary) -> bool:
    """Long texts make many words of few rows, and every one of those rows still counts."""
    return data.rows <= 15_000 and data.words <= 4 * MEDIUM_WORDS


def _has_few_labelled_rows(data: Summary) -> bool:
    """A student's first fit has a teacher that lacks the validation rows. With few labels, that costs much."""
    return data.pool > 0 and _has_few_rows(replace(data, rows=data.rows - data.pool)) and data.words <= MEDIUM_WORDS


def _has_classes(data: Summary) -> bool:
    return not (data.multi_label or data.numbers)


def _can_be_solved(data: Summary) -> bool:
    few = data.labels <= MOST_SOLVED_LABELS and data.rows * data.labels <= MOST_SOLVED_LOGITS
    return few and data.words <= MOST_SOLVED_WORDS


def _svm_adds_nothing(data: Summary) -> bool:
    """On many short texts of many labels it gains next to nothing over the two networks, and is slow to solve."""
    is_short = data.words_per_row <= SHORT_TEXT_WORDS
    return _has_classes(data) and is_short and data.labels > MANY_LABELS and data.rows >= MANY_ROWS


def _features(data: Summary, rows: int) -> list[Settings]:
    """All the parts read these n-grams, so prediction looks each one up once."""
    words: Settings = {"type": "word_ngrams", "weighting": "tfidf"}
    if data.words > MEDIUM_WORDS:
        return [words | {"sizes": [1, 2, 3], "min_count": 3, "max_size": min(rows, 400_000)}]
    letters = {"type": "char_ngrams", "weighting": "tfidf", "sizes": [1, 2, 3, 4, 5], "scale": 0.7}
    return [words | {"sizes": [1, 2], "skips": [2], "max_size": rows * 2 // 3}, letters | {"max_size": rows // 3}]


def _bag(data: Summary, features: list[Settings], width: int) -> Settings:
    weighting = {"idf_power": 0.5, "label_ratio": _has_classes(data), "dropout": 0.5}
    model = {
        "type": "dan",
        "words": False,
        "features": [bag | weighting for bag in features],
        "embedding": {"dim": width, "scale": 0},
        "hidden": [min(256, 16 * width)],
        "shortcut": True,
        "dropout": 0.3 if data.labels <= MANY_LABELS else 0.1,
    }
    large = data.words > MEDIUM_WORDS and not _has_few_rows(data)
    epochs = 3 if large else 4 if data.labels <= FEW_LABELS else 6
    takes_big_steps = large and _has_classes(data) and data.labels <= FEW_LABELS
    return {"model": model, "train": _training(data, epochs, 2e-3, 1.0, 0.3, takes_big_steps)}


def _naive_bayes(features: list[Settings]) -> Settings:
    bags = [bag | {"max_size": MOST_COUNTED_CHARACTERS} if bag["type"] == "char_ngrams" else bag for bag in features]
    return {"model": {"type": "naive_bayes", "alpha": 0.02, "features": bags}}


def _linear(data: Summary, features: list[Settings]) -> Settings:
    bags = [bag | {"idf_power": 1.25, "scale": 1.0} for bag in features]
    model = {"type": "linear", "words": False, "features": bags, "cost": 0.25 if data.labels <= FEW_LABELS else 0.6}
    return {"model": model, "train": {"class_weights": "balanced"}} if _has_classes(data) else {"model": model}


def _small_cnn(data: Summary) -> Settings:
    embedding = {"dim": 64, "init": "normal", "dropout": 0.1, "subwords": [3, 4, 5], "max_subwords": 20_000}
    epochs = 6 if data.words <= SMALL_WORDS and data.labels > FEW_LABELS else 3
    return {
        "model": _cnn(embedding, word_dropout=0.2),
        "tokenizer": {"min_count": 1 if data.rows < 1000 else 2, "max_size": 50_000},
        "train": _training(data, epochs, 4e-3, 0.01, 0.1),
    }


def _table_cnn(data: Summary, pretrained: Pretrained) -> Settings:
    embedding = {"pretrained": pretrained.source, "freeze": True, "rescale": True, "scale": 0.2, "extra_words": 40_000}
    return {
        "model": _cnn(embedding | {"dropout": 0.3}, word_dropout=0.1),
        "tokenizer": {"max_size": 40_000} | pretrained.tokenizer,
        "train": _training(data, 8 if data.words <= MEDIUM_WORDS else 3, 3e-3, 0.1, 0.1),
    }


def _students_cnn(data: Summary) -> Settings:
    embedding = {"encoded": True, "dim": 256, "freeze": True, "rescale": True, "scale": 0.3, "extra_words": 40_000}
    model = {"type": "cnn", "widths": [3], "filters": 128, "layers": 2, "pooling": ["mean", "max"], "dropout": 0.1}
    return {
        "model": model | {"embedding": embedding | {"dropout": 0.1}},
        "tokenizer": {"max_size": 40_000, "type": "pretrained", "lowercase": False},
        "train": _training(data, 6 if data.words <= MEDIUM_WORDS else 3, 2e-3, 0.05, 0.1) | {"label_smoothing": 0.0},
    }


def _cnn(embedding: Settings, word_dropout: float) -> Settings:
    return {"type": "cnn", "embedding": embedding, "widths": [1, 2, 3], "word_dropout": word_dropout, "dropout": 0.5}


def _training(
    data: Summary, epochs: int, lr: float, weight_decay: float, table_lr: float, takes_big_steps: bool = False
) -> Settings:
    """Small data gets small batches and more epochs, so that there are always some hundreds of steps."""
    batch_size = 16 if data.rows < 1000 else 64 if data.rows < 200_000 else 512
    takes_big_steps |= data.labels > MANY_LABELS
    if takes_big_steps and MANY_ROWS <= data.rows < 200_000:  # as accurate as small steps, in 60% of the time
        batch_size, lr, table_lr = 256, 2.5 * lr, round(1.5 * table_lr, 2)
    return {
        "epochs": max(epochs, min(30, 200 * batch_size // data.rows)),
        "batch_size": batch_size,
        "optimizer": {"type": "adamw", "lr": lr, "weight_decay": weight_decay},
        "table_optimizer": {"type": "adagrad", "lr": table_lr, "rowwise": True},
        "schedule": {"type": "linear"},
        "label_smoothing": 0.1 if _has_classes(data) else 0.0,
        "metric": "last",
    }
