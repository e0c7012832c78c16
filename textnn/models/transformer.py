"""A pretrained transformer, frozen, under a linear probe."""

import json
from dataclasses import asdict, astuple, dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from textnn.config.models import TransformerConfig
from textnn.config.schema import Part
from textnn.corpus.examples import Examples
from textnn.corpus.targets import Targets
from textnn.models.family import Family, Learned, Size
from textnn.models.parent import Parent
from textnn.objectives import objective_of, targets_of
from textnn.pretrained import encoder as encoders
from textnn.pretrained.encoder import Definition, Encoder
from textnn.pretrained.encoder_cache import blocks_of, encode_ahead, texts_in
from textnn.pretrained.encoder_files import read_encoder
from textnn.pretrained.zero_shot import head_from_names
from textnn.runtime import progress
from textnn.runtime.features import Featurizer, Tokenized
from textnn.runtime.heads import by_head
from textnn.runtime.inputs import Inputs
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart
from textnn.trainer.context import Context, Frozen, PartData
from textnn.trainer.probe import Choice, ProbeLoss, Probes

_MOST_ROWS = 100_000  # that the probe is fitted on. They are held in memory, at up to 12 kB each
_MOST_REFINING_TEXTS, _FEWEST_ROWS_TO_PROBE = 30_000, 8
_PROBE_BYTES = 4 * 8 * 1024  # for each logit, on three layers of a large encoder and of a pair
_MOST_ROLE_IDS = 128  # of each bag. A field lists its commonest values first


@dataclass(frozen=True)
class Reading:
    """A row's features: the means over its tokens of some of the encoder's layers, and then the bags of its roles.

    For a pair, each layer gives |u - v| and u * v of the two texts' means (Conneau et al. 2017).
    """

    encoder: Encoder
    featurizer: Featurizer

    @property
    def is_pair(self) -> bool:
        return any(role.kind == "pair" for role in self.featurizer.roles)

    @property
    def role_width(self) -> int:
        return sum(min(size, _MOST_ROLE_IDS) for size in self.featurizer.role_sizes)

    def whole(self, rows: Examples) -> Array:
        return np.concatenate(list(map(self, blocks_of(rows))))

    def __call__(self, inputs: Inputs) -> Array:
        means = [self.encoder.features(texts) for texts in (texts_in(inputs) if self.is_pair else [inputs["text"]])]
        columns = [_compared(*means) if len(means) > 1 else means[0]]
        bags = (bag for role in self.featurizer.roles for bag in role.bags(inputs))
        for bag, size in zip(bags, self.featurizer.role_sizes, strict=True):
            columns.append(bag.matrix(size)[:, :_MOST_ROLE_IDS].toarray())
        return np.hstack(columns, dtype=np.float32) if len(columns) > 1 else columns[0]


def _compared(first: Array, second: Array) -> Array:
    layers = [means.reshape(len(means), len(encoders.DEPTHS), -1) for means in (first, second)]
    u, v = (means / np.linalg.norm(means, axis=2, keepdims=True).clip(min=1e-9) for means in layers)
    scale = u.shape[2] ** 0.5  # to give features of about unit size
    return np.concatenate([np.abs(u - v) * scale, u * v * scale**2], axis=2).reshape(len(u), -1)


@dataclass(frozen=True)
class ProbedEncoder:
    """y = W features(row) + b."""

    read: Reading
    weight: Array
    bias: Array

    def logits(self, texts: Tokenized) -> Array:
        return self.embed(texts) @ self.weight.T + self.bias

    def embed(self, texts: Tokenized) -> Array:
        return self.read(texts.inputs)


class Transformer(Family):
    can_be_quantized = can_fork = False
    has_encoder = True

    def frozen(self, part: Part, earlier: FittedPart | None) -> Frozen:
        if earlier is not None:
            return _frozen_in(earlier)
        assert isinstance(part.model, TransformerConfig)
        definition, weights = read_encoder(part.model)
        return Frozen(json.dumps(asdict(definition)), weights)

    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> NoReturn:
        raise ValueError("a transformer's network is that of the transformers library")

    def size(self, part: Part, data: PartData, context: Context) -> Size:
        return Size()

    def other_bytes(self, part: Part, data: PartData, context: Context) -> int:
        stored = sum(array.nbytes for array in _arrays_of(data.frozen).values())
        return stored + _PROBE_BYTES * context.outputs

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        assert isinstance(part.model, TransformerConfig) and data.frozen is not None
        encoder = _encoder(data.frozen, part.model.max_tokens, part.train.device)
        read, rows, heads = Reading(encoder, data.featurizer), context.train, context.heads
        pool = _sample(context.pool, _MOST_REFINING_TEXTS) if context.pool and context.config.data.label_names else None
        if context.first is None:
            encode_ahead(encoder, list(filter(None, (rows, context.splits.valid, context.splits.test, pool))))
        if len(rows) > _MOST_ROWS:
            progress.note(f"The encoder's head learns from {_MOST_ROWS:,} of the {len(rows):,} rows")
            rows = _sample(rows, _MOST_ROWS)
        features, targets = read.whole(rows), targets_of(rows, heads)

        weight, bias = np.zeros((context.outputs, features.shape[1]), np.float32), np.zeros(context.outputs, np.float32)
        if parent := Parent.of(part, data, context):
            weight[parent.label_places] = parent.part.arrays["output.weight"]
            bias[parent.label_places] = parent.part.arrays["output.bias"]
        elif context.config.data.label_names:
            is_real = ~rows.marked("made_up")
            features, targets = features[is_real], [targets[0].take(np.flatnonzero(is_real))]
            weight, bias = _from_names(read, context, pool, features, targets[0])
            if not _has_every_label(targets[0]):  # a probe would learn never to give the others
                return Learned(_arrays_of(data.frozen) | {"output.weight": weight, "output.bias": bias})
            rows = rows.where(is_real)
        offsets = by_head(features @ weight.T + bias, heads)
        problems = list(map(ProbeLoss, map(objective_of, heads), targets, map(torch.tensor, offsets)))

        probes = Probes(torch.from_numpy(features), rows.keys(), read.role_width)
        if context.first and (chosen := context.first.parts[part.number].arrays.get("choices")) is not None:
            choices = [Choice(int(layers), penalty, scale) for layers, penalty, scale in chosen.tolist()]
        else:
            choices = list(map(probes.choose, problems))
        weights, biases = zip(*map(probes.fit, problems, choices), strict=True)
        probe = {
            "output.weight": weight + torch.cat(weights).numpy(),
            "output.bias": bias + torch.cat(biases).numpy(),
            "choices": np.array(list(map(astuple, choices))),
        }
        return Learned(_arrays_of(data.frozen) | probe)

    def encoder_in(self, fitted: FittedPart, device: str) -> Encoder:
        return _encoder(_frozen_in(fitted), fitted.model["max_tokens"], device)

    def predictor(self, fitted: FittedPart, outputs: int, device: str) -> ProbedEncoder:
        encoder = self.encoder_in(fitted, device)
        if encoders.cache.get() is None:
            encoder.network  # noqa: B018 (so that a missing extra shows at once, and threads share one network)
        return ProbedEncoder(
            Reading(encoder, fitted.featurizer), fitted.arrays["output.weight"], fitted.arrays["output.bias"]
        )


def _sample(rows: Examples, most: int) -> Examples:
    return rows.where(np.random.default_rng(0).permutation(len(rows)) < most)


def _from_names(
    read: Reading, context: Context, pool: Examples | None, rows: Array, targets: Targets
) -> tuple[Array, Array]:
    descriptions = context.config.data.label_names
    names = read.encoder.features([descriptions.get(label, label) for label in context.heads[0].labels])
    means = slice(names.shape[1])  # and not the bags of any roles
    texts = read.whole(pool) if pool else rows[:0]
    weights = targets.row_weights / (targets.row_weights.mean() if len(targets) else 1)
    shares = targets.dense() * weights[:, None]
    weight = np.zeros((len(names), rows.shape[1]), np.float32)
    weight[:, means], bias = head_from_names(names, texts[:, means], rows[:, means], shares, len(encoders.DEPTHS))
    return weight, bias


def _has_every_label(targets: Targets) -> bool:
    return bool(targets.labels.counts(targets.width).min() >= _FEWEST_ROWS_TO_PROBE)


def _encoder(frozen: Frozen, max_tokens: int, device: str) -> Encoder:
    return Encoder(Definition(**json.loads(frozen.definition)), frozen.weights, max_tokens, device)


def _frozen_in(fitted: FittedPart) -> Frozen:
    weights = {name.removeprefix("encoder."): w for name, w in fitted.arrays.items() if name.startswith("encoder.")}
    return Frozen(fitted.arrays["definition"].tobytes().decode(), weights)


def _arrays_of(frozen: Frozen | None) -> dict[str, Array]:
    assert frozen is not None
    definition = np.frombuffer(frozen.definition.encode(), np.uint8)
    return {"definition": definition} | {f"encoder.{name}": weight for name, weight in frozen.weights.items()}


FAMILY = Transformer()
