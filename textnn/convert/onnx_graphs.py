"""A run as one module over padded tensors, made of the plain twins. `runtime.py` prepares its inputs."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.models.classifiers import Linear, Network
from textnn.models.encoders import CnnEncoder, DanEncoder
from textnn.models.feed_forward import activate
from textnn.models.language.ngram_lm import NgramLM
from textnn.models.naive_bayes import NaiveBayes
from textnn.models.ops.bags import plain_pool
from textnn.models.ops.convolution import plain_convolution
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run

Inputs = dict[str, Tensor]


def refuse_uncovered(run: Run) -> None:
    for part in run.config.parts:
        found = None
        if part.model.type not in ("linear", "dan", "cnn", "naive_bayes", "ngram_lm"):
            found = f"{part.prefix}model.type {part.model.type}"
        elif getattr(part.model, "direct_order", 0):
            found = f"{part.prefix}model.direct_order"
        elif run.columns.tags:
            found = "data.tags"
        elif run.config.is_language and run.config.mix:
            found = "a mix of language models"
        if found:
            raise TextnnError(f"ONNX export can't carry {found}. Train without it, or use textnn.load.")


class ClassifierGraph(nn.Module):
    """To probabilities, with the heads side by side."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.heads = run.heads
        self.weights = [part.weight for part in run.parts]
        self.parts = nn.ModuleList(
            _NaiveBayes(part.model) if isinstance(part.model, NaiveBayes) else part.model for part in run.parts
        )

    def forward(self, inputs: Inputs) -> Tensor:
        terms = []
        for number, (model, weight) in enumerate(zip(self.parts, self.weights, strict=True)):
            prefix = f"part{number}_"
            own = {name.removeprefix(prefix): value for name, value in inputs.items() if name.startswith(prefix)}
            if isinstance(model, Network):
                terms.append(weight * _network(model, own))
            else:
                terms.append(weight * (_linear(model, own) if isinstance(model, Linear) else model(own)))
        logits = sum(terms[1:], terms[0]).split([len(head.labels) for head in self.heads], dim=1)
        scaled = [(own / head.temperature, head) for own, head in zip(logits, self.heads, strict=True)]
        return torch.cat([own.sigmoid() if head.multi_label else own.softmax(1) for own, head in scaled], dim=1)


class LanguageGraph(nn.Module):
    """To the log-probability of every next token."""

    def __init__(self, model: NgramLM) -> None:
        super().__init__()
        self.model = model
        self.decays = nn.Buffer(torch.from_numpy(model.decays).float())

    def forward(self, inputs: Inputs) -> Tensor:
        model, config = self.model, self.model.config
        vectors = F.embedding(inputs["context"], model.words.weight)
        older, real = vectors[:, : config.history], inputs["real"][:, : config.history]
        sums = [((real * decay)[:, None] @ older)[:, 0] for decay in self.decays.unbind()] if config.history else []
        hidden = model(vectors[:, : config.context].flatten(1), sums)
        return F.linear(hidden, model.output_table.weight, model.bias).log_softmax(1)


def _bag(table: Tensor, inputs: Inputs, name: str) -> Tensor:
    """Weights as a matrix product, since ONNX turns offsets into a slow loop. Padding weighs nothing."""
    return (inputs[f"{name}_weights"][:, None] @ F.embedding(inputs[f"{name}_ids"], table))[:, 0]


def _bags(model: Linear | Network, inputs: Inputs) -> list[Tensor]:
    return [_bag(table.get_parameter("weight"), inputs, f"bag{i}") for i, table in enumerate(model.bags)]


def _linear(model: Linear, inputs: Inputs) -> Tensor:
    words = [_bag(model.words.weight, inputs, "words")] if model.config.words else []
    return sum([*_bags(model, inputs), *words], model.bias)


def _network(model: Network, inputs: Inputs) -> Tensor:
    encoder, parts = model.encoder, _bags(model, inputs)
    if encoder is not None:
        rows = _bag(model.words.weight, inputs, "spellings") if "spellings_ids" in inputs else model.words.weight
        mask = inputs["words_weights"] > 0
        vectors = F.embedding(inputs["words_ids"], rows) * inputs["words_weights"][..., None]
        if isinstance(encoder, DanEncoder):
            parts = [*(plain_pool(vectors, mask, how) for how in encoder.pooling), *parts]
        elif isinstance(encoder, CnnEncoder):
            config = encoder.config
            weights = encoder.weight.split(list(config.widths))
            biases = encoder.bias.view(len(config.widths), -1)
            activation = partial(activate, name=config.activation)
            parts.insert(0, plain_convolution(vectors, mask, weights, biases, activation, config.pooling))
    return model.output(model.hidden(torch.cat(parts, dim=1)))


class _NaiveBayes(nn.Module):
    """Stays sparse: each feature reads a stretch as long as the labels are many, and masks what is not its own."""

    def __init__(self, model: NaiveBayes) -> None:
        super().__init__()
        self.bags, self.outputs = len(model.sizes), model.outputs
        for name, array in model.arrays.items():
            room = self.outputs if "." in name else 0
            self.register_buffer(name.replace(".", "_"), F.pad(torch.from_numpy(array), (0, room)))

    def forward(self, inputs: Inputs) -> Tensor:
        logits = self.get_buffer("prior")
        for i in range(self.bags):
            ids, weights = inputs[f"bag{i}_ids"], inputs[f"bag{i}_weights"]
            offsets, labels, gains = (self.get_buffer(f"{i}_{name}") for name in ("offsets", "labels", "gains"))
            places = offsets[ids].long()[..., None] + torch.arange(self.outputs)
            values = gains[places] * (places < offsets[ids + 1][..., None]) * weights[..., None]
            logits = logits + weights.sum(1, keepdim=True) * self.get_buffer("unseen")
            logits = logits.scatter_add(1, labels[places].long().flatten(1), values.flatten(1))
        return logits
