"""The training loss, and the checks that stop a run that has diverged before it is judged or saved."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from textnn.config.schema import Part
from textnn.errors import TextnnError
from textnn.training.state import State

_DIVERGED = 1e9  # no loss or weight of a working model comes near it


class Health:
    def __init__(self, part: Part, state: State, rate_at: Callable[[int], float]) -> None:
        self._part, self._state, self._rate_at = part, state, rate_at
        self.unread: list[Tensor] = []
        """The latest steps' losses. Reading one makes the host wait for a GPU."""

    def mean_loss(self) -> float:
        """Since the last evaluation."""
        state = self._state
        losses = torch.stack(self.unread).tolist() if self.unread else []
        for step, loss in enumerate(losses, state.step - len(losses) + 1):
            if not loss < _DIVERGED:
                raise self._divergence(f"the loss is {loss:.3g}", step)
            state.loss_sum += loss
            state.loss_steps += 1
        self.unread.clear()
        return state.loss_sum / max(1, state.loss_steps)

    def check_weights(self, weights: Iterable[Tensor]) -> None:
        for weight in weights:
            if weight.numel() and not all(abs(float(end)) < _DIVERGED for end in weight.detach().aminmax()):
                raise self._divergence("the weights have blown up", self._state.step)

    def _divergence(self, finding: str, step: int) -> TextnnError:
        config, prefix = self._part.train, self._part.prefix
        rules = {"optimizer": config.optimizer, "table_optimizer": config.table_optimizer}
        lr, key = max((rule.lr, key) for key, rule in rules.items() if rule)
        return TextnnError(
            f"training diverged: {finding} at step {step:,}, with a learning rate of {lr * self._rate_at(step - 1):g}. "
            f"Lower {prefix}train.{key}.lr, or set {prefix}train.clip_norm."
        )
