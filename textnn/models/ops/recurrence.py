"""Runs a recurrent layer over texts of any lengths. It must pad, so it groups texts of like length."""

import numpy as np
import torch
from torch import Tensor, nn

from textnn.models.ops.bags import on, padded
from textnn.runtime.ragged import Ragged

CELLS = {"elman": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
_MOST_PADDED_TOKENS = 8192


def recur(cell: nn.Module, inputs: Tensor, order: Ragged) -> Tensor:
    """The state at each row of `inputs`. Each row of `order` is a text, as the places of its inputs."""
    waiting = np.argsort(-order.lengths, kind="stable")
    places, states = [], []
    while len(waiting):
        count = max(1, _MOST_PADDED_TOKENS // max(1, order.lengths[waiting[0]]))
        group, waiting = order.take(waiting[:count]), waiting[count:]
        vectors, _ = padded(inputs, group)
        with torch.autocast("cpu" if vectors.is_meta else vectors.device.type, enabled=False):  # or rounding piles up
            outputs = cell(vectors)[0]  # (texts, longest, state)
        real = group.owners * outputs.shape[1] + group.positions
        states.append(outputs.flatten(0, 1).index_select(0, on(inputs, real)))
        places.append(group.ids)
    return torch.cat(states).index_select(0, on(inputs, np.argsort(np.concatenate(places))))
