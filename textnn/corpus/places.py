"""Where in the cache a corpus belongs, and how a change to it is noticed."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
import xxhash

from textnn.corpus.cache import Cache
from textnn.data.rows import Source
from textnn.data.sources import files_of


@dataclass(frozen=True)
class Place:
    """Each set of sources has a folder, and in it one for the present state of their files."""

    home: Path
    state: str | None
    """None for a pipe or for rows in memory, which can't be known again."""

    @staticmethod
    def of(sources: Sequence[Source]) -> "Place":
        root = Path(os.environ.get("TEXTNN_CACHE") or platformdirs.user_cache_path("textnn")).expanduser().absolute()
        found = [files_of(source) for source in sources]
        if not all(found):
            return Place(root, None)
        files = [path.absolute() for paths in found for path in paths]
        stamps = [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files for s in [path.stat()]]
        names = [str(s) if str(s).startswith("hf:") else os.path.realpath(Path(str(s)).expanduser()) for s in sources]
        title = re.sub(r"[^\w.-]+", "_", Path(names[0]).name)[:40].lstrip(".")
        return Place(root / f"{title}-{_digest(names)}", _digest([stamps, _code()]))

    @property
    def cache(self) -> Cache:
        """What an earlier run may have left."""
        return Cache(self.home / self.state) if self.state else Cache()

    def claim(self) -> Cache:
        """Make the folder, and delete those of the files' earlier states."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.state is None:
            owner = tempfile.TemporaryDirectory(prefix="temporary-", dir=self.home, ignore_cleanup_errors=True)
            return Cache(Path(owner.name), owner=owner)
        for folder in self.home.iterdir():
            if folder.name != self.state and re.fullmatch("[0-9a-f]{16}", folder.name):
                shutil.rmtree(folder, ignore_errors=True)
        (self.home / self.state).mkdir(exist_ok=True)
        return self.cache


@cache
def _code() -> str:
    """Of the code that fills the cache, so that an upgrade can't meet what another version made."""
    package = Path(__file__).parents[1]
    paths = sorted(path for name in ("corpus", "data", "text") for path in (package / name).rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths))


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(value).encode())
