"""Files that appear whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from safetensors import SafetensorError

from textnn.runtime.errors import MachineError

PARTIAL = ".partial"
_LONGEST_STEM = 236  # bytes, in a name of at most 255


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """As `new_version`, in a folder that is made if need be, and with a message for whatever fails."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with new_version(path) as partial:
            yield partial
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise MachineError(
            f"can't write {path}: {cause}. What was saved before is intact. "
            "Check the disk's free space and permissions, then run again."
        ) from None


@contextmanager
def new_version(path: Path) -> Iterator[Path]:
    """Yields a new, empty file of its own, which takes the place and the mode of `path` once it is on disk."""
    partial = path.with_name(f"{_stem(path)}.{os.urandom(4).hex()}{PARTIAL}")
    try:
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
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """For a file that a user names. A link stays, and its target is replaced. A pipe or a device is written to."""
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
    else:
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        with replacing(target) as partial, partial.open("wb") as file:
            yield file


def leftovers(path: Path) -> list[Path]:
    """What killed writers of `path` left. Its name may be a glob."""
    tokens = "." + "[0-9a-f]" * 8, ""  # version 0.1 had none
    return [file for token in tokens for file in path.parent.glob(f"{_stem(path)}{token}{PARTIAL}")]


def _stem(path: Path) -> str:
    return os.fsencode(path.name)[:_LONGEST_STEM].decode(errors="ignore")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
