"""A trainer's whole state in one file, which is replaced atomically and checked when it is read."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from textnn.config.training import HIGHER_IS_BETTER, Plateau, TrainConfig
from textnn.data.atomic import replacing
from textnn.runtime.errors import TextnnError


@dataclass
class State:
    """Where a trainer stands: all that a checkpoint holds beside its tensors."""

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


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    data_digest: str
    """Of the rows being trained on. A checkpoint of other rows is refused."""

    def save(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        text = json.dumps({"data_digest": self.data_digest, **facts})
        with replacing(self.path) as partial:
            save_file(tensors, partial, {"facts": text, "checksum": _checksum(tensors, text)})

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            intact = metadata.get("checksum") == _checksum(tensors, metadata.get("facts", ""))
        except (SafetensorError, OSError):
            intact = False
        if not intact:
            raise TextnnError(
                f"the checkpoint {self.path} is damaged. Restore it, or delete it to train that part afresh."
            )
        facts = json.loads(metadata["facts"])
        if facts.pop("data_digest") != self.data_digest:
            raise data_changed(self.path.parent.parent)
        return tensors, facts


def data_changed(run: Path) -> TextnnError:
    return TextnnError(
        f"the data has changed since {run} was started, so it can't resume. Restore the data, start again "
        "with --overwrite, or adapt a finished run with train.init_from."
    )


def _checksum(tensors: dict[str, Tensor], text: str) -> str:
    digest = xxhash.xxh3_128(text.encode())
    for name in sorted(tensors):
        digest.update(f"{name}{tuple(tensors[name].shape)}".encode())
        digest.update(tensors[name].numpy().reshape(-1).data)
    return digest.hexdigest()
