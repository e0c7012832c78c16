"""fastText's classifier, to be trained. The runtime serves it."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import FastTextConfig
from textnn.config.layers import EmbeddingConfig
from textnn.config.schema import Part
from textnn.corpus.encoded import Corpus
from textnn.models.family import Family, Learned, arrays_of
from textnn.models.network import train_classifier
from textnn.models.parent import Parent
from textnn.ops.dropout import survivors
from textnn.ops.table import Table, Tape
from textnn.pretrained.vectors import Vectors
from textnn.runtime import fasttext
from textnn.runtime.fasttext import unpacked
from textnn.runtime.features import Features, Featurizer
from textnn.runtime.ragged import Ragged
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings
from textnn.trainer.context import Context, PartData

_VARIED_WORDS = 5_000
_ENDINGS = ("", ",", ".", "!", "?")


class FastText(nn.Module):
    """Joulin et al. 2017: y = B mean(A[features]), with no bias.

    A starts at zero and B at random, the other way round from fastText, so a bucket that was never met adds no noise.
    """

    def __init__(self, config: FastTextConfig, features: Featurizer, outputs: int) -> None:
        super().__init__()
        self.dropout, self.dictionary = config.dropout, features.bags[0].index
        self.table = Table(len(self.dictionary), EmbeddingConfig(dim=config.dim, scale=0))
        self.output = nn.Linear(config.dim, outputs, bias=False)
        self.ties: Ragged | None = None
        """For each row of the table, the rows that are added up in its place."""

    def forward(self, batch: Features, tape: Tape | None = None) -> Tensor:
        (bag,) = batch.bags
        kept = 1 - self.dropout if self.training else 1
        if self.ties is not None:
            assert bag.weights is not None
            sizes = self.ties.offsets[bag.ids + 1] - self.ties.offsets[bag.ids]
            bag = bag.expand(self.ties).weighted(bag.weights.repeat(sizes))
        if kept < 1:
            bag = bag.keep(survivors(len(bag.ids), self.dropout))
        return self.output(self.table.sums(bag, tape)) / kept

    def tie(self) -> None:
        """For training: `Great!` reads the rows of `great` and `!` as well as its own."""
        words = [word.decode() for word in unpacked(self.dictionary.keys)]
        ids, cut = {word: number for number, word in enumerate(words)}, Tokenizer(TokenizerSettings())(["", *words[1:]])
        plain = cut.texts.renumber(np.array([ids.get(word, -1) for word in cut.lexicon], np.int32))
        plain = plain.keep((plain.ids >= 0) & (plain.ids != plain.owners))
        lengths = np.pad(plain.lengths, (0, len(self.dictionary) - len(words)))
        offsets = np.append(0, lengths.cumsum())
        own = np.arange(len(lengths), dtype=np.int32)
        self.ties = Ragged(np.insert(plain.ids, offsets[:-1], own), offsets + np.arange(len(offsets)))

    @torch.no_grad()
    def untie(self) -> None:
        """Put those sums into the table, which leaves a plain fastText model with the same logits."""
        if self.ties is not None:
            words = slice(0, len(unpacked(self.dictionary.keys)))
            self.table.weight[words] = self.table.sums(self.ties.take(words), None)
        self.ties = None


class FastTextFamily(Family):
    tokenizer = fasttext.TOKENIZER

    def featurizer(
        self, part: Part, tokenizer: Tokenizer, corpus: Corpus, vectors: Vectors | None, context: Context
    ) -> Featurizer:
        if context.parent is not None:
            return context.parent.parts[part.number].featurizer
        assert isinstance(part.model, FastTextConfig)
        words = _dictionary(part.model, corpus, context.conventions.drops_private_words)
        return fasttext.featurizer(dict(part.model), fasttext.packed(word.encode() for word in words))

    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> FastText:
        return FastText(config, featurizer, outputs)

    def limits(self, part: Part, featurizer: Featurizer) -> dict[str, int]:
        assert isinstance(part.model, FastTextConfig)
        return {"model.bucket": part.model.bucket, "model.max_words": part.model.max_words}

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model = self.module(part.model, data.featurizer, context.outputs)
        if parent := Parent.of(part, data, context):
            parent.copy_weights(model)
        else:
            model.tie()
        best_epoch = train_classifier(model, part, data, context)
        model.untie()
        return Learned(arrays_of(model, halved=part.train.table_storage != "float32"), best_epoch)


def _dictionary(config: FastTextConfig, corpus: Corpus, drops_private_words: bool) -> list[str]:
    """To fastText `Great!` is one word, and not `great`. So beside the plain words it holds the raw ones that recur,
    and the commonest words in other cases and before punctuation. `FastText.tie` gives those their meaning.

    Its files must spell their words, so one that only one text has is left to its n-grams.
    """
    counted = corpus.frequent_words(fasttext.TOKENIZER, 1, 4 * config.max_words)
    raw = {word: count for word, count in counted.items() if not word.startswith(fasttext.LABEL_PREFIX)}
    by_word = Tokenizer(TokenizerSettings())
    cut = by_word(list(raw))
    totals = np.bincount(cut.texts.ids, np.repeat(list(raw.values()), cut.texts.lengths), len(cut.lexicon))
    plain = Counter[str](dict(zip(cut.lexicon, totals.tolist(), strict=True)))
    recurring = Counter({word: count for word, count in raw.items() if count > 1})
    if drops_private_words:
        for word in Corpus(corpus.rows, [by_word]).words_of_one_text(by_word, list(plain)):
            del plain[word]
        for word in corpus.words_of_one_text(fasttext.TOKENIZER, list(recurring)):
            del recurring[word]
    common = [word for word, _ in plain.most_common(min(_VARIED_WORDS, config.max_words // 40)) if word.isalpha()]
    varied = [case + end for word in common for case in (word, word.capitalize(), word.upper()) for end in _ENDINGS]
    seen = [word for word, _ in (plain | recurring).most_common()]
    return list(dict.fromkeys([fasttext.END, *common, *varied, *seen]))[: config.max_words]


FAMILY = FastTextFamily()
