"""What is made from a big corpus is made once, kept as Arrow files and mapped into memory."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import xxhash
from filelock import FileLock

from textnn.corpus.spool import Spool
from textnn.data.arrays import as_numpy, numbers, strings
from textnn.data.atomic import leftovers, new_version
from textnn.runtime.errors import MachineError
from textnn.runtime.ragged import Array, Ragged

_CHECKSUM_BYTES = 8
_ATTEMPTS = 5  # since the folder may be deleted at any moment


@dataclass(frozen=True)
class Cache:
    """The place of one result. With no folder nothing is kept, and results are made in memory.

    A result is asked for with the function that makes its pieces, which is called only if the result is missing.
    """

    folder: Path | None = None
    key: str = ""
    owner: object = None
    """What keeps a temporary folder in existence."""

    def at(self, *description: object) -> "Cache":
        """The place of something made from this result. The description must hold all else that it depends on."""
        if self.folder is None:
            return self
        digest = xxhash.xxh3_128(self.key.encode())
        for item in description:
            digest.update(xxhash.xxh3_128_digest(item.data if isinstance(item, np.ndarray) else repr(item).encode()))
        return replace(self, key=digest.hexdigest())

    def find(self) -> pa.Table | None:
        """The result, if it is there and as it was written."""
        if self.folder is None:
            return None
        try:
            stat = self._path.stat()
            if _is_intact(self._path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)):
                return pa.ipc.open_stream(pa.memory_map(str(self._path))).read_all()
        except (OSError, pa.ArrowInvalid):
            pass
        return None

    def table(self, make: Callable[[], Iterable[pa.Table]]) -> pa.Table:
        if self.folder is None:
            return pa.concat_tables(make(), promote_options="default")
        for _ in range(_ATTEMPTS):
            if (found := self.find()) is not None:
                return found
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with FileLock(self._path.with_suffix(".lock")):  # of several processes, one makes it for all
                    if self.find() is None:
                        self._write(make())
            except FileNotFoundError:
                continue
            except OSError as error:
                raise self._unwritable(error.strerror or str(error)) from None
        raise self._unwritable("its files keep vanishing")

    def arrays(self, make: Callable[[], Iterable[Sequence[Array]]]) -> list[Array]:
        """Several flat arrays, each joined from its place in every piece."""

        def joined() -> list[Array]:
            spools: list[Spool] = []
            for piece in make():
                spools = spools or [Spool(self.folder) for _ in piece]
                for spool, array in zip(spools, piece, strict=True):
                    spool.add(array)
            return [spool.whole() for spool in spools]

        if self.folder is None:
            return joined()
        return from_row(self.table(lambda: [as_row({str(place): array for place, array in enumerate(joined())})]))

    def array(self, make: Callable[[], Array]) -> Array:
        return self.arrays(lambda: [[make()]])[0]

    def ragged(self, make: Callable[[], Iterable[Ragged]]) -> Ragged:
        def pieces() -> Iterator[list[Array]]:
            start = 0
            for number, piece in enumerate(make()):
                offsets = piece.offsets[1:] + start if number else piece.offsets
                yield [piece.ids, offsets] if piece.weights is None else [piece.ids, offsets, piece.weights]
                start += len(piece.ids)

        return Ragged(*self.arrays(pieces))

    def value(self, make: Callable[[], Any]) -> Any:
        """Anything that JSON holds."""
        if self.folder is None:
            return make()
        return json.loads(self.array(lambda: np.frombuffer(json.dumps(make()).encode(), np.uint8)).tobytes())

    def find_value(self) -> Any:
        return None if (found := self.find()) is None else json.loads(from_row(found)[0].tobytes())

    @property
    def _path(self) -> Path:
        return Path(self.folder or "", f"{self.key}.arrow")

    def _write(self, tables: Iterable[pa.Table]) -> None:
        for leftover in leftovers(self._path):
            leftover.unlink()
        options = pa.ipc.IpcWriteOptions(allow_64bit=True)
        with new_version(self._path) as partial, partial.open("wb+") as file:
            with ExitStack() as stack:
                writer = None
                for table in tables:
                    writer = writer or stack.enter_context(pa.ipc.new_stream(file, table.schema, options=options))
                    writer.write_table(table)
            file.write(_checksum(file, file.tell(), self._path.name))

    def _unwritable(self, cause: str) -> MachineError:
        return MachineError(
            f"can't write to the cache in {self.folder}: {cause}. Make room there, point TEXTNN_CACHE at another "
            "disk, or set data.cache=false to hold the data in memory."
        )


def _checksum(file: IO[bytes], size: int, name: str) -> bytes:
    """Of a file's name and its first bytes. It leaves the file just after them."""
    digest = xxhash.xxh3_64(name.encode())
    file.seek(0)
    while file.tell() < size and (piece := file.read(min(size - file.tell(), 1 << 20))):
        digest.update(piece)
    return digest.digest()


@lru_cache(1024)
def _is_intact(path: Path, stamp: tuple[int, ...]) -> bool:
    """A file ends in its checksum. The stamp is there so that one that has changed is checked again."""
    with path.open("rb") as file:
        return _checksum(file, stamp[1] - _CHECKSUM_BYTES, path.name) == file.read()


def as_row(arrays: Mapping[str, Array | list[str]]) -> pa.Table:
    """Arrays of any lengths, and lists of strings, as the cells of one row. Numbers are not copied."""
    cells = {}
    for name, array in arrays.items():
        values = strings(array) if isinstance(array, list) else numbers(array)
        cells[name] = pa.LargeListArray.from_arrays(numbers(np.array([0, len(array)], np.int64)), values)
    return pa.table(cells)


def from_row(table: pa.Table, row: int = 0) -> list[Any]:
    """What `as_row` was given."""
    cells = (column[row].values for column in table.columns)
    return [cell.to_pylist() if pa.types.is_large_string(cell.type) else as_numpy(cell) for cell in cells]
