"""From each rank's gradients, on its share of a batch, to those of the whole batch.

Of a sparse table, only the rows that some rank read are sent. PyTorch's DDP wrapper can't see those rows.
"""

import numpy as np
import torch
from torch import Tensor

from textnn.models.ops.bags import distinct, on
from textnn.models.table import Tape
from textnn.runtime.ragged import Array
from textnn.training.optimizer import Optimizer
from textnn.training.ranks import Ranks


def exchange(ranks: Ranks, optimizer: Optimizer, tape: Tape, loss: Tensor, terms: int) -> tuple[Tensor, int]:
    """Replace the gradients with the whole batch's. `loss` is this rank's mean over so many `terms`.

    Returns the batch's mean loss, and the bytes that each rank sends, as it would in a ring.
    """
    sparse = {name: table for name, table in optimizer.tables.items() if table in optimizer.sparse}
    dense = [parameter for name, parameter in optimizer.parameters.items() if name not in sparse]
    own_ids = [tape.leaves[table][0] for table in sparse.values()]
    header = ranks.gather(np.array([terms, *map(len, own_ids)]))
    all_ids, id_bytes = _unions(ranks, own_ids, header[:, 1:])

    pieces = [loss.detach(), *map(_gradient, dense)]
    for table, own, ids in zip(sparse.values(), own_ids, all_ids, strict=True):
        rows = _gradient(tape.leaves[table][1])
        pieces.append(rows.new_zeros(len(ids), rows.shape[1]).index_copy_(0, on(rows, ids.searchsorted(own)), rows))
    flat = ranks.sum(torch.cat([piece.flatten() for piece in pieces]).mul_(terms / header[:, 0].sum()))
    sums = [part.view_as(piece) for part, piece in zip(flat.split([p.numel() for p in pieces]), pieces, strict=True)]

    leaves = []
    for table, ids in zip(sparse.values(), all_ids, strict=True):
        leaves.append(table.gather(ids, tape)[0])
    for tensor, grad in zip([*dense, *leaves], sums[1:], strict=True):
        tensor.grad = grad
    others = ranks.size - 1
    return sums[0].clone(), others * id_bytes + 2 * others * flat.nbytes // ranks.size


def _unions(ranks: Ranks, own_ids: list[Array], counts: Array) -> tuple[list[Array], int]:
    """For each table, the rows that any rank read; and the bytes of one rank's message. `counts` is (ranks, tables)."""
    message = np.zeros(counts.sum(axis=1).max(), np.int32)
    message[: counts[ranks.rank].sum()] = np.concatenate([message[:0], *own_ids])
    by_rank = [np.split(row, ends)[:-1] for row, ends in zip(ranks.gather(message), counts.cumsum(axis=1), strict=True)]
    return [distinct(np.concatenate(ids))[0] for ids in zip(*by_rank, strict=True)], message.nbytes


def _gradient(tensor: Tensor) -> Tensor:
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
