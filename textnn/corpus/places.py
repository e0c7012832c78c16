"""Where in the cache a corpus belongs, and how a change to it is noticed."""

import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

import platformdirs
import psutil
import xxhash

import textnn
from textnn.corpus.cache import Cache
from textnn.data.hub import hub_files
from textnn.data.rows import Source
from textnn.data.sources import files_of

_LAYOUT = 5
"""Raise it whenever the same file would give other rows, tokens or fields within one version of the package."""


def cache_root() -> Path:
    return Path(os.environ.get("TEXTNN_CACHE") or platformdirs.user_cache_path("textnn")).expanduser().absolute()


class Place:
    """Each set of sources has a folder, and in it one for the present state of their files.

    Make it before they are read, so that a change during the reading is noticed next time.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self._hub = [source for source in sources if isinstance(source, str) and source.startswith("hf:")]
        local = [files_of(source) for source in sources if source not in self._hub]
        self._known = all(local)  # a pipe, or rows in memory, can't be known again
        files = [path for paths in local for path in paths]
        self._stamps = _stamps(files)
        self._names = _digest([path.absolute().parts[-2:] for path in files])
        given = map(str, sources if self._known else ())
        names = [name if name in self._hub else os.path.realpath(Path(name).expanduser()) for name in given]
        title = re.sub(r"[^\w.-]+", "_", Path(names[0]).name)[:40].lstrip(".") if names else "unnamed"
        self.home = cache_root() / f"{title}-{_digest(names)}"

    def earlier(self) -> Cache:
        """What an earlier run may have left."""
        return self._cache() if self._known and os.path.isdir(self.home) else Cache()  # noqa: PTH112

    def claim(self) -> Cache:
        """Make the folder. Delete those of the files' earlier states, and the temporary ones of dead processes."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._known:
            cache = self._cache()
            stale = [path for path in self.home.glob("[0-9a-f]" * 16) if path != cache.folder]
        else:
            owner = tempfile.TemporaryDirectory(f".{os.getpid()}", dir=self.home, ignore_cleanup_errors=True)
            cache = Cache(Path(owner.name), owner=owner)
            owners = {path: path.suffix[1:] for path in self.home.iterdir()}
            stale = [path for path, pid in owners.items() if pid.isdecimal() and not psutil.pid_exists(int(pid))]
        for folder in stale:
            shutil.rmtree(folder, ignore_errors=True)
        Path(cache.folder or "").mkdir(mode=0o700, exist_ok=True)
        return cache

    def _cache(self) -> Cache:
        """A link may give a file another name, and names decide formats and labels, so they start the key."""
        hub = _stamps([path for source in self._hub for path in hub_files(source)])
        return Cache(self.home / _digest([self._stamps, hub, _versions()]), self._names)


def _stamps(files: Sequence[Path]) -> str:
    stats = ((os.path.realpath(path), path.stat()) for path in files)
    return _digest([(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats])


@cache
def _versions() -> list[object]:
    """Of all that fills the cache, so that an upgrade can't meet what another version made."""
    libraries = map(version, ("pyarrow", "regex", "tokenizers"))
    return [_LAYOUT, textnn.__version__, unicodedata.unidata_version, *libraries]


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(value).encode())
