"""The parts of one update of a model's weights: the penalty, clipping, the optimiser and the norm constraint."""

import math
from collections.abc import Container

import torch
from torch import Tensor, nn

from textnn.config.training import TrainConfig
from textnn.ops.table import Table, Tape, tables_of
from textnn.trainer import rules
from textnn.trainer.rules import Update


class Optimizer:
    """A sparse table's rows move, and their state and decay advance, only in the steps that read them."""

    def __init__(self, model: nn.Module, config: TrainConfig, whole_tables: list[Table]) -> None:
        self.config, self.tables = config, tables_of(model)
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        table_rule = config.table_optimizer or config.optimizer
        self.rules = {name: table_rule if name in self.tables else config.optimizer for name in self.parameters}
        self.state = {name: rules.new_state(self.rules[name], p.detach()) for name, p in self.parameters.items()}
        lazy = config.sparse_updates and rules.can_be_lazy(table_rule)
        trained = (table for name, table in self.tables.items() if name in self.parameters)
        self.sparse = frozenset(table for table in trained if lazy and table not in whole_tables)
        self._latest: dict[str, Update] = {}

    def gradient_norms(self) -> dict[str, float]:
        """Of the latest step, after clipping."""
        return {name: float(update.grad.norm()) for name, update in self._latest.items()}

    def state_dict(self) -> dict[str, Tensor]:
        return {f"{name}.{i}": tensor for name, state in self.state.items() for i, tensor in enumerate(state)}

    def gradients(self, tape: Tape) -> dict[str, Update]:
        """Takes them off the parameters and the tape."""
        updates = {}
        for name, parameter in self.parameters.items():
            ids, source = tape.leaves.get(self.tables.get(name), (None, parameter))  # type: ignore[arg-type]
            if source.grad is not None:  # fused Adam misreads a gradient that is not contiguous
                updates[name] = Update(parameter.detach(), source.grad.contiguous(), self.state[name], ids)
            parameter.grad = None
        self._latest = updates
        return updates

    def step(self, updates: dict[str, Update], rate: float, steps_done: int) -> None:
        groups: dict[tuple[int, bool], list[str]] = {}
        for name, update in updates.items():
            exempt = bool(self.rules[name].weight_decay) and update.weight.dim() == 1  # biases and gains
            groups.setdefault((id(self.rules[name]), exempt), []).append(name)
        for (_, exempt), names in groups.items():
            rule = self.rules[names[0]]
            rule = rule.model_copy(update={"weight_decay": 0.0}) if exempt else rule
            rules.apply(rule, [updates[name] for name in names], rule.lr * rate, steps_done)


def add_l2_penalty(updates: dict[str, Update], l2: float) -> None:
    """The gradient of l2 × |weights|². Biases and gains have none."""
    if l2:
        for update in updates.values():
            if update.weight.dim() > 1:
                update.grad.add_(update.rows_of(update.weight), alpha=2 * l2)


def clip(updates: dict[str, Update], most_value: float | None, most_length: float | None) -> None:
    grads = [update.grad for update in updates.values()]
    if most_value:
        for grad in grads:
            grad.clamp_(-most_value, most_value)
    if most_length:
        if grads[0].is_cpu:  # where a dot product is more than twice as fast as a norm
            length = math.sqrt(sum(float(flat.dot(flat)) for flat in map(torch.flatten, grads)))
            if length > most_length:
                torch._foreach_mul_(grads, most_length / length)
        else:  # asking for the length would make the host wait
            torch._foreach_mul_(grads, (most_length / nn.utils.get_total_norm(grads)).clamp(max=1))


def constrain_norms(updates: dict[str, Update], tables: Container[str], most_length: float | None) -> None:
    """Of the weights into each hidden or output unit."""
    if most_length:
        for name, update in updates.items():
            if update.weight.dim() == 2 and name not in tables:
                update.weight.renorm_(2, 0, most_length)
