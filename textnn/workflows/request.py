"""What a user asked to train, checked as far as it can be before any data is read or torch is imported."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from textnn.config.checking import check
from textnn.config.differences import differences
from textnn.config.loading import Settings, anchored, overridden, read_settings
from textnn.config.schema import Common, Config
from textnn.errors import TextnnError
from textnn.runs.folder import RunFolder

Task = Literal["classify", "lm"]

_ADAPTABLE = ("dropout", "word_dropout", "drop_connect", "dropout_per", "freeze", "line_start_rate")


@dataclass(frozen=True)
class Request:
    name: str
    """For the run's folder, if none is given."""
    config: Config | None
    """None when a recipe is to choose it from the data."""
    common: Common
    overrides: Settings
    rows: object | None = None
    """Training rows that are held in memory."""
    task: Task | None = None
    pretrained: str | None = None

    @staticmethod
    def of(
        source: object, overrides: Mapping[str, Any], task: Task | None = None, pretrained: str | None = None
    ) -> "Request":
        """`source` is a config (a YAML file or a dictionary), or data (a name, or rows in memory)."""
        if task not in (None, "classify", "lm"):
            raise TextnnError(f"the task is {task!r}. Choose classify or lm.")
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        name = _run_name(path or "run")
        if path is not None and is_config_file(path):
            settings, where = read_settings(Path(path)), path
        elif isinstance(source, Mapping) and set(source) & {"data", "model", "train"}:
            settings, where = anchored(source, Path()), "the config"
        else:
            settings, where = {}, "overrides"
        is_data = where == "overrides"
        overrides = {"data.train": path, **overrides} if is_data and path else dict(overrides)
        rows = source if is_data and path is None else None
        settings = overridden(settings, {k: v for k, v in overrides.items() if not is_data or not _needs_model(k)})
        common = check(Common, {k: v for k, v in settings.items() if not _needs_model(k)}, where)
        if is_data and common.train.init_from is None:
            source_key = "model.embedding.pretrained"
            return Request(name, None, common, overrides, rows, task, anchored(pretrained, Path(), source_key))
        if task or pretrained:
            raise TextnnError(
                "--task and --pretrained steer the recipe for DATA. "
                "With a config or train.init_from, set model.type or model.embedding.pretrained."
            )
        if common.train.init_from is None:
            config = check(Config, settings, where)
        else:
            config = _adapting(Path(common.train.init_from), settings, overrides, where)
        if rows is None and not config.data.train:
            raise TextnnError(f"{where}: data.train is missing. Add it, or pass data.train=FILE.")
        return Request(name, config, common, overrides, rows)


def is_config_file(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _needs_model(key: str) -> bool:
    return key.split(".")[0] in ("model", "mix", "sweep")


def _run_name(path: str) -> str:
    stem = re.split(r"[:/\\]", path.rstrip("/\\"))[-1].split(".")[0]
    return re.sub(r"[^\w-]+", "", stem) or "run"


def _adapting(run: Path, settings: Settings, overrides: Settings, where: str) -> Config:
    """The earlier run's config, under the new one's keys. What shapes the weights must stay."""
    folder = RunFolder(run)
    folder.require_finished()
    earlier = folder.read_config()
    kept = earlier.model_dump(mode="json", include={"tokenizer", "model", "mix", "train", "predict"})
    kept["train"] |= {"device": "auto", "precision": "auto", "class_weights": None}
    config = check(Config, overridden(_merged(kept, settings), overrides), where)
    if len(config.parts) != len(earlier.parts):
        raise TextnnError(f"{where}: mix differs from that of {run}, whose architecture is kept. Remove it.")
    for new, old in zip(config.parts, earlier.parts, strict=True):
        changed = [f"model.{key}" for key in differences(new.model.model_dump(), old.model.model_dump())]
        changed += [
            f"tokenizer.{k}" for k in ("type", "lowercase") if getattr(new.tokenizer, k) != getattr(old.tokenizer, k)
        ]
        for key in changed:
            if key.split(".")[-1] not in _ADAPTABLE:
                raise TextnnError(
                    f"{where}: {new.prefix}{key} differs from that of {run}, whose architecture is kept. Remove it."
                )
    return config


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
