"""The trained classifiers. Each maps a batch's fields to logits, with all its heads side by side."""

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import LinearConfig, NetworkConfig
from textnn.config.layers import EmbeddingConfig
from textnn.models import long_texts
from textnn.models.feed_forward import FeedForward, linear
from textnn.models.ops.bags import distinct, on
from textnn.models.ops.dropout import survivors
from textnn.models.table import Table, Tape, vector_dropout
from textnn.runtime.features import Featurizer, Fields
from textnn.runtime.ragged import Ragged
from textnn.runtime.vocabulary import UNKNOWN


class Network(nn.Module):
    """Word vectors through an encoder; that and the bags of n-grams through hidden layers; then logits."""

    def __init__(self, config: NetworkConfig, features: Featurizer, encoder: nn.Module | None, outputs: int) -> None:
        super().__init__()
        self.config, self.encoder = config, encoder
        trained = config.embedding.model_copy(update={"freeze": False})
        self.width = len(features.bags) * trained.dim
        if encoder is not None:
            assert isinstance(encoder.width, int)
            self.width += encoder.width
            self.words = Table(features.table_rows, config.embedding)
            self.words.weight.data[UNKNOWN] = 0  # training may never meet it
        if features.tags is not None:
            self.tags = Table(len(features.tags), trained.model_copy(update={"dim": config.tag_dim}))
        self.bags = nn.ModuleList(Table(len(bag.index), trained) for bag in features.bags)
        self.hidden = FeedForward(self.width, config)
        self.output = linear(self.hidden.width, outputs, config)

    def forward(self, batch: Fields, tape: Tape | None = None) -> Tensor:
        return self.output(self.hidden(self.embed(batch, tape)))

    def embed(self, batch: Fields, tape: Tape | None = None) -> Tensor:
        if self.training:
            batch = _with_dropout(batch, self.config)
        vectors = _bag_vectors(self.bags, batch, tape)
        if self.encoder is not None:
            vectors.insert(0, self._encoded(self.encoder, batch, tape))
        return torch.cat(vectors, dim=1) if len(vectors) > 1 else vectors[0]

    def _encoded(self, encoder: nn.Module, batch: Fields, tape: Tape | None) -> Tensor:
        if self.training or batch.words.lengths.max(initial=0) <= long_texts.STRETCH:
            return encoder(*self._word_vectors(batch, tape), tape)
        if len(batch) > 1:
            return torch.cat([self._encoded(encoder, batch.take(slice(i, i + 1)), tape) for i in range(len(batch))])

        def read(start: int, stop: int) -> tuple[Tensor, Ragged]:
            def cut(text: Ragged) -> Ragged:
                return Ragged(text.ids[start:stop], np.array([0, min(stop, len(text.ids)) - start]))

            tags = None if batch.tags is None else cut(batch.tags)
            return self._word_vectors(Fields(cut(batch.words), (), tags, batch.spellings), None)

        return long_texts.encode_long(encoder, read, len(batch.words.ids))

    def _word_vectors(self, batch: Fields, tape: Tape | None) -> tuple[Tensor, Ragged]:
        if batch.spellings is None:
            rows, places = self.words.gather(batch.words.ids, tape)
        else:
            used, places = distinct(batch.words.ids)
            rows = self.words.sums(batch.spellings.take(used), tape)
        rows, places = vector_dropout(rows, places, self.config.embedding, self.training)
        if batch.tags is not None:  # a row for each distinct pair of a word and its tag
            tags, tag_places = self.tags.gather(batch.tags.ids, tape)
            pairs, places = np.unique(places.astype(np.int64) * len(tags) + tag_places, return_inverse=True)
            word_of, tag_of = (on(rows, half) for half in np.divmod(pairs, max(1, len(tags))))
            rows = torch.cat([rows.index_select(0, word_of), tags.index_select(0, tag_of)], dim=1)
        return rows, Ragged(places, batch.words.offsets)


class Linear(nn.Module):
    """y = Wx + b on sparse features: each feature's row holds its weight for every label."""

    def __init__(self, config: LinearConfig, features: Featurizer, outputs: int) -> None:
        super().__init__()
        self.config = config
        zeros = EmbeddingConfig(dim=outputs, scale=0)
        if config.words:
            self.words = Table(features.table_rows, zeros)
        if features.tags is not None:
            self.tags = Table(len(features.tags), zeros)
        self.bags = nn.ModuleList(Table(len(bag.index), zeros) for bag in features.bags)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, batch: Fields, tape: Tape | None = None) -> Tensor:
        if self.training:
            batch = _with_dropout(batch, self.config)
        terms = _bag_vectors(self.bags, batch, tape)
        if self.config.words:
            terms.append(self.words.sums(batch.words, tape))
        if batch.tags is not None:
            terms.append(self.tags.sums(batch.tags, tape))
        return sum(terms, self.bias)


def _bag_vectors(tables: nn.ModuleList, batch: Fields, tape: Tape | None) -> list[Tensor]:
    return [t.sums(bag, tape) for t, bag in zip(tables, batch.bags, strict=True) if isinstance(t, Table)]


def _with_dropout(batch: Fields, config: LinearConfig | NetworkConfig) -> Fields:
    """Leave out words, with their tags, and n-grams. The n-grams that stay are scaled up to make good."""
    words, tags, bags = batch.words, batch.tags, []
    if config.word_dropout:
        kept = survivors(len(words.ids), config.word_dropout)
        words = words.keep(kept)
        tags = None if tags is None else tags.keep(kept)
    for bag, feature in zip(batch.bags, config.features, strict=True):
        if feature.dropout:
            bag = bag.keep(survivors(len(bag.ids), feature.dropout))
            assert bag.weights is not None
            bag = bag.weighted(bag.weights / (1 - feature.dropout))
        bags.append(bag)
    return Fields(words, tuple(bags), tags, batch.spellings)
