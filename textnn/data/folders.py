"""Several files as one source: shards, partitions, a file or folder per label or split, or texts beside labels."""

import re
from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from textnn.config.data import DataConfig
from textnn.data.files import File, Unreadable, bare_name, skipping_unreadable
from textnn.data.formats.choice import FORMATS, file_table
from textnn.data.formats.lines import text_table
from textnn.data.names import LABEL, MEASURES, SPLITS, TEXT, words
from textnn.data.rows import Request
from textnn.data.table import Cells, Malformed, Record, Table, is_empty
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import counted, listing

_NOT_DATA = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_temporary|"
    r"(README|LICEN[CS]E)(\..*)?|(?i:readme\.(md|txt)|thumbs\.db|desktop\.ini)"
)
_RUN_FILE = re.compile(
    r"(model|vocabulary|evaluation|sweep)\.json|metrics\.jsonl|(config|best)\.yaml|.*\.safetensors|checkpoint|tensorboard"
)
_LABEL_FILES = {"label", "labels", "y"}
_PERHAPS_LABEL_FILES = LABEL | {f"{name}s" for name in LABEL | MEASURES} | {"y", "lab", "lbl", "tags", "gold"}
_TEXT_FILES = TEXT | {"x", "in", "input", "inputs", "data", "docs"}
_SPLIT_WORD = re.compile(rf"^({'|'.join(SPLITS)})[-_ ]|[-_ ]({'|'.join(SPLITS)})$", re.IGNORECASE)


def is_data(path: Path) -> bool:
    return not _NOT_DATA.fullmatch(path.name) and not belongs_to_a_run(path)


def belongs_to_a_run(path: Path) -> bool:
    """Whether it is one of the files that textnn keeps in the folder of a run or a sweep."""
    return bool(_RUN_FILE.fullmatch(path.name)) and _is_run(path.parent)


def _is_run(folder: Path) -> bool:
    marks = {"model.json": b'"textnn_version"', "checkpoint/started.yaml": b"textnn run", "sweep.json": b'"trials"'}
    return any((folder / name).is_file() and mark in (folder / name).read_bytes() for name, mark in marks.items())


def _entries(folder: Path) -> list[Path]:
    """Without runs, and folders that hold nothing else."""
    entries = sorted(filter(is_data, folder.iterdir()))
    return [entry for entry in entries if not entry.is_dir() or not _holds_only_runs(entry)]


def _holds_only_runs(folder: Path) -> bool:
    inside = (entry for entry in folder.iterdir() if not _NOT_DATA.fullmatch(entry.name))
    first = next(inside, None)
    if first is None or _is_run(folder):
        return first is not None
    return all(entry.is_dir() and _holds_only_runs(entry) for entry in chain([first], inside))


def data_file(path: Path, name: str, config: DataConfig) -> File:
    """One of a source's several."""
    return File(path, name, config, partition=partition_of(path))


def partition_of(path: Path) -> dict[str, str | None]:
    """The columns that folders named `key=value` stand for."""
    pairs = [unquote(folder.name).split("=", 1) for folder in takewhile(lambda f: "=" in f.name, path.parents)]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in reversed(pairs)}


def folder_tables(folder: Path, request: Request) -> list[Table]:
    if (folder / "_delta_log").is_dir():
        raise TextnnError(f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet.")
    entries = _of_split(folder, _entries(folder), request)
    folders = [entry for entry in entries if entry.is_dir()]
    if len(entries) == len(folders) == 1:
        return folder_tables(folders[0], request)
    inside = [(path, entry.name) for entry in folders for path in _files_under(entry)]
    loose = [entry for entry in entries if entry.is_file()]
    if len(folders) > 1 and _are_documents([path for path, _ in inside], request):
        table = _documents_table(str(folder), inside, request)
        if loose:
            table.warnings.append(f"{folder}: not read, being in no label's folder: {listing(p.name for p in loose)}")
        return [table]
    if not loose and not inside:
        raise TextnnError(f"{folder} holds no data files. Name a folder with data in it.")
    paths = loose + [path for path, _ in inside]
    return file_tables([data_file(path, str(path), request.config) for path in paths], request)


def files_in(folder: Path) -> list[Path]:
    """All that `folder_tables` may read, for any split."""
    entries = _entries(folder)
    splits = [entry for entry in entries if len(entries) == 1 or not SPLITS.keys().isdisjoint(words(entry.name))]
    return [
        path
        for entry in entries
        for path in ([entry] if not entry.is_dir() else files_in(entry) if entry in splits else _files_under(entry))
    ]


def listed_tables(name: str, paths: list[Path], request: Request) -> list[Table]:
    """The files that a glob matches."""
    folders = {path.parent.name for path in paths}
    if len(folders) > 1 and folders.isdisjoint(SPLITS) and _are_documents(paths, request):
        return [_documents_table(name, [(path, path.parent.name) for path in paths], request)]
    return file_tables([data_file(path, str(path), request.config) for path in paths], request)


def file_tables(files: list[File], request: Request) -> list[Table]:
    """Each file's table. Plain text files are labelled by their names, unless the names only number them."""
    if any(FORMATS.get(file.suffix) == "parquet" for file in files):
        files = [file for file in files if not file.path.name.startswith("_")]  # its writers' own notes
    if paired := _texts_beside_labels(files, request):
        return paired
    files, tables = _readable(files, request)
    shared = [key for key, value in tables[0].partition.items() if all(t.partition.get(key) == value for t in tables)]
    for table in tables:
        table.shared_keys = shared
    plain_text = all(table.fixed and table.names == ("text",) for table in tables)
    if not request.wants_labels or not plain_text or len(shared) < len(tables[0].partition):
        return tables
    labels = _differing_parts([bare_name(file.path) for file in files])
    numbered = len({re.sub(r"\d+", "", label) for label in labels}) == 1 and request.purpose == "detect"
    if numbered or len(set(labels)) < 2 or not all(labels) or any(label.lower() in SPLITS for label in labels):
        return tables
    return [text_table(file, label) for file, label in zip(files, labels, strict=True)]


def _readable(files: list[File], request: Request) -> tuple[list[File], list[Table]]:
    """The files that can be opened, and their tables."""
    readable, tables, warnings = [], list[Table](), list[str]()
    for file in files:
        allowed = request.config.on_error == "skip" and (bool(tables) or file is not files[-1])
        with skipping_unreadable(allowed, warnings.append):
            tables.append(file_table(file, request))
            readable.append(file)
    tables[0].warnings[:0] = warnings
    return readable, tables


def _texts_beside_labels(files: list[File], request: Request) -> list[Table]:
    """Files that match line for line, if the words by which their names differ say that some hold the labels."""
    if len(files) < 2 or any(FORMATS.get(file.suffix, "csv") != "csv" for file in files):
        return []
    names = {file.name: set(words(bare_name(file.path))) for file in files}
    shared = set.intersection(*names.values())
    labels = [file for file in files if _holds_labels(file, names[file.name] - shared)]
    others = [file for file in files if all(file is not other for other in labels)]
    texts = [file for file in others if len(others) == len(labels) or (names[file.name] - shared) & _TEXT_FILES]
    if not labels or not texts:
        return []
    if len(texts) != len(labels):
        raise TextnnError(
            f"{labels[0].name} seems to hold the labels of one of {listing(file.name for file in texts)}. "
            "Name only the two files that belong together, as a list."
        )
    tables = [_side_by_side(*pair, request) for pair in zip(texts, labels, strict=True)]
    if unread := [file.name for file in others if file not in texts]:
        tables[0].form += f" (not read: {listing(unread)})"
    return tables


def _holds_labels(file: File, name: set[str]) -> bool:
    """Its name says so; or suggests it, and its lines are single words or recur; or its lines do both."""
    table = file.suffix in FORMATS
    try:
        lines = file.head().replace(", ", ",").split("\n")
    except Unreadable:  # reading it will say so
        return False
    words_only, recurring = not any(" " in line.strip() for line in lines), 2 < len(set(lines)) <= len(lines) / 3
    if name & _PERHAPS_LABEL_FILES:
        return words_only or (not table and (recurring or bool(name & _LABEL_FILES)))
    return words_only and recurring and not table


def _side_by_side(texts: File, labels: File, request: Request) -> Table:
    sides = [file_table(f, request) if f.suffix in FORMATS else text_table(f) for f in (texts, labels)]
    left, right = sides

    def records() -> Iterator[Record]:
        for number, pair in enumerate(zip_longest(left.records(), right.records()), 1):
            first, second = (_cells(side, record) for side, record in zip(sides, pair, strict=True))
            if first is not None and second is not None:
                fault = next((cells for cells in (first, second) if isinstance(cells, Malformed)), None)
                yield pair[0][0], fault or _joined(first, second)
            elif isinstance(rest := first or second or (), Malformed) or not is_empty(rest):
                short, long = (texts, labels) if first is None else (labels, texts)
                raise TextnnError(
                    f"{short.name} has {counted(number - 1, 'row')} and {long.name} has more, so they can't be "
                    "texts and their labels. Make them match line for line, or name only one."
                )

    for side in sides:
        side.settle()
    names = ("text", "label") if left.fixed and right.fixed else None
    form = f"{left.form}, with the labels in {labels.name}"
    return Table(texts.name, form, records, names, warnings=texts.warnings + labels.warnings)


def _cells(side: Table, record: Record | None) -> Any:
    """Without the line that a text file's record ends in."""
    cells: Any = record and record[1]
    return cells[:-1] if side.fixed and isinstance(cells, tuple) else cells


def _joined(first: Any, second: Any) -> Cells | Malformed:
    """Two tables of several columns each must start with the same one: an id, or the index of a DataFrame."""
    if min(len(first), len(second)) < 2:
        return [*first, *second]
    unlike = Malformed("the file of labels has another id here. Put both files in the same order.")
    return [*first, *second[1:]] if first[0] == second[0] else unlike


def _differing_parts(names: list[str]) -> list[str]:
    """`pos` and `neg`, from `pos.txt` and `neg.txt`, `reviews.pos` and `reviews.neg`, or `train_pos` ..."""
    parts = [re.sub(r"(?i)\.txt$", "", name).split(".") for name in names]
    for end in (0, -1):
        while all(len(each) > 1 and each[end] == parts[0][end] for each in parts):
            parts = [each[1:] if end == 0 else each[:-1] for each in parts]
    return [_SPLIT_WORD.sub("", ".".join(each)) for each in parts]


def _of_split(folder: Path, entries: list[Path], request: Request) -> list[Path]:
    """Where a folder holds `train` beside `test` or `valid`, only those of the split that is asked for."""
    splits = [next((SPLITS[word] for word in words(entry.name) if word in SPLITS), None) for entry in entries]
    # Among labels, "training" and "testing" are labels like the others.
    labels = sum(split is None and entry.is_dir() for entry, split in zip(entries, splits, strict=True))
    if "train" not in splits or len(set(splits) - {None}) < 2 or labels > 1 or splits.count(None) > 4:
        return entries
    if request.split not in splits:
        raise TextnnError(f"{folder} has no {request.split} split. Name one of its files or folders instead.")
    return [entry for entry, split in zip(entries, splits, strict=True) if split == request.split]


def _files_under(folder: Path) -> list[Path]:
    paths = []
    for entry in _entries(folder):
        if entry.is_file():
            paths.append(entry)
        elif entry.is_dir() and not entry.is_symlink():
            paths += _files_under(entry)
    return paths


def _are_documents(paths: list[Path], request: Request) -> bool:
    if request.purpose == "language" or request.config.format not in (None, "text"):
        return False
    if request.config.tidy and all("=" in path.parent.name for path in paths):
        return False
    return bool(paths) and not all(Path(bare_name(path)).suffix.lower() in FORMATS for path in paths)


def _documents_table(name: str, documents: list[tuple[Path, str]], request: Request) -> Table:
    """Each file is one text."""
    warnings: list[str] = []
    files = [(File(path, str(path), request.config, warnings=warnings), label) for path, label in documents]

    def records() -> Iterator[Record]:
        for number, (file, label) in enumerate(files, 1):
            text = file.head(request.config.max_text_chars + 3).rstrip("\r\n")
            file.check_decoded(text)
            yield number, (text, (label,))

    form = f"{counted(len(files), 'file')}, each a text labelled by its folder"
    return Table(name, form, records, ("text", "label"), fixed=True, unit="file", warnings=warnings)
