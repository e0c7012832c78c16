"""The one way out for `filter`, `predict` and `score`: each output file, paired with what is read for it."""

import glob
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from textnn.config.data import DataConfig
from textnn.data import write
from textnn.data.atomic import leftovers
from textnn.data.files import File, bare_name, skipping_unreadable
from textnn.data.folders import belongs_to_a_run, data_file, partition_of
from textnn.data.formats.choice import FORMATS
from textnn.data.rows import Source
from textnn.data.sources import files_of, rereadable
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.results import Results
from textnn.tools.batches import Wanted
from textnn.tools.receipts import Receipt, refuse_second_outputs

_SHARD_FORMATS = write.FORMATS | {".tab": "tsv", ".psv": "psv"}


@dataclass(frozen=True)
class Shard:
    inputs: Sequence[Source]
    path: Path
    form: str
    receipt: Receipt | None = None
    """In a folder, where it has one input file."""

    def wanted(self, keep: Sequence[str] | Literal["all"], as_stored: bool) -> Wanted:
        return Wanted(keep, self.form, as_stored, partition_of(self.path))

    def writer(self, example: Results) -> AbstractContextManager[write.Write]:
        if self.receipt is None:
            return write.writer(self.path, self.form, example)
        return write.writer(self.path, self.form, example, self.receipt.refuse_other_input)


def for_each(shards: Sequence[Shard], config: DataConfig, work: Callable[[Shard], object]) -> list[Shard]:
    """Gives the shards whose input can't be read, where `data.on_error` lets the others be done."""
    unread: list[Shard] = []
    for shard in shards:
        done = False
        with skipping_unreadable(config.on_error == "skip" and len(unread) + 1 < len(shards), progress.warn):
            work(shard)
            done = True
        if not done:
            unread.append(shard)
    return unread


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep))


def inputs_of(source: str, config: DataConfig) -> Sequence[Source]:
    """Its files, a pipe as a copy. Any other source, such as folders of documents, stays as it is."""
    files = _files(source, config)
    in_folders = len({file.path.parent for file in files}) > 1
    documents = in_folders and not all(file.suffix in FORMATS or file.partition for file in files)
    if not files or documents or any(file.suffix == ".arrow" for file in files):
        return [rereadable(source, config)]
    return files


def shards_in(output: str, source: str, config: DataConfig) -> list[Shard]:
    """Each input file gets one of its own name, below the folders that it lies in within the source."""
    folder, root, files = _local_path(output), _local_path(source), _files(source, config)
    if not files:
        raise TextnnError(f"--output {output} gets a file for each input file, and {source} names none. Check --input.")
    if folder.is_file():
        raise TextnnError(f"--output {output} is a file. Name a folder, or leave out the slash.")
    if root.is_dir() and folder.resolve().is_relative_to(root.resolve()):
        raise TextnnError(f"--output {output} is the input, or part of it. Choose a folder outside {source}.")
    top = os.path.commonpath([_absolute(_fixed_part(root)), *(_absolute(file.path).parent for file in files)])
    shards = []
    for file in files:
        path = folder / _absolute(file.path).relative_to(top)
        shards.append(Shard([file], path, _shard_format(file), Receipt(path, file.path)))
    _refuse_to_replace([shard.path for shard in shards], [source])
    refuse_second_outputs(folder, [shard.receipt for shard in shards if shard.receipt])
    return shards


def checked_file(output: str, sources: Sequence[str], formats: dict[str, str] = write.FORMATS) -> tuple[Path, str]:
    """The path that `--output` names, and its format."""
    path = _local_path(output)
    if path.is_dir():
        raise TextnnError(f"--output {output} is a folder. Name a file, or end it in a slash for one for each input.")
    if (form := formats.get(Path(bare_name(path)).suffix.lower())) is None:
        raise TextnnError(
            f"--output {output}: end its name in .csv, .tsv, .jsonl or .parquet, with .gz, .zst, .bz2 or .xz after "
            "that to compress it, or in a slash for a folder."
        )
    _refuse_to_replace([path], sources)
    return path, form


def delete_leftovers(shards: Sequence[Shard]) -> None:
    """What a killed call left of these shards. Each folder is listed once."""
    paths = {shard.path for shard in shards if shard.receipt}
    for folder in {path.parent for path in paths}:
        for leftover in leftovers(folder / "*"):
            if leftover.with_name(leftover.name.rsplit(".", 2)[0]) in paths:
                leftover.unlink(missing_ok=True)


def _files(source: str, config: DataConfig) -> list[File]:
    paths = files_of(source)
    if paths == [_local_path(source)]:
        return [File(paths[0], str(paths[0]), config)]
    return [data_file(path, str(path), config) for path in paths]


def _fixed_part(source: Path) -> Path:
    """The folder that holds all that the source could ever match, so that a new match moves no output."""
    if source.exists():
        return source if source.is_dir() else source.parent
    return Path(*takewhile(lambda part: glob.escape(part) == part, source.parts))


def _shard_format(file: File) -> str:
    form = _SHARD_FORMATS.get(file.suffix) or FORMATS.get(file.suffix) or file.config.format or "text"
    if form == "xlsx":
        raise TextnnError(f"{file.name} is a workbook, which can't be written. Give --output a file's name.")
    return {"json": "jsonl", "fasttext": "text"}.get(form, form)


def _local_path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for an unknown user)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)


def _refuse_to_replace(outputs: Sequence[Path], sources: Sequence[str]) -> None:
    """An input, or a file of a run. Inputs are told by their inodes, so no spelling, link or redirection hides one."""
    read = [file.stat() for source in sources for file in files_of(source)]
    if "-" in sources:
        with suppress(OSError, ValueError, AttributeError):  # not every stream is a file
            read.append(os.fstat(sys.stdin.fileno()))
    inodes = {(status.st_dev, status.st_ino) for status in read}
    for output in outputs:
        if output.is_file() and (output.stat().st_dev, output.stat().st_ino) in inodes:
            raise TextnnError(f"--output {output} is the input, or part of it. Choose another name.")
        if belongs_to_a_run(output) or belongs_to_a_run(Path(os.path.realpath(output))):
            raise TextnnError(f"--output {output} is one of a run's own files. Choose another name.")
