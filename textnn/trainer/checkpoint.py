"""A part's whole state in training, in one file, which is replaced atomically and checked when it is read."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from textnn.config.schema import Part
from textnn.data.atomic import replacing
from textnn.runtime.errors import TextnnError
from textnn.runtime.tensors import add_to_digest
from textnn.trainer.context import Context
from textnn.trainer.early_stopping import EarlyStopping
from textnn.trainer.optimizer import Optimizer
from textnn.trainer.process import random_states, set_random_states
from textnn.trainer.state import State


class Checkpoint:
    """The weights, the best weights so far, the optimiser's state and the random state."""

    def __init__(self, part: Part, context: Context, model: nn.Module, optimizer: Optimizer, goes_on: bool) -> None:
        self._context, self._model, self._optimizer = context, model, optimizer
        self._path = context.checkpoints and context.checkpoints / f"{context.phase}-{part.number}.safetensors"
        self._device = next(model.parameters()).device
        self._best: dict[str, Tensor] = {}
        self._start: str | None = None
        """Of the validated weights that a refit goes on from."""
        if goes_on and context.first:
            self._start = add_to_digest(xxhash.xxh3_128(), context.first.parts[part.number].arrays).hexdigest()

    def keep_as_best(self) -> None:
        self._best = {name: weight.clone() for name, weight in self._weights().items()}

    def load_best(self) -> None:
        self._model.load_state_dict(self._best, strict=False)

    def save(self, state: State, stopping: EarlyStopping) -> None:
        if self._path is None:
            return
        tensors = self._live() | _prefixed("best.", self._best) | _prefixed("random.", random_states(self._device))
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        text = json.dumps(
            {"data_digest": self._context.digest, "start": self._start, **asdict(state), **asdict(stopping)}
        )
        with replacing(self._path) as partial:
            save_file(tensors, partial, {"facts": text, "checksum": _checksum(tensors, text)})

    def restore(self) -> tuple[State, EarlyStopping]:
        """From the file, if there is one. Of several ranks, all start from the leader's."""
        facts = asdict(State()) | asdict(EarlyStopping())
        if self._path is not None and self._path.exists():
            facts = self._load(self._path) or facts
        ranks = self._context.ranks
        facts = ranks.broadcast(facts)
        ranks.copy_leaders([*self._model.state_dict().values(), *self._optimizer.state_dict().values()])
        state, stopping = ({key.name: facts[key.name] for key in fields(kind)} for kind in (State, EarlyStopping))
        return State(**state), EarlyStopping(**stopping)

    def _load(self, path: Path) -> dict[str, Any] | None:
        tensors, facts = _read(path)
        if not facts["data_digest"].startswith(self._context.digest):
            raise data_changed(path.parent.parent)
        if facts.get("start") != self._start:
            return None  # the validated fit has since been trained further
        live = self._live()
        if any(name not in tensors or tensors[name].shape != tensor.shape for name, tensor in live.items()):
            if self._context.first and self._context.config.train.max_mb:
                return None  # the budget has cut the refit's tables otherwise, as it does for more epochs
            raise TextnnError(
                f"the checkpoint {path} is of a model of other sizes. Restore the code that it was trained with, "
                "or start again with --overwrite."
            )
        for name, tensor in live.items():
            tensor.copy_(tensors[name])
        self._best = _under("best.", tensors)
        set_random_states(_under("random.", tensors), self._device)
        return facts

    def _weights(self) -> dict[str, Tensor]:
        """All that training changes."""
        trained = {name: weight.detach() for name, weight in self._optimizer.parameters.items()}
        return trained | dict(self._model.named_buffers())

    def _live(self) -> dict[str, Tensor]:
        return _prefixed("model.", self._weights()) | _prefixed("optimizer.", self._optimizer.state_dict())


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        intact = metadata.get("checksum") == _checksum(tensors, metadata.get("facts", ""))
    except (SafetensorError, OSError):
        intact = False
    if not intact:
        raise TextnnError(f"the checkpoint {path} is damaged. Restore it, or delete it to train that part afresh.")
    return tensors, json.loads(metadata["facts"])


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
