"""Where a trainer's events go: the progress bar, metrics.jsonl and TensorBoard."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from textnn.config.schema import Part
from textnn.data.atomic import write_text
from textnn.runs.folder import CURVES, METRICS, RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import MachineError, missing_extra
from textnn.training.trainer import Stepped, Trainer


class TrainingLog:
    def __init__(self, folder: RunFolder | None) -> None:
        self._folder = folder
        self._histories: dict[tuple[str, int], list[dict[str, Any]]] = {}

    def record(self, phase: str, number: int, history: list[dict[str, Any]]) -> None:
        self._histories[phase, number] = history

    def follow(self, trainer: Trainer, part: Part, number: int, phase: str) -> None:
        """Run the trainer to its end. The records in its checkpoint take the place of any later ones."""
        name = part.model.type + (" refit" if phase == "refit" else "")
        first_step = trainer.state.step
        size = sum(p.numel() for p in trainer.model.parameters())
        self.record(phase, number, trainer.state.history)  # which grows as it trains
        progress.note(
            f"{name}: {size:,} parameters, {trainer.steps_per_epoch:,} steps an epoch, {trainer.device}, "
            f"{part.train.precision}"
            + (f", {trainer.ranks.size} ranks" if trainer.ranks.size > 1 else "")
            + (f", from the checkpoint at step {first_step:,}" if first_step else "")
        )
        with (
            progress.bar(name, "steps", trainer.last_step, first_step) as bar,
            self._curves(part, f"{phase}-{number}") as plot,
            closing(trainer.run()) as events,
        ):
            for event in events:
                if isinstance(event, Stepped):
                    bar.set_postfix_str(f"epoch {event.epoch}, loss {event.loss:.4f}", refresh=False)
                    bar.update(event.step - bar.n)
                    plot({"train_loss": event.loss}, event.step)
                    continue
                record = event.record
                valid = {f"valid {key}": value for key, value in (record["valid"] or {}).items()}
                with suppress(MachineError):  # on Windows a viewer may hold the file. It is written again at the end
                    self.write()
                plot({"train_loss": record["train_loss"], "lr": record["lr"], **valid}, record["step"])
                if phase == "fit":
                    figures = "".join(f"  {key} {value:.4f}" for key, value in valid.items())
                    if "bytes_per_step" in record:
                        figures += f"  each rank sends {record['bytes_per_step'] / 1e6:.2f} MB a step"
                    opening = f"  epoch {record['epoch']}  {record['seconds']:.1f} s"
                    progress.note(f"{opening}  train loss {record['train_loss']:.4f}{figures}")

    def write(self) -> None:
        records = (
            {"part": number, "phase": phase} | record
            for (phase, number), history in sorted(self._histories.items())
            for record in history
        )
        if self._folder is not None:
            write_text(self._folder / METRICS, "".join(json.dumps(record) + "\n" for record in records))

    @contextmanager
    def _curves(self, part: Part, prefix: str) -> Iterator[Callable[[dict[str, float], int], None]]:
        if self._folder is None or not part.train.tensorboard:
            yield lambda values, step: None
            return
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise missing_extra("train.tensorboard", "tensorboard") from None

        def plot(values: dict[str, float], step: int) -> None:
            for key, value in values.items():
                writer.add_scalar(f"{prefix}/{key.replace(' ', '_')}", value, step)

        with SummaryWriter(self._folder / CURVES, flush_secs=5) as writer:
            yield plot
