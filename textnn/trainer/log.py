"""What the training loop reports to: the progress bar, metrics.jsonl and TensorBoard."""

import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from textnn.config.schema import Part
from textnn.data.atomic import write_text
from textnn.runtime import progress
from textnn.runtime.errors import MachineError, missing_extra
from textnn.trainer.state import State

_REPORT_SECONDS = 0.2

History = list[dict[str, Any]]


@dataclass
class TrainingLog:
    """Of all the parts and phases of a run. With no paths it writes nothing."""

    metrics: Path | None = None
    curves: Path | None = None
    histories: dict[tuple[str, int], History] = field(default_factory=dict)
    shows_epochs: bool = False
    """Whether they are shown without `--verbose`."""
    steps: int = 0
    """Taken by this call, and not before a resume."""

    def history(self, phase: str, number: int) -> History:
        return self.histories.get((phase, number), [])

    def say(self, line: str) -> None:
        (progress.note if self.shows_epochs else progress.detail)(line)

    def of_part(
        self, part: Part, phase: str, model: nn.Module, state: State, steps_per_epoch: int, last_step: int, ranks: int
    ) -> "PartLog":
        """The records in the part's checkpoint take the place of any later ones."""
        self.histories[phase, part.number] = state.history  # which grows as it trains
        name = part.model.type + (" refit" if phase == "refit" else "")
        weights = list(model.parameters())
        facts = [f"{sum(weight.numel() for weight in weights):,} parameters", f"{steps_per_epoch:,} steps an epoch"]
        facts += [str(weights[0].device), part.train.precision]
        if ranks > 1:
            facts.append(f"{ranks} ranks")
        if state.step:
            facts.append(f"from the checkpoint at step {state.step:,}")
        (progress.note if state.step else self.say)(f"{name}: {', '.join(facts)}")
        curves = self.curves if part.train.tensorboard else None
        return PartLog(self, state, name, f"{phase}-{part.number}", steps_per_epoch, last_step, curves)

    def for_worker(self) -> "TrainingLog":
        """A copy that writes nothing, to be merged when the worker is done."""
        return TrainingLog(histories=dict(self.histories))

    def merge(self, other: "TrainingLog") -> None:
        self.histories = other.histories | self.histories
        self.steps += other.steps

    def write(self) -> None:
        records = (
            {"part": number, "phase": phase} | record
            for (phase, number), history in sorted(self.histories.items())
            for record in history
        )
        if self.metrics is not None:
            write_text(self.metrics, "".join(json.dumps(record) + "\n" for record in records))


@dataclass
class PartLog:
    """Of one part in one phase. Its bar and its curves are open within `with`."""

    whole: TrainingLog
    state: State
    name: str
    tag: str
    steps_per_epoch: int
    last_step: int
    curves: Path | None

    def __enter__(self) -> None:
        self._stack, self._writer = ExitStack(), None
        self._reported_at, self._traffic = self.state.seconds, list[int]()
        if self.curves is not None:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise missing_extra("train.tensorboard", "tensorboard") from None
            self._writer = self._stack.enter_context(SummaryWriter(self.curves, flush_secs=5))
        self._bar = self._stack.enter_context(progress.bar(self.name, "steps", self.last_step, self.state.step))

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def step(self, mean_loss: Callable[[], float], bytes_sent: int) -> None:
        """The loss is asked for only now and then."""
        state = self.state
        self.whole.steps += 1
        if bytes_sent:
            self._traffic.append(bytes_sent)
        if state.seconds - self._reported_at > _REPORT_SECONDS:
            self._reported_at, loss = state.seconds, mean_loss()
            self._bar.set_postfix_str(f"epoch {-(-state.step // self.steps_per_epoch)}, loss {loss:.4f}", refresh=False)
            self._bar.update(state.step - self._bar.n)
            self._plot({"train_loss": loss})

    def epoch(self, epoch: int, lr: float, train_loss: float, valid: dict[str, float] | None) -> None:
        state = self.state
        record: dict[str, Any] = {"epoch": epoch, "step": state.step, "seconds": round(state.seconds, 3), "lr": lr}
        record |= {"train_loss": train_loss, "valid": valid, "gradient_norms": state.gradient_norms}
        figures = {f"valid {key}": value for key, value in (valid or {}).items()}
        line = f"  epoch {epoch}  {state.seconds:.1f} s  train loss {train_loss:.4f}"
        line += "".join(f"  {key} {value:.4f}" for key, value in figures.items())
        if self._traffic:
            record["bytes_per_step"] = sent = sum(self._traffic) // len(self._traffic)
            line += f"  each rank sends {sent / 1e6:.2f} MB a step"
            self._traffic.clear()
        state.history.append(record)
        with suppress(MachineError):  # on Windows a viewer may hold the file. It is written again at the end
            self.whole.write()
        self._plot({"train_loss": train_loss, "lr": lr, **figures})
        if self.tag.startswith("fit"):
            self.whole.say(line)

    def _plot(self, values: dict[str, float]) -> None:
        if self._writer is not None:
            for key, value in values.items():
                self._writer.add_scalar(f"{self.tag}/{key.replace(' ', '_')}", value, self.state.step)
