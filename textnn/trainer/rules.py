"""The update rules, as functions of weights, gradients and state, so that they serve a table's rows too."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adadelta import adadelta
from torch.optim.adagrad import adagrad
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from textnn.config.training import Adadelta, Adagrad, Adam, OptimizerConfig, Rmsprop, Sgd
from textnn.ops.bags import on
from textnn.ops.tensors import as_array, is_compiled_for, put_rows, zeros_like
from textnn.runtime import native
from textnn.runtime.ragged import Array


@dataclass
class Update:
    """A parameter and its gradient. A rule changes the weight and the state in place."""

    weight: Tensor
    grad: Tensor
    state: list[Tensor]
    ids: Array | None = None
    """Of a sparse table: the rows that the gradient covers."""

    def rows_of(self, whole: Tensor) -> Tensor:
        return whole if self.ids is None else whole.index_select(0, on(whole, self.ids))


def can_be_lazy(rule: OptimizerConfig) -> bool:
    return not isinstance(rule, Rmsprop) and not (isinstance(rule, Sgd) and rule.momentum)


def new_state(rule: OptimizerConfig, weight: Tensor) -> list[Tensor]:
    match rule:
        case Sgd(momentum=0):
            return []
        case Adagrad(rowwise=True) if weight.dim() > 1:
            return [weight.new_zeros(*weight.shape[:-1], 1)]
    return [zeros_like(weight) for _ in range(2 if isinstance(rule, Adam | Adadelta) else 1)]


def apply(rule: OptimizerConfig, updates: list[Update], lr: float, steps_done: int) -> None:
    if whole := [update for update in updates if update.ids is None]:
        _apply_whole(rule, whole, lr, steps_done)
    for update in updates:
        if update.ids is not None and isinstance(rule, Adagrad | Adam) and is_compiled_for(update.weight):
            _apply_in_place(rule, update, lr, steps_done)
        elif update.ids is not None:
            wholes = [update.weight, *update.state]
            weight, *state = parts = [update.rows_of(tensor) for tensor in wholes]
            _apply_whole(rule, [Update(weight, update.grad, state)], lr, steps_done)
            for tensor, part in zip(wholes, parts, strict=True):
                put_rows(tensor, on(tensor, update.ids), part)


def _apply_in_place(rule: Adagrad | Adam, update: Update, lr: float, steps_done: int) -> None:
    arrays = update.weight.numpy(), update.ids, as_array(update.grad), *(state.numpy() for state in update.state)
    if isinstance(rule, Adagrad):
        native.kernels.adagrad(*arrays, rule.rowwise, lr, rule.weight_decay, rule.eps)
    else:
        decay, shrink = (0, 1 - lr * rule.weight_decay) if rule.type == "adamw" else (rule.weight_decay, 1)
        native.kernels.adam(*arrays, lr, decay, shrink, *rule.betas, rule.eps, steps_done + 1)


def _apply_whole(rule: OptimizerConfig, updates: list[Update], lr: float, steps_done: int) -> None:
    weights = [u.weight for u in updates]
    grads = [u.grad for u in updates]
    first, second = ([u.state[i] for u in updates if len(u.state) > i] for i in (0, 1))
    decay = rule.weight_decay

    def steps() -> list[Tensor]:  # a counter each, which the rule advances
        return list(torch.full((len(updates),), float(steps_done)))

    # fmt: off
    match rule:
        case Sgd():
            sgd(weights, grads, [*first] or [None] * len(weights), lr=lr, weight_decay=decay,
                momentum=rule.momentum, nesterov=rule.nesterov, dampening=0, maximize=False)
        case Adagrad(rowwise=True):
            for update in updates:
                _rowwise_adagrad(update, rule, lr)
        case Adagrad():
            adagrad(weights, grads, first, steps(), lr=lr, weight_decay=decay, eps=rule.eps, lr_decay=0,
                    fused=weights[0].is_cpu, maximize=False)
        case Rmsprop():
            rmsprop(weights, grads, first, [], [], steps(), lr=lr, weight_decay=decay, alpha=rule.rho,
                    eps=rule.eps, momentum=0, centered=False)
        case Adadelta():
            adadelta(weights, grads, first, second, steps(), lr=lr, weight_decay=decay, rho=rule.rho,
                     eps=rule.eps, maximize=False)
        case Adam():  # `torch.optim.adam.adam` takes as long to reach this kernel as a small model spends in it
            fused = torch._fused_adamw_ if rule.type == "adamw" else torch._fused_adam_
            step = weights[0].new_full((), steps_done + 1, dtype=torch.float32)
            fused(weights, grads, first, second, [], [step] * len(updates), lr=lr, weight_decay=decay,
                  beta1=rule.betas[0], beta2=rule.betas[1], eps=rule.eps, amsgrad=False, maximize=False)
    # fmt: on


def _rowwise_adagrad(update: Update, rule: Adagrad, lr: float) -> None:
    grad = update.grad.add(update.weight, alpha=rule.weight_decay) if rule.weight_decay else update.grad
    squares = grad.square()
    total = update.state[0].add_(squares.mean(-1, keepdim=True) if grad.dim() > 1 else squares)
    update.weight.addcmul_(grad, total.sqrt().add_(rule.eps).reciprocal_(), value=-lr)
