"""What a user asked to train, checked as far as it can be before any data is read or torch is imported."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from textnn.config.checking import check
from textnn.config.data import DataConfig
from textnn.config.loading import Settings, anchored, overridden, read_settings
from textnn.config.models import embedding_of
from textnn.config.schema import Common, Config
from textnn.config.starters import starter
from textnn.errors import TextnnError
from textnn.workflows.adaptation import adapted_config

Task = Literal["classify", "lm"]


@dataclass(frozen=True)
class Request:
    name: str
    """For the run's folder, if none is given."""
    config: Config | None
    """None when a recipe is to choose it from the data."""
    data: DataConfig
    overrides: Settings
    task: Task | None
    """None when the data is to decide it."""
    rows: object | None = None
    """Training rows that are held in memory."""
    pretrained: str | None = None

    @staticmethod
    def of(
        source: object, overrides: Mapping[str, Any], task: Task | None = None, pretrained: str | None = None
    ) -> "Request":
        """`source` is a config (a YAML file or a dictionary), or data (a name, or rows in memory)."""
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        name = _run_name(path or "run")
        if path is not None and path.lower().endswith((".yaml", ".yml")):
            request = _with_config(name, read_settings(Path(path)), dict(overrides), path)
        elif isinstance(source, Mapping) and set(source) & {"data", "model", "train"}:
            request = _with_config(name, anchored(source, Path()), dict(overrides), "the config")
        else:
            if "data.train" in overrides:
                raise TextnnError("DATA and data.train both name the training rows. Give one of them.")
            changes = {"data.train": path or [], **overrides}
            if changes.get("train.init_from"):
                request = _with_config(name, {}, changes, "overrides")
            else:
                request = _with_recipe(name, changes)
            request = replace(request, rows=None if path else source)
        if request.rows is None and not request.data.train:
            raise TextnnError(f"{path or 'the config'}: data.train is missing. Add it, or pass data.train=FILE.")
        return request._steered(task, pretrained)

    def _steered(self, task: Task | None, pretrained: str | None) -> "Request":
        if task not in (None, "classify", "lm"):
            raise TextnnError(f"the task is {task!r}. Choose classify or lm.")
        if task and self.task and task != self.task:
            raise TextnnError(f"--task {task} does not go with that type of model. Remove one of them.")
        if pretrained and self.config:
            raise TextnnError("--pretrained is for a recipe. With a config, set model.embedding.pretrained.")
        kind = asked_type(self.overrides)
        if pretrained and kind and not embedding_of(check(Config, starter(kind), kind).model):
            raise TextnnError(f"--pretrained has no effect on {kind}, which has no word vectors. Remove it.")
        source = anchored(pretrained, Path(), "model.embedding.pretrained")
        return replace(self, task=task or self.task, pretrained=source)


def asked_type(overrides: Settings) -> Any:
    model = overrides.get("model")
    return overrides.get("model.type", model.get("type") if isinstance(model, Mapping) else None)


def _with_config(name: str, settings: Settings, overrides: Settings, where: str) -> Request:
    changed = overridden(settings, overrides)
    train = changed.get("train")
    if isinstance(train, dict) and isinstance(start := train.get("init_from"), str):
        config = adapted_config(Path(start), settings, overrides, where)
    else:
        config = check(Config, changed, where)
    return Request(name, config, config.data, overrides, _task_of(config))


def _with_recipe(name: str, overrides: Settings) -> Request:
    known = {key: value for key, value in overrides.items() if key.split(".")[0] in Common.model_fields}
    common = check(Common, overridden({}, known), "overrides")
    kind = asked_type(overrides)
    return Request(name, None, common.data, overrides, kind and _task_of(check(Config, starter(kind), "overrides")))


def _task_of(config: Config) -> Task:
    return "lm" if config.is_language else "classify"


def _run_name(path: str) -> str:
    stem = re.split(r"[:/\\]", path.rstrip("/\\"))[-1].split(".")[0]
    return re.sub(r"[^\w-]+", "", stem) or "run"
