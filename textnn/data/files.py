"""A local file as bytes or as lines: decompressed, decoded, and never more than a bounded piece at a time."""

import codecs
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from textnn.config.data import DataConfig
from textnn.data.table import too_long
from textnn.runtime.errors import TextnnError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd  # fsspec's first choice: `zstandard` misses that a file is cut short

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = "\udcff"
"""Stands for bytes that are not of the encoding. No decoder gives it otherwise."""
_ENCODING_SAMPLE = 32 << 20

codecs.register_error("textnn.mark", lambda error: (UNDECODED, error.end))


def bare_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


@dataclass
class File:
    path: Path
    name: str
    config: DataConfig
    owner: object = None
    """What keeps a temporary file in existence."""
    alone: bool = False
    """Not one of many, so it can afford to keep the bytes that showed its encoding, and not read them again."""
    warnings: list[str] = field(default_factory=list)
    _start: bytes = field(default=b"", init=False, repr=False)

    @property
    def suffix(self) -> str:
        return Path(bare_name(self.path)).suffix.lower()

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.path.suffix.lower())

    @property
    def longest_row(self) -> int:
        return self.config.max_text_chars + (1 << 20)

    @cached_property
    def encoding(self) -> str:
        if self.config.encoding:
            return self.config.encoding
        import chardet

        with self.open() as stream:
            data = stream.read(_ENCODING_SAMPLE)
        self._start = data if self.alone else b""
        guess = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1)["encoding"]
        name = "utf-8" if guess in (None, "ascii") else str(guess).lower()
        if not name.startswith("utf"):
            self.warnings.append(self._legacy_warning(name, data))
        return name

    def as_utf8(self) -> "File":
        """Where the format leaves no encoding to guess, unless the config names one."""
        return replace(self, config=self.config.model_copy(update={"encoding": self.config.encoding or "utf-8"}))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with _opened(self.path, self.compression) as stream:
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise TextnnError(
                f"{self.name} can't be read: {cause}. Check that it is whole, and is what its name says."
            ) from error

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Only CR and LF end a line, and they are left as they are."""
        encoding = self.encoding
        with self.open() as stream:
            source = io.BufferedReader(_Resumed(self._start, stream)) if self._start else stream
            try:
                yield io.TextIOWrapper(source, encoding, "textnn.mark", newline="")
            except UnicodeError as error:  # some codecs, such as UTF-16 without its mark, ask no handler
                raise self._undecodable(1) from error

    def head(self, size: int = 20_000) -> str:
        with self.open_text() as stream:
            return stream.read(size).removeprefix(BYTE_ORDER_MARK)

    def check_decoded(self, head: str) -> None:
        if self.config.on_error == "stop" and UNDECODED in head:
            raise self._undecodable(head.count("\n", 0, head.index(UNDECODED)) + 1)

    def lines(self) -> Iterator[str]:
        """Each with its line end, and without the byte-order mark that joining files leaves."""
        number, longest, strict = 0, self.longest_row, self.config.on_error == "stop"
        with self.open_text() as stream:
            while line := stream.readline(6 * longest):  # JSON spends six characters on an escaped one
                number += 1
                if len(line) >= longest and len(line) - 5 * line.count("\\u") >= longest:
                    raise too_long(f"{self.name}, line {number}", self.config.max_text_chars)
                if strict and UNDECODED in line:
                    raise self._undecodable(number)
                yield line.lstrip(BYTE_ORDER_MARK)

    def _undecodable(self, line: int) -> TextnnError:
        return TextnnError(
            f"{self.name}, line {line}: this is not {self.encoding} text. Set data.encoding (cp1252, for example), "
            "data.format if it is not a text file, or data.on_error=skip to leave such rows out."
        )

    def _legacy_warning(self, encoding: str, data: bytes) -> str:
        lines = enumerate(io.TextIOWrapper(io.BytesIO(data), encoding, "replace"), 1)
        number, line = next(((number, line) for number, line in lines if not line.isascii()), (1, ""))
        start = max(0, next((at for at, character in enumerate(line) if not character.isascii()), 0) - 30)
        return (
            f"{self.name} is not UTF-8, and is read as {encoding}: line {number} gives "
            f"{line[start : start + 80].strip()!r}. If that is wrong, set data.encoding. For UTF-8 with a few bad "
            "bytes, set data.encoding=utf-8 and data.on_error=skip."
        )


def _opened(path: Path, compression: str | None) -> IO[bytes]:
    if compression is None:
        return path.open("rb")
    import fsspec

    return fsspec.filesystem("file").open(path.absolute(), compression=compression)


class _Resumed(io.RawIOBase):
    """A stream whose start has been read before."""

    def __init__(self, start: bytes, stream: Any) -> None:
        self._start, self._stream, self._skip = io.BytesIO(start), stream, len(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (count := self._start.readinto(buffer)) or 0 < self._skip < _ENCODING_SAMPLE:  # that was all of it
            return count
        if self._skip:
            self._stream.seek(self._skip)
            self._skip = 0
        return self._stream.readinto(buffer)
