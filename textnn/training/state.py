"""Where a training run stands: all that a checkpoint holds beside its tensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from textnn.config.schema import Part
from textnn.config.training import HIGHER_IS_BETTER, Plateau, TrainConfig
from textnn.runtime.errors import TextnnError


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    """Over the `loss_steps` steps since the last evaluation."""
    loss_steps: int = 0
    gradient_norms: dict[str, float] = field(default_factory=dict)
    best: list[float] | None = None
    best_epoch: int = 0
    stale: int = 0
    """Evaluations since the best one."""
    plateaus: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    """The lines of metrics.jsonl."""

    def judge(self, epoch: int, valid: dict[str, float] | None, metric: str, config: TrainConfig) -> bool:
        """Take in an epoch's validation metrics, and say whether its weights are now the ones to keep apart."""
        if valid is None or metric == "last":
            self.best_epoch = epoch
            return False
        score = [valid[metric] if metric in HIGHER_IS_BETTER else -valid[metric], -valid["loss"]]
        if self.best is None or score > self.best:  # the loss breaks a tie
            self.best, self.best_epoch, self.stale = score, epoch, 0
            return True
        self.stale += 1
        if isinstance(config.schedule, Plateau) and self.stale % config.schedule.patience == 0:
            self.plateaus += 1
        return False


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
