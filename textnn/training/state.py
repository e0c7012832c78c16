"""Where a training run stands: all that a checkpoint holds beside its tensors."""

from dataclasses import dataclass, field
from typing import Any

from textnn.config.training import HIGHER_IS_BETTER, Plateau, TrainConfig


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
