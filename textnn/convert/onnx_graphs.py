"""A run as one module over padded tensors, made of the plain twins. `runtime.onnx` prepares its inputs."""

import math
from functools import partial

import numpy as np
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
from textnn.models.serving import module_of
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, Number, SeveralLabels, logit_count
from textnn.runtime.ragged import Ragged
from textnn.runtime.run import FittedPart, Run

Inputs = dict[str, Tensor]
_BRANCHES = 8  # of a step in a search
_LISTED = (0, 1, 2, 4, 8)  # how many labels an n-gram of naive Bayes may list. Fewer are faster
_MOST_WHOLE = 4_000_000  # numbers in the rows of the n-grams that have more


def refuse_uncovered(run: Run) -> None:
    for part in run.parts:
        found = None
        if part.type not in ("linear", "dan", "cnn", "naive_bayes", "ngram_lm", "kneser_ney"):
            found = f"model.type {part.type}"
        elif part.model.get("direct_order"):
            found = "model.direct_order"
        elif run.columns.tags:
            found = "data.tags"
        if found:
            raise TextnnError(f"ONNX export can't carry {found}. Train without it, or use textnn.load.")


class ClassifierGraph(nn.Module):
    """To probabilities, with the heads side by side."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.heads = run.heads
        self.weights = [part.weight for part in run.parts]
        modules = [module_of(part, logit_count(run.heads)) for part in run.parts]
        self.parts = nn.ModuleList(_NaiveBayes(model) if isinstance(model, NaiveBayes) else model for model in modules)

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
        return torch.cat([_linked(head, own) for head, own in zip(self.heads, logits, strict=True)], dim=1)


def _linked(head: Head, logits: Tensor) -> Tensor:
    scores = logits / head.temperature
    if isinstance(head, Number):
        return head.mean + head.deviation * scores
    return scores.sigmoid() if isinstance(head, SeveralLabels) else scores.softmax(1)


class LanguageGraph(nn.Module):
    """To the log-probability of every next token."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.weights = [part.weight for part in run.parts]
        self.parts = nn.ModuleList((_NgramLM if part.type == "ngram_lm" else _Backoff)(part) for part in run.parts)

    def forward(self, inputs: Inputs) -> Tensor:
        terms = [part(inputs) + math.log(weight) for part, weight in zip(self.parts, self.weights, strict=True)]
        return torch.stack(terms).logsumexp(0) if len(terms) > 1 else terms[0]


class _Backoff(nn.Module):
    """Each array has one more entry, which stands for an n-gram that it lacks."""

    def __init__(self, part: FittedPart) -> None:
        super().__init__()
        self.order, self.start = part.model["order"], len(part.featurizer.vocabulary)
        for name, array in part.arrays.items():
            last = 2**62 if name.endswith("keys") else 0
            self.register_buffer(name.replace(".", "_"), F.pad(torch.tensor(array), (0, 1), value=last))

    def forward(self, inputs: Inputs) -> Tensor:
        words = torch.where(inputs["real"] > 0, inputs["context"], self.start)
        size, base = self.start, self.start + 1
        log_probs = self.get_buffer("1_log_probs")[:size].expand(words.shape[0], size)
        contexts = words[:, : self.order - 1]  # of each length, the shortest first, as far as they have been found
        for n in range(2, self.order + 1):
            wanted = contexts[:, :1] * base + torch.arange(size)
            if n < self.order:
                wanted = torch.cat([wanted, contexts[:, 1:] * base + words[:, : self.order - n]], dim=1)
            keys = self.get_buffer(f"{n}_keys")
            places = _search(keys, wanted)
            log_probs = log_probs + self.get_buffer(f"{n - 1}_backoffs")[contexts[:, :1]]
            seen = places[:, :size]
            log_probs = torch.where(seen < len(keys) - 1, self.get_buffer(f"{n}_log_probs")[seen], log_probs)
            contexts = places[:, size:]
        return log_probs


def _search(keys: Tensor, wanted: Tensor) -> Tensor:
    """Where each stands among sorted keys, or else the last place. ONNX has no `searchsorted`."""
    places, last = torch.zeros_like(wanted), len(keys) - 1
    for power in reversed(range(math.ceil(math.log(len(keys) + 1, _BRANCHES)))):
        probes = places[..., None] + torch.arange(1, _BRANCHES) * _BRANCHES**power
        places = places + (keys[probes.clamp(max=last)] <= wanted[..., None]).sum(-1) * _BRANCHES**power
    return torch.where(keys[places] == wanted, places, last)


class _NgramLM(nn.Module):
    def __init__(self, part: FittedPart) -> None:
        super().__init__()
        model = module_of(part, 0)
        assert isinstance(model, NgramLM)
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
    def __init__(self, model: NaiveBayes) -> None:
        super().__init__()
        self.prior, self.unseen = (nn.Buffer(torch.from_numpy(model.arrays[name])) for name in ("prior", "unseen"))
        self.bags = nn.ModuleList(_Gains(model.gains(bag), model.outputs) for bag in range(len(model.sizes)))

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.prior
        for number, gains in enumerate(self.bags):
            ids, weights = inputs[f"bag{number}_ids"], inputs[f"bag{number}_weights"]
            logits = logits + weights.sum(1, keepdim=True) * self.unseen + gains(ids, weights)
        return logits


class _Gains(nn.Module):
    """A sparse table of n-grams by labels, as two that ONNX gathers quickly.

    An n-gram that few labels have lists them, padded to one length. A common one has a whole row.
    """

    def __init__(self, gains: Ragged, labels: int) -> None:
        super().__init__()
        assert gains.weights is not None
        fitting = (most for most in _LISTED if labels * (gains.lengths > most).sum() <= _MOST_WHOLE)
        self.listed = listed = next(fitting, _LISTED[-1])
        common = gains.lengths > (listed or -1)
        whole = gains.take(common.nonzero()[0]).matrix(labels).toarray()
        self.whole = nn.Buffer(F.pad(torch.from_numpy(whole), (0, 0, 0, 1)))
        self.rows = nn.Buffer(
            torch.from_numpy(np.where(common, common.cumsum() - 1, len(whole)).astype(np.int32)[:, None])
        )
        rare = ~common[gains.owners]
        ids, values = np.zeros((len(gains), listed), np.int32), np.zeros((len(gains), listed), np.float32)
        places = gains.owners[rare], gains.positions[rare]
        ids[places], values[places] = gains.ids[rare], gains.weights[rare]
        self.labels, self.values = nn.Buffer(torch.from_numpy(ids)), nn.Buffer(torch.from_numpy(values))

    def forward(self, ids: Tensor, weights: Tensor) -> Tensor:
        if not self.listed:
            return (weights[:, None] @ F.embedding(ids, self.whole))[:, 0]
        total = (weights[:, None] @ F.embedding(F.embedding(ids, self.rows)[..., 0], self.whole))[:, 0]
        values = F.embedding(ids, self.values) * weights[..., None]
        return total.scatter_add(1, F.embedding(ids, self.labels).long().flatten(1), values.flatten(1))
