"""A user's own model, from `textnn.register_model`. It stands where a built-in network's encoder does."""

import numpy as np
import torch
from torch import Tensor, nn

from textnn.config.classifiers import RegisteredConfig
from textnn.models.network import NetworkFamily
from textnn.ops.bags import on, padded
from textnn.ops.recurrence import of_like_length
from textnn.ops.table import Tape
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Ragged


class OnPaddedTexts(nn.Module):
    """Gives the user's module padded vectors and their mask. An empty text is one vector of zeros."""

    def __init__(self, dim: int, config: RegisteredConfig) -> None:
        super().__init__()
        self.kind = config.type
        with torch.device("cpu"):  # it may compute with its weights as it is made, which the meta device can't
            self.module = config.module(dim=dim, **{name: getattr(config, name) for name in config.arguments})
        self.width = getattr(self.module, "width", None)
        if not isinstance(self.width, int):
            raise TextnnError(f"the model {config.type} must set self.width to the width of the vectors that it gives.")

    def forward(self, vectors: Tensor, texts: Ragged, tape: Tape | None) -> Tensor:
        # In training the batch stays whole, as a module that normalises over it expects.
        groups = [np.arange(len(texts))] if self.training else list(of_like_length(texts))
        encoded = torch.cat([self._encoded(vectors, texts.take(group)) for group in groups])
        return encoded.index_select(0, on(encoded, np.argsort(np.concatenate(groups))))

    def _encoded(self, vectors: Tensor, texts: Ragged) -> Tensor:
        x, mask = padded(vectors, texts)
        encoded = self.module(x, mask | (torch.arange(mask.shape[1], device=mask.device) == 0))
        if getattr(encoded, "shape", None) != (len(texts), self.width):
            raise TextnnError(
                f"the model {self.kind} must give (batch, width), which is {(len(texts), self.width)}, and it gave "
                f"{tuple(getattr(encoded, 'shape', ()))}. Mend its forward, or self.width."
            )
        return encoded


class Registered(NetworkFamily):
    def encoder(self, dim: int, config: RegisteredConfig) -> nn.Module:
        return OnPaddedTexts(dim, config)


FAMILY = Registered()
