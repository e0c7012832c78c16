"""Summing the losses, and stopping a run that diverges."""

from collections.abc import Callable

import torch
from torch import Tensor

from textnn.config.schema import Part
from textnn.runtime.errors import TextnnError
from textnn.trainer.optimizer import Optimizer
from textnn.trainer.state import State

_DIVERGED = 1e9  # no loss or weight of a working model comes near it


class LossWatch:
    def __init__(self, part: Part, optimizer: Optimizer, state: State, rate_at: Callable[[int], float]) -> None:
        self._part, self._optimizer, self._state, self._rate_at = part, optimizer, state, rate_at
        self._unread: list[Tensor] = []

    def add(self, loss: Tensor) -> None:
        """It is read only later, since that makes the host wait for a GPU."""
        self._unread.append(loss.detach())

    def mean_loss(self) -> float:
        """Since the last epoch ended."""
        state = self._state
        losses = torch.stack(self._unread).tolist() if self._unread else []
        for step, loss in enumerate(losses, state.step - len(losses) + 1):
            if not loss < _DIVERGED:
                raise self._divergence(f"the loss is {loss:.3g}", step)
            state.loss_sum += loss
            state.loss_steps += 1
        self._unread.clear()
        return state.loss_sum / max(1, state.loss_steps)

    def checked_loss(self) -> float:
        """The mean loss, once it is sure that the weights are worth judging or saving."""
        loss = self.mean_loss()
        for weight in self._optimizer.parameters.values():
            if weight.numel() and not all(abs(float(end)) < _DIVERGED for end in weight.detach().aminmax()):
                raise self._divergence("the weights have blown up", self._state.step)
        self._state.gradient_norms = self._optimizer.gradient_norms() or self._state.gradient_norms
        return loss

    def _divergence(self, finding: str, step: int) -> TextnnError:
        config, prefix = self._part.train, self._part.prefix
        rules = {"optimizer": config.optimizer, "table_optimizer": config.table_optimizer}
        lr, key = max((rule.lr, key) for key, rule in rules.items() if rule)
        return TextnnError(
            f"training diverged: {finding} at step {step:,}, with a learning rate of {lr * self._rate_at(step - 1):g}. "
            f"Lower {prefix}train.{key}.lr, or set {prefix}train.clip_norm."
        )
