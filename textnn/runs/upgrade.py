"""All that knows of earlier releases' runs. Only what is in memory changes, and never their files."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textnn.config.conventions import CURRENT, Conventions
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import EXACT, MOST_FINGERPRINTS, VOCABULARY, inside

if TYPE_CHECKING:
    from textnn.config.schema import Config

Json = dict[str, Any]
_FIRST_RELEASE = ("", "0.1.0")  # which wrote formats 1 and 2. Format 1 did not record it


def conventions_of(release: str) -> Conventions:
    """Those of the release that began a run."""
    if release not in _FIRST_RELEASE:
        return CURRENT
    return Conventions(
        EXACT, drops_weightless_rows=False, drops_private_words=False, minds_ancestors=False, tidies=False
    )


def upgraded_settings(recorded: dict[str, Any]) -> dict[str, Any]:
    """A run's config, with the keys that its release lacked set to what that release did."""
    tokenizer = recorded.get("tokenizer")
    return recorded | {"tokenizer": {"normalize": False} | tokenizer} if isinstance(tokenizer, dict) else recorded


def check_sweep_can_resume(identity: Json, folder: Path) -> None:
    """Release 0.1.0, which knew no `tokenizer.normalize`, held out other rows."""
    if "normalize" not in identity["tokenizer"]:
        raise TextnnError(
            f"the sweep in {folder} was begun by textnn 0.1.0, whose trials were scored on other held-out rows and "
            "can't be ranked beside new ones. Start it again with another --out."
        )


def upgraded_origin(recorded: Json) -> Json:
    return {key: value for key, value in dict(recorded).items() if key != "budgeted_epochs"}


def validation_is_honest(config: "Config", conventions: Conventions) -> bool:
    """Release 0.1.0 let the labels of validation rows reach their own score, through a teacher or a parent."""
    return conventions.minds_ancestors or not (config.train.teacher or config.train.init_from)


def upgraded_evaluation(record: Json, read_config: Callable[[], "Config"]) -> Json:
    """Without validation figures that may be flattered. Only those of format 3 count the rows that were trained on."""
    is_older = record["valid"] and "trained_on" not in record["valid"]["figures"]
    if is_older and not validation_is_honest(read_config(), conventions_of("0.1.0")):
        return record | {"valid": None}
    return record


def upgraded_manifest(folder: Path, manifest: Json, read_config: Callable[[], "Config"]) -> Json:
    if manifest["format_version"] < 2 or "checksum" not in manifest:
        manifest = _from_format_1(folder, manifest, read_config())
    return {"most_fingerprints": MOST_FINGERPRINTS, "fingerprint_versions": [EXACT], "trained": None} | manifest


def _from_format_1(folder: Path, manifest: Json, config: "Config") -> Json:
    """There `config.yaml` described the model."""
    _check_format_1(manifest)
    if config.is_language == bool(manifest["heads"]):
        raise ValueError("its heads don't fit its model")
    parts = []
    for facts, part in zip(manifest["parts"], config.parts, strict=True):
        tokenizer = part.tokenizer.model_dump(include={"type", "lowercase", "max_tokens"}) | {"leading_space": True}
        parts.append(facts | {"model": part.model.model_dump(mode="json"), "tokenizer": tokenizer})
    if config.tokenizer.type in ("word", "character"):
        _warn_of_cut_conjuncts(folder)
    limit = config.data.max_text_chars
    return manifest | {"parts": parts, "checksums": None, "unicode": {"alphabet": ""}, "max_text_chars": limit}


def _check_format_1(manifest: Json) -> None:
    """It has no checksums, so at least the types are checked. Opening a later format does not wait for pydantic."""
    from pydantic import Field

    from textnn.config.section import Count, Many, Positive, Section

    class Columns(Section):
        text: Many[str]
        label: Many[str]
        tags: str | None
        label_separator: str | None

    class Head(Section):
        name: str
        labels: list[str] = Field(min_length=2)
        multi_label: bool
        temperature: Positive
        thresholds: list[float] | None

    class Part(Section):
        weight: Positive
        best_epoch: int | None
        limits: list[float | None]

    class Manifest(Section):
        format_version: Count
        tokenizer_version: Count
        ngram_hash_version: Count
        textnn_version: str
        columns: Columns
        heads: list[Head]
        parts: list[Part]
        data_digest: str

    Manifest.model_validate(manifest)


def _warn_of_cut_conjuncts(folder: Path) -> None:
    """Format 1 did not record its `regex`. Before 2025.11.3, that cut Khmer and Myanmar words after each virama."""
    import regex

    words = " ".join(word for entry in json.loads(inside(folder, VOCABULARY).read_bytes()) for word in entry["words"])
    if regex.search("[\u17d2\u1039] ", words) and not regex.search(r"[\u17d2\u1039]\p{L}", words):
        progress.warn(
            f"{folder} was trained with a regex older than 2025.11.3, which cut Khmer and Myanmar text into other "
            "tokens. Its results on those may be much worse: train it again."
        )
