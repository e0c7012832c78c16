"""An embedding table whose gradient covers only the rows that a batch reads."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from textnn.config.layers import EmbeddingConfig
from textnn.ops.bags import Bags, Padded, bag_sum, distinct, on, summed
from textnn.ops.devices import Workspace
from textnn.ops.dropout import dropout
from textnn.ops.tensors import zeros_like
from textnn.runtime.ragged import Array, Ragged


@dataclass
class Tape:
    """One training step's record of the rows it read. No module stores it, so threads can share a model."""

    sparse: frozenset["Table"] = frozenset()
    """The tables that are updated row by row."""
    workspace: Workspace = field(default_factory=Workspace)
    leaves: dict["Table", tuple[Array, Tensor]] = field(default_factory=dict)
    """For each of those that was read: the ids, and the small leaf that takes their rows' gradient."""


class Table(nn.Module):
    def __init__(self, rows: int, config: EmbeddingConfig) -> None:
        super().__init__()
        weight = zeros_like(torch.empty(rows, config.dim))
        if config.scale and not weight.is_meta:
            if config.init == "normal":
                weight.normal_(0, config.scale)
            else:
                weight.uniform_(-config.scale, config.scale)
        self.weight = nn.Parameter(weight, requires_grad=not config.freeze)

    def gather(self, ids: Array, tape: Tape | None) -> tuple[Tensor, Array]:
        """The distinct rows among the ids, and each id's place in them. A step calls this once."""
        used, places = distinct(ids)
        index = on(self.weight, used)
        if tape is None or self not in tape.sparse:
            return self.weight.index_select(0, index), places
        rows = self.weight.detach().index_select(0, index).requires_grad_()
        tape.leaves[self] = used, rows
        return rows, places

    def lookup(self, texts: Bags, spellings: Bags | None, tape: Tape | None) -> tuple[Tensor, Bags]:
        """Some vectors, and the texts as places among them. With `spellings`, a word is the sum of its bag of rows."""
        if isinstance(texts, Padded):
            return self.weight if spellings is None else bag_sum(self.weight, spellings), texts
        if isinstance(spellings, Ragged):
            used, places = distinct(texts.ids)
            return self.sums(spellings.take(used), tape), Ragged(places, texts.offsets)
        rows, places = self.gather(texts.ids, tape)
        return rows, Ragged(places, texts.offsets)

    def sums(self, bags: Bags, tape: Tape | None) -> Tensor:
        """The weighted sum of each bag's rows."""
        if tape is None or isinstance(bags, Padded):
            return bag_sum(self.weight, bags)
        if self not in tape.sparse:
            rows, places = self.gather(bags.ids, tape)
            return bag_sum(rows, Ragged(places, bags.offsets, bags.weights))
        used, places = distinct(bags.ids)
        leaf = self.weight.new_empty(len(used), self.weight.shape[1]).requires_grad_()  # only its gradient is read
        tape.leaves[self] = used, leaf
        return bag_sum(leaf, Ragged(places, bags.offsets, bags.weights), summed(self.weight, bags))


def vector_dropout(rows: Tensor, places: Array, config: EmbeddingConfig, training: bool) -> tuple[Tensor, Array]:
    """Dropout on gathered rows. Drawing it per token gives every token a row of its own."""
    if training and config.dropout and config.dropout_per == "token":
        rows = rows.index_select(0, on(rows, places))
        places = torch.arange(len(places)).numpy()
    return dropout(rows, config.dropout, training), places


def tables_of(model: nn.Module) -> dict[str, Table]:
    """A model's tables, by the names of their weights."""
    return {f"{name}.weight": module for name, module in model.named_modules() if isinstance(module, Table)}
