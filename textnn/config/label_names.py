"""What `--labels` gives: the labels' names, each with a description."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike, fspath, path
from pathlib import Path
from typing import Any

from textnn.config.yaml_text import MAX_BYTES, parse_yaml
from textnn.runtime.errors import TextnnError

Labels = str | PathLike[str] | Iterable[str] | Mapping[str, str | None]
"""A file, names with commas between them, a list of names, or a mapping from names to descriptions."""


def label_names(given: Labels) -> dict[str, str]:
    """A name with no description stands for itself, with spaces for its underscores."""
    where, labels = "--labels", given
    if isinstance(given, str | PathLike):
        where, labels = _read(fspath(given))
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise TextnnError(f"{where} must hold a list of names, or a mapping from each name to its description.")
    pairs = list(labels.items()) if isinstance(labels, Mapping) else [pair for item in labels for pair in _pairs(item)]
    names = [_spelt(name) for name, _ in pairs]
    if "" in names:
        raise TextnnError(f"{where} has an empty name. Name each label.")
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise TextnnError(f"{where} names {name} twice. Name each label once.")
    if len(names) < 2:
        raise TextnnError(
            f"{where} names {f'only {names[0]}' if names else 'no label'}. A classifier needs at least two."
        )
    descriptions = [_spelt(text) or re.sub(r"[_\s]+", " ", name) for name, (_, text) in zip(names, pairs, strict=True)]
    for text, count in Counter(descriptions).items():
        if count > 1:
            raise TextnnError(f"{where} describes two labels as {text!r:.60}. Give each a description of its own.")
    return dict(zip(names, descriptions, strict=True))


def _read(source: str) -> tuple[str, Any]:
    if not path.isfile(source):  # noqa: PTH113 (never raises)
        if "," not in source and source.lower().endswith((".yaml", ".yml", ".txt", ".json")):
            raise TextnnError(f"--labels: {source} does not exist. Give a YAML file, or names with commas between.")
        return "--labels", source.split(",")
    with Path(source).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    labels = parse_yaml(content, source)
    if isinstance(labels, str):  # a name on each line, which YAML folds into one string
        labels = list(filter(str.strip, content.decode(json.detect_encoding(content)).splitlines()))
    return source, labels


def _pairs(item: Any) -> Iterable[tuple[Any, Any]]:
    """A list may hold `name: description` too."""
    return item.items() if isinstance(item, Mapping) else [(item, None)]


def _spelt(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelt, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()
