"""A linear model on sparse features: trained by steps, or solved as an SVM or by ridge regression."""

from dataclasses import replace

import torch
from scipy import sparse
from torch import Tensor, nn

from textnn.config.classifiers import LinearConfig
from textnn.config.layers import EmbeddingConfig
from textnn.config.schema import Part
from textnn.models.family import Family, Learned, arrays_of
from textnn.models.network import RoleTables, bag_vectors, train_classifier, with_dropout
from textnn.models.parent import Parent
from textnn.ops.table import Table, Tape, tables_of
from textnn.runtime.features import Features, Featurizer
from textnn.runtime.run import FittedPart
from textnn.trainer import svm
from textnn.trainer.context import Context, PartData


class Linear(nn.Module):
    """y = Wx + b: each feature's row holds its weight for every label."""

    def __init__(self, config: LinearConfig, features: Featurizer, outputs: int) -> None:
        super().__init__()
        self.config = config
        zeros = EmbeddingConfig(dim=outputs, scale=0)
        if config.words:
            self.words = Table(features.table_rows, zeros)
        if features.tags is not None:
            self.tags = Table(len(features.tags), zeros)
        self.bags = nn.ModuleList(Table(len(bag.index), zeros) for bag in features.bags)
        self.roles = RoleTables(features, zeros)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, batch: Features, tape: Tape | None = None) -> Tensor:
        if self.training:
            batch = with_dropout(batch, self.config)
        terms = bag_vectors(self.bags, batch, tape) + self.roles(batch, tape)
        if self.config.words:
            terms.append(self.words.sums(batch.words, tape))
        if batch.tags is not None:
            terms.append(self.tags.sums(batch.tags, tape))
        return sum(terms, self.bias)


class LinearFamily(Family):
    def module(self, config: LinearConfig, featurizer: Featurizer, outputs: int) -> Linear:
        return Linear(config, featurizer, outputs)

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        assert isinstance(part.model, LinearConfig)
        model, best_epoch = self.module(part.model, data.featurizer, context.outputs), None
        if parent := Parent.of(part, data, context):
            parent.copy_weights(model, labels_are_columns=True)
        if part.model.cost is None:
            best_epoch = train_classifier(model, part, data, context)
        else:
            texts = data.corpus.encoded(part.model, data.featurizer).take(slice(0, len(context.train)))
            problem = svm.LeastSquares.of(context.heads, context.targets, part.model.cost, part.train)
            _solve(model, texts, problem, context.config.seed)
        return Learned(arrays_of(model, halved=part.train.table_storage != "float32"), best_epoch)

    def emptied(self, fitted: FittedPart) -> FittedPart:
        """Without its n-grams."""
        arrays = {name: array[:0] if name.startswith("bags.") else array for name, array in fitted.arrays.items()}
        return replace(fitted, featurizer=fitted.featurizer.without_ngrams(), arrays=arrays)

    def graph(self, fitted: FittedPart, outputs: int) -> nn.Module:
        return self.loaded(fitted, outputs)


@torch.no_grad()
def _solve(model: Linear, texts: Features, problem: svm.LeastSquares, seed: int) -> None:
    """The model's present weights are the start that the penalty pulls towards."""
    fields = {"words.weight": texts.words, "tags.weight": texts.tags}
    fields |= {f"bags.{place}.weight": bag for place, bag in enumerate(texts.bags)}
    fields |= {f"roles.{place}.weight": bag for place, bag in enumerate(texts.roles)}
    tables = {name: table.weight for name, table in tables_of(model).items()}
    blocks = [field.matrix(len(table)) for name, table in tables.items() if (field := fields[name]) is not None]
    weights = torch.cat(list(tables.values()))
    svm.solve(sparse.hstack(blocks, format="csr"), problem, weights.numpy(), model.bias.numpy(), seed)
    for table, solved in zip(tables.values(), weights.split([len(table) for table in tables.values()]), strict=True):
        table.copy_(solved)


FAMILY = LinearFamily()
