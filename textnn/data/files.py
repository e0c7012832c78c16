"""A local file as bytes or as lines: decompressed, decoded, and never more than a bounded piece at a time."""

import bz2
import codecs
import io
import lzma
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from zlib_ng import gzip_ng, zlib_ng

from textnn.config.data import DataConfig
from textnn.data.table import too_long
from textnn.runtime.errors import TextnnError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd  # `zstandard` misses that a file is cut short

COMPRESSIONS = {".gz": gzip_ng, ".bz2": bz2, ".xz": lzma, ".zst": zstd, ".zstd": zstd}
BYTE_ORDER_MARK = "\ufeff"
UNDECODED = "\udcff"
"""Stands for bytes that are not of the encoding. No decoder gives it otherwise."""
_PIECE_BYTES, _MOST_PIECES = 1 << 20, 32
_LONGEST_LFS_POINTER = 1024
_SUPERSETS = {  # the detector names the standard where Windows wrote its own code page
    "iso-8859-1": "cp1252",
    "iso-8859-7": "cp1253",
    "iso-8859-9": "cp1254",
    "iso-8859-11": "cp874",
    "iso-8859-13": "cp1257",
    "tis-620": "cp874",
    "shift_jis": "cp932",
    "euc-kr": "cp949",
}

codecs.register_error("textnn.mark", lambda error: (UNDECODED, error.end))


class Unreadable(TextnnError):
    """A whole file is cut short, or is not what its name says."""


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
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """The columns that its folders give, being named `key=value`."""
    warnings: list[str] = field(default_factory=list)

    @property
    def suffix(self) -> str:
        return Path(bare_name(self.path)).suffix.lower()

    @property
    def longest_row(self) -> int:
        return self.config.max_text_chars + (1 << 20)

    @cached_property
    def encoding(self) -> str:
        """As the config says, or else as the first piece with a byte outside ASCII shows."""
        if self.config.encoding:
            return self.config.encoding
        with self.open() as stream:
            pieces = islice(iter(partial(stream.read, _PIECE_BYTES), b""), _MOST_PIECES)
            sample = next((piece for piece in pieces if not piece.isascii()), b"")
        with suppress(UnicodeError):  # the detector is slow, and may take UTF-8 with a lone emoji for a code page
            codecs.utf_8_decode(sample, "strict", len(sample) < _PIECE_BYTES)
            return "utf-8"
        import cchardet

        name = (cchardet.detect(sample)["encoding"] or "utf-8").lower()
        try:
            name = codecs.lookup(_SUPERSETS.get(name, name)).name
        except LookupError:
            raise TextnnError(f"{self.name} looks like {name}, which can't be read. Set data.encoding.") from None
        if not name.startswith("utf"):
            self.warnings.append(self._legacy_warning(name, sample))
        return name

    def as_utf8(self) -> "File":
        """Where the format leaves no encoding to guess, unless the config names one."""
        return replace(self, config=self.config.model_copy(update={"encoding": self.config.encoding or "utf-8"}))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            if self._is_lfs_pointer():
                raise Unreadable(f"{self.name} is a Git LFS pointer, and not the file itself. Run git lfs pull.")
            with _opened(self.path, COMPRESSIONS.get(self.path.suffix.lower())) as stream:
                yield stream
        except (OSError, EOFError, zlib_ng.error, lzma.LZMAError, zstd.ZstdError) as error:  # type: ignore[misc]
            cause = getattr(error, "strerror", None) or error
            raise Unreadable(
                f"{self.name} can't be read: {cause}. Check that it is whole, and is what its name says."
            ) from error

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Only CR and LF end a line, and they are left as they are."""
        encoding = self.encoding
        with self.open() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding, "textnn.mark", newline="")
            except UnicodeError as error:  # some codecs, such as UTF-16 without its mark, ask no handler
                raise self._undecodable(1) from error

    def head(self, size: int = 20_000) -> str:
        with self.open_text() as stream:
            return stream.read(size).removeprefix(BYTE_ORDER_MARK)

    def check_decoded(self, text: str, line: int = 1) -> None:
        """The text starts on that line."""
        if self.config.on_error == "stop" and UNDECODED in text:
            raise self._undecodable(line + text.count("\n", 0, text.index(UNDECODED)))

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

    def _legacy_warning(self, encoding: str, sample: bytes) -> str:
        line = next(line for line in sample.splitlines() if not line.isascii())
        text = line.decode(encoding, "replace")
        start = max(0, next((at for at, character in enumerate(text) if not character.isascii()), 0) - 30)
        return (
            f"{self.name} is not UTF-8, and is read as {encoding}, which gives {text[start : start + 80].strip()!r}. "
            "If that is wrong, set data.encoding."
        )

    def _is_lfs_pointer(self) -> bool:
        small = self.path.is_file() and self.path.stat().st_size < _LONGEST_LFS_POINTER
        return small and self.path.read_bytes().startswith(b"version https://git-lfs.")


@contextmanager
def skipping_unreadable(allowed: bool, warn: Callable[[str], object]) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        if not allowed:
            raise
        warn(f"{error} What could not be read is skipped.")


def _opened(path: Path, compression: Any) -> IO[bytes]:
    return path.open("rb") if compression is None else compression.open(path, "rb")
