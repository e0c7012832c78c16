"""A run of format 1, which `config.yaml` described, as one of format 2. Only what is in memory changes."""

import json
from pathlib import Path

import regex
from pydantic import Field

from textnn.config.section import Count, Many, Positive, Section
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.files import VOCABULARY, inside
from textnn.runtime.manifest import Json


class _Columns(Section):
    text: Many[str]
    label: Many[str]
    tags: str | None
    label_separator: str | None


class _Head(Section):
    name: str
    labels: list[str] = Field(min_length=2)
    multi_label: bool
    temperature: Positive
    thresholds: list[float] | None


class _Part(Section):
    weight: Positive
    best_epoch: int | None
    limits: list[float | None]


class _Manifest(Section):
    """Format 1 has no checksums, so at least the types are checked."""

    format_version: Count
    tokenizer_version: Count
    ngram_hash_version: Count
    textnn_version: str
    columns: _Columns
    heads: list[_Head]
    parts: list[_Part]
    data_digest: str


def upgrade(folder: Path, manifest: Json) -> Json:
    _Manifest.model_validate(manifest)
    config = RunFolder(folder).read_config()
    if config.is_language == bool(manifest["heads"]):
        raise ValueError("its heads don't fit its model")
    parts = [
        facts
        | {
            "model": part.model.model_dump(mode="json"),
            "tokenizer": part.tokenizer.model_dump(include={"type", "lowercase", "max_tokens"})
            | {"leading_space": True},
        }
        for facts, part in zip(manifest["parts"], config.parts, strict=True)
    ]
    if config.tokenizer.type in ("word", "character"):
        _warn_of_cut_conjuncts(folder)
    limit = config.data.max_text_chars
    return manifest | {"parts": parts, "checksums": None, "unicode": {"alphabet": ""}, "max_text_chars": limit}


def _warn_of_cut_conjuncts(folder: Path) -> None:
    """Format 1 did not record its `regex`. Before 2025.11.3, that cut Khmer and Myanmar words after each virama."""
    words = " ".join(word for entry in json.loads(inside(folder, VOCABULARY).read_bytes()) for word in entry["words"])
    if regex.search("[\u17d2\u1039] ", words) and not regex.search(r"[\u17d2\u1039]\p{L}", words):
        progress.warn(
            f"{folder} was trained with a regex older than 2025.11.3, which cut Khmer and Myanmar text into other "
            "tokens. Its results on those may be much worse: train it again."
        )
