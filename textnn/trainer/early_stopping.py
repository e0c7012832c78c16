"""Early stopping: which epoch was the best, and how long ago."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from textnn.config.training import HIGHER_IS_BETTER, Plateau, TrainConfig


@dataclass
class EarlyStopping:
    best: list[float] | None = None
    best_epoch: int = 0
    stale: int = 0
    """Epochs since the best one."""
    plateaus: int = 0
    """How often the plateau schedule has lowered the rate."""

    def is_out_of_patience(self, config: TrainConfig) -> bool:
        return config.patience is not None and self.stale >= config.patience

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


def plateaus_in(history: Iterable[dict[str, Any]], metric: str, config: TrainConfig) -> int:
    """A refit has no validation rows, so its rate falls where that of the first fit did."""
    replayed = EarlyStopping()
    for record in history:
        replayed.judge(record["epoch"], record["valid"], metric, config)
    return replayed.plateaus
