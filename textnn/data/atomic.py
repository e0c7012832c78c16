"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from textnn.runtime.errors import MachineError, TextnnError

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once it is on disk."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise MachineError(
            f"can't write {path}: {cause}. What was saved before is intact. "
            "Check the disk's free space and permissions, then run again."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def inside(folder: Path, name: str) -> Path:
    """A file of a run. A run from a stranger must not lead anywhere else."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise TextnnError(f"{path} is a link that leads outside the run. Put a real copy in its place.")
    return path
