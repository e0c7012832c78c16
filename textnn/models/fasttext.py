"""fastText's classifier, to be trained. The runtime serves it."""

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import FastTextConfig
from textnn.config.layers import EmbeddingConfig
from textnn.models.ops.dropout import survivors
from textnn.models.table import Table, Tape
from textnn.runtime.fasttext import unpacked
from textnn.runtime.features import Featurizer, Fields
from textnn.runtime.ragged import Ragged
from textnn.runtime.tokenizer import Tokenizer, TokenizerSettings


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

    def forward(self, batch: Fields, tape: Tape | None = None) -> Tensor:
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
