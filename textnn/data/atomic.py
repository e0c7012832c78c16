"""Files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from textnn.runtime.errors import MachineError, TextnnError

PARTIAL = ".partial"
_LONGEST_STEM = 56  # characters of up to four bytes, in a name of at most 255


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a new, empty file of its own, which takes the place and the mode of `path` once it is on disk."""
    partial = path.with_name(f"{path.name[:_LONGEST_STEM]}.{os.urandom(4).hex()}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.stat() if path.exists() else None
        partial.touch(0o600 if old else 0o666, exist_ok=False)
        mode = (old or partial.stat()).st_mode
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if old and hasattr(os, "chown"):
            with suppress(OSError):  # without its group, a mode would admit other people
                os.chown(partial, -1, old.st_gid)
        with suppress(OSError):  # some disks have no modes
            partial.chmod(stat.S_IMODE(mode))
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


def leftovers(path: Path) -> list[Path]:
    """What killed writers of `path` left. Its name may be a glob."""
    return list(path.parent.glob(f"{path.name[:_LONGEST_STEM]}*{PARTIAL}"))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def inside(folder: Path, name: str) -> Path:
    """A file of a run. A run from a stranger must not lead anywhere else."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise TextnnError(f"{path} is a link that leads outside the run. Put a real copy in its place.")
    return path
