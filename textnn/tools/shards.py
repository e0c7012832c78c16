"""Input files paired with their output files, none of which may be an input."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from textnn.config.data import DataConfig
from textnn.data import write
from textnn.data.files import File, bare_name
from textnn.data.folders import is_data
from textnn.data.formats.choice import FORMATS
from textnn.data.formats.lines import standard_input
from textnn.data.sources import copy_of_pipe, files_of
from textnn.runtime.errors import TextnnError


@dataclass(frozen=True)
class Shard:
    """An output file, and what is read for it."""

    inputs: Sequence[File | str]
    path: Path
    form: str


def inputs_of(source: str, config: DataConfig) -> Sequence[File | str]:
    """Its files, a pipe as a copy. Any other source, such as folders of documents, stays as it is."""
    if source == "-":
        return [copy_of_pipe(standard_input(), "standard input", config)]
    paths = _paths(source)
    if not paths and Path(source).is_fifo():
        with Path(source).open("rb") as pipe:
            return [copy_of_pipe(pipe, source, config)]
    files = [File(path, str(path), config) for path in paths]
    documents = len({path.parent for path in paths}) > 1 and not all(file.suffix in FORMATS for file in files)
    return [source] if not files or documents or any(file.suffix == ".arrow" for file in files) else files


def _paths(source: str) -> list[Path]:
    return [path for path in files_of(source) if is_data(path) or path == _local_path(source)]


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep))


def shards_of(source: str, output: str, config: DataConfig) -> list[Shard]:
    """In a folder, each input file gets one of its own name, below the folders that tell it from the others."""
    folder, root, paths = _local_path(output), _local_path(source), _paths(source)
    if not paths:
        raise TextnnError(f"--output {output} gets a file for each input file, and {source} names none. Check --input.")
    if folder.is_file():
        raise TextnnError(f"--output {output} is a file. Name a folder, or leave out the slash.")
    if root.is_dir() and folder.resolve().is_relative_to(root.resolve()):
        raise TextnnError(f"--output {output} is the input, or part of it. Choose a folder outside {source}.")
    absolute = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (a link keeps its own name)
    top = os.path.abspath(root) if root.is_dir() else os.path.commonpath([path.parent for path in absolute])  # noqa: PTH100
    shards = []
    for path, whole in zip(paths, absolute, strict=True):
        file = File(path, str(path), config)
        form = write.FORMATS.get(file.suffix) or FORMATS.get(file.suffix) or config.format or "text"
        if form == "xlsx":
            raise TextnnError(f"{path} is a workbook, which can't be written. Give --output a file's name.")
        form = {"json": "jsonl", "fasttext": "text"}.get(form, form)
        shards.append(Shard([file], folder / whole.relative_to(top), form))
    _refuse_inputs([shard.path for shard in shards], [source])
    return shards


def _local_path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for an unknown user)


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
    _refuse_inputs([path], sources)
    return path, form


def _refuse_inputs(outputs: Sequence[Path], sources: Sequence[str]) -> None:
    """Files are told apart by their inodes, so no spelling, link or redirection hides one."""
    read = [file.stat() for source in sources for file in files_of(source)]
    if "-" in sources:
        with suppress(OSError, ValueError, AttributeError):  # not every stream is a file
            read.append(os.fstat(sys.stdin.fileno()))
    inodes = {(status.st_dev, status.st_ino) for status in read}
    for output in filter(Path.exists, outputs):
        if (output.stat().st_dev, output.stat().st_ino) in inodes:
            raise TextnnError(f"--output {output} is the input, or part of it. Choose another name.")
