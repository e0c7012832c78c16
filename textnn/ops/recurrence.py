"""Runs a recurrent layer over texts of any lengths. It must pad, so it groups texts of like length."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from textnn.ops.bags import on, padded
from textnn.runtime.ragged import Array, Ragged

CELLS = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
_MOST_PADDED_TOKENS = 8192


def of_like_length(texts: Ragged) -> Iterator[Array]:
    """The texts' numbers, in groups that need little padding."""
    waiting = np.argsort(-texts.lengths, kind="stable")
    while len(waiting):
        count = max(1, _MOST_PADDED_TOKENS // max(1, texts.lengths[waiting[0]]))
        yield waiting[:count]
        waiting = waiting[count:]


def recur(cell: nn.Module, inputs: Tensor, order: Ragged) -> Tensor:
    """The state at each row of `inputs`. Each row of `order` is a text, as the places of its inputs."""
    places, states = [], []
    for group in map(order.take, of_like_length(order)):
        vectors, _ = padded(inputs, group)
        with torch.autocast("cpu" if vectors.is_meta else vectors.device.type, enabled=False):  # or rounding piles up
            outputs = cell(vectors)[0]  # (texts, longest, state)
        real = group.owners * outputs.shape[1] + group.positions
        states.append(outputs.flatten(0, 1).index_select(0, on(inputs, real)))
        places.append(group.ids)
    return torch.cat(states).index_select(0, on(inputs, np.argsort(np.concatenate(places))))
