"""A trainer's whole state in one file, which is replaced atomically and checked when it is read."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from textnn.data.atomic import replacing
from textnn.runtime.errors import TextnnError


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
