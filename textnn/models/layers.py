"""The feed-forward block that classifiers and language models share."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from textnn.config.layers import Activation, FeedForwardConfig, Initialisation
from textnn.ops.dropout import dropout
from textnn.runtime.errors import TextnnError


def activate(x: Tensor, name: Activation) -> Tensor:
    return _ACTIVATIONS[name](x)


_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: x.softmax(-1),
    "elu": F.elu,
    "softplus": F.softplus,
    "gelu": F.gelu,
    "square": torch.square,
}


@torch.no_grad()
def initialise(weight: Tensor, scheme: Initialisation, inputs: int, outputs: int) -> None:
    variance = {"default": 1 / (3 * inputs), "xavier": 2 / (inputs + outputs), "kaiming": 2 / inputs}
    family, _, shape = scheme.partition("_")
    deviation = variance[family] ** 0.5
    if shape == "normal":
        weight.normal_(0, deviation)
    else:
        weight.uniform_(-(3**0.5) * deviation, 3**0.5 * deviation)


def linear(inputs: int, outputs: int, config: FeedForwardConfig) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=config.bias)
    initialise(layer.weight, config.init, inputs, outputs)
    if config.bias:
        nn.init.zeros_(layer.bias)
    return layer


class Layer(nn.Module):
    """[x +] dropout(activation(W norm(x) + b)). The gated form is that of Shazeer 2020."""

    def __init__(self, inputs: int, width: int, config: FeedForwardConfig) -> None:
        super().__init__()
        self.config = config
        if config.gated:
            self.resize = linear(inputs, width, config) if inputs != width else nn.Identity()
            self.merge = linear(width, width, config)
            inputs, width = width, 2 * width
        self.norm = nn.LayerNorm(inputs) if config.layer_norm else nn.Identity()
        self.linear = linear(inputs, width, config)

    def forward(self, x: Tensor) -> Tensor:
        config = self.config
        if config.gated:
            x = self.resize(x)
        weight = dropout(self.linear.weight, config.drop_connect, self.training)
        h = F.linear(self.norm(x), weight, self.linear.bias)
        if config.gated:
            a, b = h.chunk(2, dim=-1)
            h = self.merge(activate(a, config.activation) * b)
        else:
            h = activate(h, config.activation)
        h = dropout(h, config.dropout, self.training)
        return x + h if config.residual and x.shape == h.shape else h


class FeedForward(nn.Module):
    def __init__(self, inputs: int, config: FeedForwardConfig) -> None:
        super().__init__()
        self.config = config
        widths = [inputs, *config.hidden]
        if config.residual and not config.gated and all(a != b for a, b in pairwise(widths)):
            raise TextnnError(
                f"model.residual has no effect, as no hidden layer is as wide as its input: the widths are {widths}. "
                "Repeat a width in model.hidden."
            )
        self.layers = nn.Sequential(*(Layer(a, b, config) for a, b in pairwise(widths)))
        self.norm = nn.LayerNorm(widths[-1]) if config.layer_norm else nn.Identity()
        self.width = widths[-1] + (inputs if config.shortcut else 0)

    def forward(self, x: Tensor) -> Tensor:
        x = dropout(x, self.config.dropout, self.training)
        h = self.norm(self.layers(x))
        return torch.cat([h, x], dim=-1) if self.config.shortcut else h
