"""A pretrained transformer, frozen, under a linear probe."""

import json
from dataclasses import asdict, astuple, dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from textnn.config.models import TransformerConfig
from textnn.config.schema import Part
from textnn.corpus.examples import Examples
from textnn.models.family import Family, Learned, Size
from textnn.models.parent import Parent
from textnn.objectives import objective_of, targets_of
from textnn.pretrained import encoder as encoders
from textnn.pretrained.encoder import Definition, Encoder
from textnn.pretrained.encoder_cache import encode_ahead, features_of
from textnn.pretrained.encoder_files import read_encoder
from textnn.runtime import progress
from textnn.runtime.features import Featurizer, Texts
from textnn.runtime.heads import by_head
from textnn.runtime.ragged import Array
from textnn.runtime.run import FittedPart
from textnn.trainer.context import Context, Frozen, PartData
from textnn.trainer.probe import Choice, ProbeLoss, Probes

_MOST_ROWS = 100_000  # that the probe is fitted on. They are held in memory, at up to 12 kB each
_PROBE_BYTES = 4 * 3 * 1024  # for each logit, on three layers of a large encoder


@dataclass(frozen=True)
class ProbedEncoder:
    """y = W features(text) + b, the features being the means over the tokens of some of the encoder's layers."""

    encoder: Encoder
    weight: Array
    bias: Array

    def logits(self, texts: Texts) -> Array:
        return self.embed(texts) @ self.weight.T + self.bias

    def embed(self, texts: Texts) -> Array:
        return self.encoder.features(texts.strings)


class Transformer(Family):
    can_be_quantized = can_fork = False

    def frozen(self, part: Part, earlier: FittedPart | None) -> Frozen:
        if earlier is not None:
            return _frozen_in(earlier)
        assert isinstance(part.model, TransformerConfig)
        definition, weights = read_encoder(part.model)
        return Frozen(json.dumps(asdict(definition)), weights)

    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> NoReturn:
        raise ValueError("a transformer's network is that of the transformers library")

    def size(self, part: Part, data: PartData, context: Context) -> Size:
        stored = sum(array.nbytes for array in _arrays_of(data.frozen).values())
        return Size(other_bytes=stored + _PROBE_BYTES * context.outputs)

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        assert isinstance(part.model, TransformerConfig) and data.frozen is not None
        encoder, rows, heads = (
            _encoder(data.frozen, part.model.max_tokens, part.train.device),
            context.train,
            context.heads,
        )
        if context.first is None:
            encode_ahead(encoder, list(filter(None, (rows, context.splits.valid, context.splits.test))))
        if len(rows) > _MOST_ROWS:
            progress.note(f"The encoder's head learns from {_MOST_ROWS:,} of the {len(rows):,} rows")
            rows = rows.where(np.random.default_rng(0).permutation(len(rows)) < _MOST_ROWS)
        features = torch.from_numpy(features_of(encoder, rows))

        weight, bias = torch.zeros(context.outputs, features.shape[1]), torch.zeros(context.outputs)
        if parent := Parent.of(part, data, context):
            weight[parent.label_places] = torch.tensor(parent.part.arrays["output.weight"])
            bias[parent.label_places] = torch.tensor(parent.part.arrays["output.bias"])
        offsets = by_head((features @ weight.T + bias).numpy(), heads)
        problems = list(map(ProbeLoss, map(objective_of, heads), targets_of(rows, heads), map(torch.tensor, offsets)))

        probes = Probes(features, rows.keys())
        if context.first is None:
            choices = list(map(probes.choose, problems))
        else:
            chosen = context.first.parts[part.number].arrays["choices"].tolist()
            choices = [Choice(int(layers), penalty, scale) for layers, penalty, scale in chosen]
        weights, biases = zip(*map(probes.fit, problems, choices), strict=True)
        probe = {
            "output.weight": (weight + torch.cat(weights)).numpy(),
            "output.bias": (bias + torch.cat(biases)).numpy(),
            "choices": np.array(list(map(astuple, choices))),
        }
        return Learned(_arrays_of(data.frozen) | probe)

    def predictor(self, fitted: FittedPart, outputs: int, device: str) -> ProbedEncoder:
        encoder = _encoder(_frozen_in(fitted), fitted.model["max_tokens"], device)
        if encoders.cache.get() is None:
            encoder.network  # noqa: B018 (so that a missing extra shows at once, and threads share one network)
        return ProbedEncoder(encoder, fitted.arrays["output.weight"], fitted.arrays["output.bias"])

    def prepare_to_score(self, fitted: FittedPart, rows: Examples, device: str) -> None:
        encode_ahead(_encoder(_frozen_in(fitted), fitted.model["max_tokens"], device), [rows])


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
