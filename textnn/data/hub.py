"""Data sets of the `datasets` library: on the hub, saved in a folder, or in memory."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from textnn.data.formats.arrow import BATCH_ROWS, arrow_table
from textnn.data.formats.objects import numbered, objects_table
from textnn.data.names import split_key
from textnn.data.rows import SplitName
from textnn.data.table import Table
from textnn.runtime.errors import TextnnError
from textnn.runtime.progress import warn


def hub_table(source: str, split: SplitName) -> Table:
    """`hf:NAME`, `hf:NAME:SUBSET`, `hf:NAME:SUBSET:SPLIT` or `hf:NAME::SPLIT`."""
    return dataset_table(source, _loaded(source), split)


def hub_files(source: str) -> list[Path]:
    """Where `datasets` keeps it."""
    loaded = _loaded(source)
    parts = loaded.values() if isinstance(loaded, Mapping) else [loaded]
    return [Path(file["filename"]) for part in parts for file in part.cache_files]


def _loaded(source: str) -> Any:
    name, subset, named_split = [*source.removeprefix("hf:").split(":", 2), "", ""][:3]
    if not name or name.startswith("//"):
        raise TextnnError(f"{source} names no data set. Write hf:NAME, or hf:NAME:SUBSET:SPLIT.")
    import datasets

    shadowed = not name.startswith(".") and not Path(name).is_absolute() and os.path.isdir(name)  # noqa: PTH112
    try:
        return datasets.load_dataset(
            f"hf://datasets/{name}" if shadowed else name, subset or None, split=named_split or None
        )
    except Exception as error:  # the hub, the network and each format's loader all raise their own
        if shadowed:
            warn(f"{source} can't be had from the hub, so the local folder is read. For that, write hf:./{name}")
            return _loaded(source.replace("hf:", "hf:./", 1))
        raise TextnnError(
            f"{source} can't be loaded: {_first_line(error)}. Check the network and the name, "
            "which is hf:NAME or hf:NAME:SUBSET:SPLIT."
        ) from error


def is_saved_dataset(folder: Path) -> bool:
    one_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return one_split or (folder / "dataset_dict.json").is_file()


def saved_table(folder: Path, split: SplitName) -> Table:
    import datasets

    try:
        loaded = datasets.load_from_disk(str(folder.absolute()))
    except Exception as error:
        raise TextnnError(f"{folder} can't be loaded: {_first_line(error)}. Save it again.") from error
    return dataset_table(str(folder), loaded, split)


def dataset_table(name: str, dataset: Any, split: SplitName) -> Table:
    form = "a data set"
    if isinstance(dataset, Mapping):
        key = split_key(name, dataset, split)
        form, dataset = f"the {key} split of a data set", dataset[key]
    if dataset.features is None:  # a stream that declares no types
        return objects_table(name, form, numbered(dataset), "row")
    schema = dataset.features.arrow_schema

    def batches() -> Iterator[Any]:
        for batch in dataset.with_format("arrow").iter(BATCH_ROWS):
            yield batch.select(schema.names)

    return arrow_table(name, form, schema, batches)


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
