"""The base of models that are counted, not trained."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from textnn.runtime.ragged import Array


class CountedModel(nn.Module):
    """Keeps its arrays on the host. Their sizes come from the data, so a saved state replaces them whole."""

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Array] = {}

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        self.arrays = {name: tensor.numpy() for name, tensor in state_dict.items()}
