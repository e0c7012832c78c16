"""Saving a run, and opening one of any released format. Torch is imported only for a part that needs it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import textnn
from textnn.runs.upgrade import upgraded_manifest
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import MANIFEST
from textnn.runtime.manifest import Json, read_run, run_files
from textnn.runtime.run import FittedPart, Forward, Run

if TYPE_CHECKING:
    from textnn.config.schema import Config
    from textnn.runs.folder import RunFolder


@dataclass(frozen=True)
class Torch:
    """The backend of every run that textnn trains or loads."""

    device: str = "auto"

    @property
    def serves_all(self) -> bool:
        return self.device not in ("auto", "cpu")

    def forward(self, parts: Sequence[FittedPart], outputs: int) -> Forward:
        from textnn.models.serving import Predictors

        return Predictors(parts, outputs, self.device).logits

    def embed(self, parts: Sequence[FittedPart], outputs: int) -> Forward:
        from textnn.models.serving import Predictors

        return Predictors.with_encoders(parts, outputs, self.device).embed

    def module(self, part: FittedPart, outputs: int = 0) -> Any:
        from textnn.models import family_of

        return family_of(part.type).loaded(part, outputs, self.device)


def save_run(run: Run, folder: "RunFolder") -> Run:
    """It gives the run as it was saved, with its date and its id."""
    from contextlib import ExitStack

    from textnn.data.atomic import replacing

    _refuse_non_finite(run)
    run = replace(run, trained=run.trained or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    files = run_files(run, textnn.__version__)
    with ExitStack() as stack:  # nothing takes its place until all is written, and the manifest goes last
        for name, data in reversed(files.items()):
            stack.enter_context(replacing(folder / name)).write_bytes(data)
    return replace(run, id=json.loads(files[MANIFEST])["checksum"])


def load_run(path: Path, device: str = "auto") -> Run:
    if not (path / MANIFEST).is_file() or (path / "model.onnx").exists():
        from textnn.runs.folder import RunFolder

        RunFolder(path).require_finished()
    backend = Torch(device)
    if backend.serves_all:
        from textnn.ops.devices import choose_device

        choose_device(device)
    return replace(read_run(path, _upgrade), backend=backend, folder=path)


def _upgrade(folder: Path, manifest: Json) -> Json:
    def read_config() -> "Config":
        from textnn.runs.folder import RunFolder

        return RunFolder(folder).read_config()

    return upgraded_manifest(folder, manifest, read_config)


def _refuse_non_finite(run: Run) -> None:
    named = {f"{part.type}'s {name}": array for part in run.parts for name, array in part.arrays.items()}
    named["the parts' weights"] = np.array([part.weight for part in run.parts])
    named["the temperature"] = np.array([head.temperature for head in run.heads])
    for name, array in named.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise TextnnError(
                f"a value in {name} is not a finite number, so the model was not saved. Lower the learning rate or "
                "the scales under model, or set train.table_storage=float32."
            )
