"""The default config of a `fasttext` model."""

from textnn.config.starters import starter
from textnn.pipeline.recipes import Recipe, Summary, held_out_share

_TABLE_NUMBERS = 16_000_000
_BUCKETS_PER_WORD, _FEWEST_BUCKETS = 8, 50_000
_UNSPACED_WORD_LENGTH = 2  # in characters: where a script has no spaces, each is a word
_LONG_TEXT_WORDS = 100
_SMALL_WORDS = 1_500_000


def fasttext_recipe(data: Summary) -> Recipe:
    dim = 8 if data.labels <= 4 else 16 if data.labels <= 16 else 64
    if data.characters_per_row < _UNSPACED_WORD_LENGTH * data.words_per_row:
        ngrams = {"word_ngrams": 1, "minn": 1, "maxn": 3}
    elif data.words_per_row > _LONG_TEXT_WORDS:
        ngrams = {"word_ngrams": 2, "minn": 0, "maxn": 0}
    else:
        ngrams = {"word_ngrams": 3, "minn": 4, "maxn": 5}
    bucket = min(_TABLE_NUMBERS // dim, max(_FEWEST_BUCKETS, _BUCKETS_PER_WORD * int(data.words)))
    settings = starter("fasttext")
    settings["data"] = {"split": {"valid": held_out_share(max(2000, 2 * data.labels), data.rows)}}
    settings["model"] |= {"dim": dim, "bucket": bucket, **ngrams}
    small, batch_size = data.words <= _SMALL_WORDS, 16 if data.rows < 1000 else 64
    epochs = max(8 if small else 5, min(30, 250 * batch_size // data.rows))
    settings["train"] |= {"epochs": epochs, "batch_size": batch_size, "refit": small}
    return Recipe(f"{data.rows:,} rows, {data.labels:,} labels: fastText's model, {dim} wide", settings)
