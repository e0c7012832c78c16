"""The dictionary and the default config of a `fasttext` model."""

from collections import Counter

import numpy as np

from textnn.config.classifiers import FastTextConfig
from textnn.config.starters import starter
from textnn.corpus.encoded import Corpus
from textnn.runtime import fasttext
from textnn.runtime.features import Featurizer
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.training.recipes import Recipe, held_out_share
from textnn.training.recipes.summary import Summary

_VARIED_WORDS = 5_000
_ENDINGS = ("", ",", ".", "!", "?")
_TABLE_NUMBERS = 16_000_000
_BUCKETS_PER_WORD, _FEWEST_BUCKETS = 8, 50_000
_UNSPACED_WORD_LENGTH = 2  # in characters: where a script has no spaces, each is a word
_LONG_TEXT_WORDS = 100
_SMALL_WORDS = 1_500_000


def fit_dictionary(config: FastTextConfig, corpus: Corpus) -> Featurizer:
    """To fastText `Great!` is one word, and not `great`. So beside the plain words it holds the raw ones that recur,
    and the commonest words in other cases and before punctuation. `FastText.tie` gives those their meaning."""
    counted = corpus.frequent_words(fasttext.TOKENIZER, 1, 4 * config.max_words)
    raw = {word: count for word, count in counted.items() if not word.startswith(fasttext.LABEL_PREFIX)}
    cut, plain = Tokenizer(TokenizerSettings())(list(raw)), Counter[str]()
    totals = np.bincount(cut.texts.ids, np.repeat(list(raw.values()), cut.texts.lengths), len(cut.lexicon))
    plain.update(dict(zip(cut.lexicon, totals.tolist(), strict=True)))
    recurring = Counter({word: count for word, count in raw.items() if count > 1})
    common = [word for word, _ in plain.most_common(min(_VARIED_WORDS, config.max_words // 40)) if word.isalpha()]
    varied = [case + end for word in common for case in (word, word.capitalize(), word.upper()) for end in _ENDINGS]
    seen = [word for word, _ in (plain | recurring).most_common()]
    words = list(dict.fromkeys([fasttext.END, *common, *varied, *seen]))[: config.max_words]
    return fasttext.featurizer(dict(config), fasttext.packed(word.encode() for word in words))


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
