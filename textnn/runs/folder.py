"""A run's folder while it is trained: one writer, and nothing deleted that textnn did not write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from textnn.config.checking import check
from textnn.config.schema import RECORDED, Config
from textnn.config.yaml_text import MAX_BYTES, dump_yaml, parse_yaml
from textnn.data.atomic import PARTIAL, leftovers, write_text
from textnn.runtime.errors import TextnnError
from textnn.runtime.manifest import FEATURES, MANIFEST, VOCABULARY, WEIGHTS, inside

CONFIG = "config.yaml"
METRICS = "metrics.jsonl"
EVALUATION = "evaluation.json"
CHECKPOINTS = "checkpoint"
CURVES = "tensorboard"
SWEEP, BEST_CONFIG, BEST_RUN = "sweep.json", "best.yaml", "best"  # in the folder of a sweep
ONNX_PACKAGE = "textnn_onnx"  # in the folder of an export
HALF_SAVED = ".tmp??????"  # what safetensors leaves of a checkpoint, if it is killed while saving
_STARTED = f"{CHECKPOINTS}/started.yaml"
_LOCK = ".lock"
_HEADING = "# The config of a textnn run, with every default filled in.\n"
# In the order of deleting. The manifest marks a finished run, and the config marks the folder as ours.
_OURS = (
    MANIFEST,
    f"{CHECKPOINTS}/*fit-*.safetensors",
    f"{CHECKPOINTS}/{HALF_SAVED}",
    f"{CURVES}/events.out.tfevents.*",
    *(_STARTED, WEIGHTS, VOCABULARY, FEATURES, METRICS, EVALUATION, CONFIG),
)

Mode = Literal["new", "resume", "overwrite"]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return inside(self.path, name)

    @property
    def is_started(self) -> bool:
        with suppress(OSError), (self / CONFIG).open("rb") as file:
            return file.readline(200).strip() == _HEADING.strip().encode()
        return False

    @property
    def is_finished(self) -> bool:
        return (self / MANIFEST).is_file()

    @property
    def has_checkpoint(self) -> bool:
        return any((self / CHECKPOINTS).glob("*fit-*.safetensors"))

    def checkpoint(self, phase: str, part: int) -> Path:
        return self / f"{CHECKPOINTS}/{phase}-{part}.safetensors"

    def read_config(self, name: str = CONFIG) -> Config:
        with (self / name).open("rb") as file:
            settings = parse_yaml(file.read(MAX_BYTES + 1), str(self / name))
        return check(Config, settings if isinstance(settings, dict) else {}, str(self / name), RECORDED)

    def read_started_config(self) -> Config:
        """A user may edit the run's own config and resume with it, so the checkpoints keep a copy."""
        return self.read_config(_STARTED if (self / _STARTED).exists() else CONFIG)

    def write_config(self, config: Config) -> None:
        for name in (CONFIG, _STARTED):
            write_text(self / name, _HEADING + dump_yaml(config.model_dump(mode="json")))

    def read_evaluation(self) -> dict[str, Any]:
        """Empty if the file was deleted, as it may be."""
        try:
            record = json.loads((self / EVALUATION).read_bytes())
            if all(record[side] is None or record[side].keys() == {"figures", "details"} for side in ("valid", "test")):
                return record
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        raise TextnnError(f"{self / EVALUATION} is damaged. Delete it: the model does not need it.")

    def require_finished(self) -> None:
        if not self.path.is_dir():
            raise TextnnError(f"{self.path}: no such run folder. Give the folder that `textnn train` wrote.")
        if (self / SWEEP).exists():
            raise TextnnError(f"{self.path} is a sweep. Its best run is {self.path / BEST_RUN}.")
        if (self / ONNX_PACKAGE).exists() and not (self / WEIGHTS).exists():
            raise TextnnError(f"{self.path} is an export, which its README shows how to use. Give the run's folder.")
        if not self.is_finished and self.is_started:
            raise TextnnError(f"{self.path} has not finished training. Run its train command with --resume.")
        if not self.is_finished:
            raise TextnnError(f"{self.path} holds no {MANIFEST}. Give the folder that `textnn train` wrote.")

    def check_free(self, mode: Mode) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise TextnnError(f"{self.path} is a file. Give --out a folder.")
        if self.is_started:
            if mode == "new":
                raise TextnnError(
                    f"{self.path} already holds a run. Pass --resume to go on, --overwrite to replace it, "
                    "or another --out."
                )
            return
        others = [p for p in self.path.glob("*") if p.name != _LOCK and p.suffix != PARTIAL]
        if mode == "new" and others:
            raise TextnnError(f"{self.path} exists and is not empty. Choose another --out, or pass --overwrite.")
        if theirs := [path for pattern in _OURS for path in self.path.glob(pattern)]:
            raise TextnnError(f"{theirs[0]} is in the way, and is not part of a run. Move it, or choose another --out.")

    @contextmanager
    def claimed(self, mode: Mode) -> Iterator[None]:
        """Hold the folder against other processes. A failure that saved nothing leaves nothing behind."""
        self.check_free(mode)
        existed, was_started = self.path.exists(), self.is_started
        with exclusive(self.path):
            self.check_free(mode)
            try:
                yield
            except BaseException:
                if not was_started and not self.has_checkpoint and not self.is_finished:
                    self.clear()
                    with suppress(OSError):
                        (self / _LOCK).unlink()
                        if not existed:
                            self.path.rmdir()
                raise

    def clear(self) -> None:
        folders = self / CHECKPOINTS, self / CURVES
        for pattern in _OURS:
            for path in [*leftovers(self.path / pattern.rstrip("*")), *self.path.glob(pattern)]:
                path.unlink()
        for folder in folders:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(inside(folder, _LOCK), blocking=False).acquire()
    except Timeout:
        raise TextnnError(f"another process is writing to {folder}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise TextnnError(f"can't write to {folder}: {error.strerror}. Choose another --out.") from None
    with lock:
        yield


def choose_mode(resume: bool, overwrite: bool) -> Mode:
    if resume and overwrite:
        raise TextnnError("--resume keeps a run and --overwrite replaces it. Choose one.")
    return "resume" if resume else "overwrite" if overwrite else "new"


def default_path(name: str, mode: Mode) -> Path:
    """A new folder in `runs/`; or, to resume or overwrite, the latest of that name."""
    latest = path = Path("runs", name)
    number = 1
    while path.exists():
        number += 1
        latest, path = path, Path("runs", f"{name}-{number}")
    return path if mode == "new" else latest
