"""A local file as bytes or as lines: decompressed, decoded, and never more than a bounded piece at a time."""

import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from textnn.config.data import DataConfig
from textnn.data.table import too_long
from textnn.runtime.errors import TextnnError

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError  # fsspec's first choice: `zstandard` misses that a file is cut short

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zstd": "zstd"}
_ENCODING_SAMPLE = 32 << 20


def bare_name(path: Path) -> str:
    """The file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSIONS else path.name


@dataclass(frozen=True)
class File:
    path: Path
    name: str
    config: DataConfig
    owner: object = None
    """What keeps a temporary file in existence."""
    slack: int = 1 << 20
    """How many characters a row may have beside its text."""

    @property
    def suffix(self) -> str:
        return Path(bare_name(self.path)).suffix.lower()

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.path.suffix.lower())

    @property
    def longest_row(self) -> int:
        return self.config.max_text_chars + self.slack

    def check_length(self, row: str, line: int) -> None:
        """JSON spends six characters on an escaped one."""
        if len(row) - 5 * row.count("\\u") >= self.longest_row:
            raise too_long(f"{self.name}, line {line}", self.config.max_text_chars)

    @cached_property
    def encoding(self) -> str:
        if self.config.encoding:
            return self.config.encoding
        import chardet

        with self.open() as stream:
            data = stream.read(_ENCODING_SAMPLE)
        era = chardet.EncodingEra.MODERN_WEB
        found = chardet.detect(data, encoding_era=era, max_bytes=len(data) or 1)["encoding"]
        return "utf-8" if found in (None, "ascii") else str(found).lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        import fsspec

        try:
            with fsspec.filesystem("file").open(self.path.absolute(), compression=self.compression) as stream:
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError, ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise TextnnError(
                f"{self.name} can't be read: {cause}. Check that it is whole, and is what its name says."
            ) from error

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Only CR and LF end a line, and they are left as they are."""
        with self.open() as stream:
            try:
                yield io.TextIOWrapper(stream, self.encoding, newline="")
            except UnicodeError as error:
                raise TextnnError(
                    f"{self.name}, line {self._undecodable_line()}: this is not {self.encoding} "
                    "text. Set data.encoding (cp1252, for example), or data.format if it is not a text file."
                ) from error

    def head(self, size: int = 20_000) -> str:
        with self.open_text() as stream:
            return stream.read(size).removeprefix("\ufeff")

    def lines(self) -> Iterator[str]:
        """The lines, each with its line end."""
        number, longest = 0, self.longest_row
        with self.open_text() as stream:
            while line := stream.readline(6 * longest):
                number += 1
                if len(line) >= longest:
                    self.check_length(line, number)
                yield line if number > 1 else line.removeprefix("\ufeff")

    def _undecodable_line(self) -> int:
        number = 1
        with self.open() as stream:
            text = io.TextIOWrapper(stream, self.encoding)
            try:
                while piece := text.readline(1 << 20):
                    number += piece.endswith("\n")
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    number += error.object.count(b"\n", 0, error.start)
        return number
