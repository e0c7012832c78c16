"""What the trained classifiers share. Each maps a batch's fields to logits, with all its heads side by side."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import LinearConfig, NetworkConfig
from textnn.config.layers import EmbeddingConfig
from textnn.config.schema import Part
from textnn.models.family import Family, Learned, arrays_of
from textnn.models.layers import FeedForward, linear
from textnn.models.parent import Parent, copy_validated_weights, start_weights, validated_start
from textnn.objectives import targets_of
from textnn.ops.bags import Bags, on
from textnn.ops.devices import choose_device
from textnn.ops.dropout import survivors
from textnn.ops.table import Table, Tape, vector_dropout
from textnn.runtime.features import Features, Featurizer
from textnn.runtime.ragged import Ragged
from textnn.runtime.vocabulary import UNKNOWN
from textnn.trainer import loop
from textnn.trainer.context import Context, PartData
from textnn.trainer.tasks import Classification, Labelled

_REFIT_PACE = 0.3  # at the full rates, a fresh optimiser's first steps undo what the validated fit learned


class Network(nn.Module):
    """Word vectors through an encoder; that and the bags of n-grams through hidden layers; then logits.

    An encoder is given a batch's distinct word vectors, and its texts as places among them. It gives one vector for
    each text, and states their `width`.
    """

    def __init__(self, config: NetworkConfig, features: Featurizer, encoder: nn.Module | None, outputs: int) -> None:
        super().__init__()
        self.config, self.encoder = config, encoder
        trained = config.embedding.model_copy(update={"freeze": False})
        self.width = (len(features.bags) + len(features.role_sizes)) * trained.dim
        if encoder is not None:
            assert isinstance(encoder.width, int)
            self.width += encoder.width
            self.words = Table(features.table_rows, config.embedding)
            self.words.weight.data[UNKNOWN] = 0  # training may never meet it
        if features.tags is not None:
            self.tags = Table(len(features.tags), trained.model_copy(update={"dim": config.tag_dim}))
        self.bags = nn.ModuleList(Table(len(bag.index), trained) for bag in features.bags)
        self.roles = RoleTables(features, trained)
        self.hidden = FeedForward(self.width, config)
        self.output = linear(self.hidden.width, outputs, config)

    def forward(self, batch: Features, tape: Tape | None = None) -> Tensor:
        return self.output(self.hidden(self.embed(batch, tape)))

    def embed(self, batch: Features, tape: Tape | None = None) -> Tensor:
        if self.training:
            batch = with_dropout(batch, self.config)
        vectors = bag_vectors(self.bags, batch, tape) + self.roles(batch, tape)
        if self.encoder is not None:
            vectors.insert(0, self.encoder(*self._word_vectors(batch, tape), tape))
        return torch.cat(vectors, dim=1) if len(vectors) > 1 else vectors[0]

    def _word_vectors(self, batch: Features, tape: Tape | None) -> tuple[Tensor, Bags]:
        rows, texts = self.words.lookup(batch.words, batch.spellings, tape)
        if not isinstance(texts, Ragged):
            return rows, texts
        rows, places = vector_dropout(rows, texts.ids, self.config.embedding, self.training)
        if batch.tags is not None:  # a row for each distinct pair of a word and its tag
            tags, tag_places = self.tags.gather(batch.tags.ids, tape)
            pairs, places = np.unique(places.astype(np.int64) * len(tags) + tag_places, return_inverse=True)
            word_of, tag_of = (on(rows, half) for half in np.divmod(pairs, max(1, len(tags))))
            rows = torch.cat([rows.index_select(0, word_of), tags.index_select(0, tag_of)], dim=1)
        return rows, Ragged(places, texts.offsets)


class RoleTables(nn.ModuleList):
    """A table for each bag of a pair or a field."""

    def __init__(self, features: Featurizer, config: EmbeddingConfig) -> None:
        super().__init__(Table(size, config) for size in features.role_sizes)
        self.dropouts = [share for role in features.roles for share in role.dropouts]

    def forward(self, batch: Features, tape: Tape | None) -> list[Tensor]:
        bags = map(_thinned, batch.roles, self.dropouts) if self.training else batch.roles
        return [table.sums(bag, tape) for table, bag in zip(self, bags, strict=True) if isinstance(table, Table)]


class NetworkFamily(Family):
    """Fitted by the training loop."""

    has_encoder = True

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model = self.module(part.model, data.featurizer, context.outputs)
        start_weights(model, part, data, context)
        if validated := validated_start(part, data, context):
            copy_validated_weights(model, validated, data.featurizer)
            task = _classification(model, part, data, context)
            loop.train(task, part, context, _REFIT_PACE, more_epochs=part.train.refit_epochs)
            best_epoch = validated.best_epoch
        else:
            best_epoch = train_classifier(model, part, data, context)
        return Learned(arrays_of(model, halved=part.train.table_storage != "float32"), best_epoch)

    @abstractmethod
    def encoder(self, dim: int, config: Any) -> nn.Module | None:
        """For vectors of this width."""

    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> nn.Module:
        dim = config.embedding.dim + (0 if featurizer.tags is None else config.tag_dim)
        return Network(config.network_keys(), featurizer, self.encoder(dim, config), outputs)


def train_classifier(model: nn.Module, part: Part, data: PartData, context: Context) -> int:
    """It gives the best epoch."""
    parent = Parent.of(part, data, context)
    pace = parent.pace(part, context) if parent else 1.0
    return loop.train(_classification(model, part, data, context), part, context, pace)


def _classification(model: nn.Module, part: Part, data: PartData, context: Context) -> Classification:
    train, valid = Labelled(data.corpus.encoded(part.model, data.featurizer), context.targets), None
    if corpus := context.valid_corpus:
        valid = Labelled(corpus.encoded(part.model, data.featurizer), targets_of(corpus.rows, context.heads))
    return Classification(model.to(choose_device(part.train.device)), part.train, context.heads, train, valid)


def bag_vectors(tables: nn.ModuleList, batch: Features, tape: Tape | None) -> list[Tensor]:
    return [t.sums(bag, tape) for t, bag in zip(tables, batch.bags, strict=True) if isinstance(t, Table)]


def with_dropout(batch: Features, config: LinearConfig | NetworkConfig) -> Features:
    """Leave out words, with their tags, and n-grams. The n-grams that stay are scaled up to make good."""
    words, tags = batch.words, batch.tags
    if config.word_dropout:
        kept = survivors(len(words.ids), config.word_dropout)
        words = words.keep(kept)
        tags = None if tags is None else tags.keep(kept)
    bags = tuple(_thinned(bag, feature.dropout) for bag, feature in zip(batch.bags, config.features, strict=True))
    return replace(batch, words=words, bags=bags, tags=tags)


def _thinned(bag: Ragged, dropout: float) -> Ragged:
    if not dropout:
        return bag
    bag = bag.keep(survivors(len(bag.ids), dropout))
    assert bag.weights is not None
    return bag.weighted(bag.weights / (1 - dropout))
