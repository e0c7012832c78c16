"""A run as one module over padded tensors, for ONNX to trace. `runtime.onnx` prepares its inputs."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from textnn.models import family_of
from textnn.objectives import objective_of
from textnn.ops.bags import Padded
from textnn.runtime.errors import TextnnError
from textnn.runtime.features import Features
from textnn.runtime.heads import logit_count
from textnn.runtime.nested import PATHS
from textnn.runtime.run import Run

Inputs = dict[str, Tensor]


class _RunGraph(nn.Module):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.heads = run.heads
        self.weights = [part.weight for part in run.parts]
        self.bag_counts = [len(part.featurizer.bags) for part in run.parts]
        self.parts = nn.ModuleList(family_of(part.type).graph(part, logit_count(run.heads)) for part in run.parts)


class _ClassifierGraph(_RunGraph):
    """To probabilities, with the heads side by side."""

    def forward(self, inputs: Inputs) -> Tensor:
        terms = [self.weights[number] * part(self._fields(inputs, number)) for number, part in enumerate(self.parts)]
        logits = sum(terms[1:], terms[0]).split([len(head.labels) for head in self.heads], dim=1)
        return torch.cat([objective_of(head).link(own) for head, own in zip(self.heads, logits, strict=True)], dim=1)

    def _fields(self, inputs: Inputs, number: int) -> Features:
        def padded(field: str) -> Any:
            name = f"part{number}_{field}"
            return Padded(inputs[f"{name}_ids"], inputs[f"{name}_weights"]) if f"{name}_ids" in inputs else None

        bags = tuple(padded(f"bag{place}") for place in range(self.bag_counts[number]))
        return Features(padded("words"), bags, spellings=padded("spellings"))


class _LanguageGraph(_RunGraph):
    """To the log-probability of every next token."""

    def forward(self, inputs: Inputs) -> Tensor:
        contexts = Padded(inputs["context"], inputs["real"])
        terms = [part(contexts) + math.log(weight) for part, weight in zip(self.parts, self.weights, strict=True)]
        return torch.stack(terms).logsumexp(0) if len(terms) > 1 else terms[0]


def graph_of(run: Run) -> nn.Module:
    unheld = {
        "data.tags": run.columns.tags,
        "a pair or fields": run.columns.needs_records,
        "nested labels": PATHS in run.arrays,
    }
    for what in filter(unheld.get, unheld):
        raise TextnnError(f"ONNX export can't carry {what}. Export a wheel, or use textnn.load.")
    return (_ClassifierGraph if run.heads else _LanguageGraph)(run).eval()
