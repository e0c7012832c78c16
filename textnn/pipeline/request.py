"""What a user asked to train, checked as far as it can be before any data is read or torch is imported."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from textnn.config.checking import check
from textnn.config.conventions import CURRENT, Conventions
from textnn.config.data import DataConfig, SplitName
from textnn.config.label_names import Labels, label_names
from textnn.config.loading import Settings, anchored, overridden, parse_overrides, read_settings
from textnn.config.models import section_of
from textnn.config.schema import Common, Config
from textnn.config.starters import starter
from textnn.pipeline.recipes import Pretrained
from textnn.pipeline.recipes.choice import asked_type, encoder_keys
from textnn.pipeline.resolve import stated_config
from textnn.runs.folder import Mode, RunFolder, default_path, portable
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

TaskName = Literal["classify", "lm"]
Overrides = Mapping[str, Any] | Sequence[str] | None
"""Dotted keys to their values, or `KEY=VALUE` strings."""


@dataclass(frozen=True)
class Request:
    name: str
    """For the run's folder, if none is given."""
    config: Config | None
    """None when a recipe is to choose it from the data."""
    common: Config | Common
    """The sections that are known either way."""
    overrides: Settings = field(default_factory=dict)
    task: TaskName | None = None
    """None when the data is to decide it."""
    objects: Mapping[str, object] = field(default_factory=dict)
    """Rows that are held in memory."""
    pretrained: Pretrained | None = None
    encoder: str | None = None
    source: list[str] = field(default_factory=list)
    """The config file and the data that the command named, by which its run is found again."""
    begun: Config | None = None
    """The config of the run that this one resumes."""
    conventions: Conventions = CURRENT
    teacher_run: Path | None = None
    """Where the teacher was trained, if `train.teacher` names an encoder."""
    is_a_teacher: bool = False
    """Whether this is that teacher's own request."""

    @property
    def data(self) -> DataConfig:
        return self.common.data

    @property
    def teachers_encoder(self) -> str | None:
        """A folder is a run if it holds one, finished or not."""
        source = self.common.train.teacher
        is_model = source and (source.startswith("hf:") or Path(source, "config.json").is_file())
        return source if source and is_model and not RunFolder(Path(source)).is_started else None

    @staticmethod
    def of(
        source: object,
        overrides: Overrides,
        task: TaskName | None = None,
        pretrained: str | None = None,
        encoder: str | os.PathLike[str] | None = None,
        teacher: str | os.PathLike[str] | None = None,
        max_mb: float | None = None,
        labels: Labels | None = None,
    ) -> "Request":
        """`source` is a config (a YAML file or a dictionary), or data (a name, or rows in memory)."""
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        flags: Settings = {"train.teacher": teacher, "train.max_mb": max_mb}
        flags["data.label_names"] = None if labels is None else label_names(labels)
        overrides = as_settings(overrides) | {key: value for key, value in flags.items() if value is not None}
        objects, overrides = _take_objects(overrides, "data.")
        if path is not None and path.lower().endswith((".yaml", ".yml")):
            request = _of_config(read_settings(Path(path)), overrides, path)
        elif isinstance(source, Mapping) and _is_config(source):
            if isinstance(source.get("data"), Mapping):
                own, data = _take_objects(source["data"], "")
                objects = {name: rows for name, rows in own.items() if f"data.{name}" not in overrides} | objects
                source = {**source, "data": data}
            request = _of_config(anchored(source, Path()), overrides, "the config")
        else:
            if "data.train" in overrides:
                raise TextnnError("DATA and data.train both name the training rows. Give one of them.")
            changes = {"data.train": path or [], **overrides}
            request = _of_config({}, changes, "overrides") if _init_from({}, changes) else Request.of_recipe(changes)
            objects |= {} if path or source is None else {"train": source}
        if "train" not in objects and not request.data.train:
            raise TextnnError(f"{path or 'the config'}: data.train is missing. Add it, or pass data.train=FILE.")
        named = [anchored(path, Path(), "data.train")] if path else []
        named += request.data.train if not path or "data.train" in overrides else []
        objects = {name: list(rows) if isinstance(rows, Iterator) else rows for name, rows in objects.items()}
        request = replace(request, name=_run_name(path or "run"), objects=objects, source=list(map(portable, named)))
        return request._with_task(task)._with_pretrained(pretrained).with_encoder(encoder)._with_checked_names()

    @staticmethod
    def for_config(config: Config) -> "Request":
        return Request("run", config, config, task="lm" if config.is_language else "classify")

    @staticmethod
    def of_recipe(overrides: Settings) -> "Request":
        known = {key: value for key, value in overrides.items() if key.split(".")[0] in Common.model_fields}
        request = Request("run", None, check(Common, overridden({}, known), "overrides"), overrides)
        if kind := asked_type(overrides):
            section = section_of(starter(kind)["model"]["type"])
            return replace(request, task="lm" if section and section.is_language else "classify")
        return request

    def default_out(self, mode: Mode, contents: str | None = None) -> Path:
        """Rows in memory are known by their `contents`."""
        return default_path(self.name, mode, lambda path: self._likeness(RunFolder(path), mode, contents))

    def _likeness(self, folder: RunFolder, mode: Mode, contents: str | None) -> int:
        """2 for a run of this source and these columns, and 1 for one to resume whose source may have moved."""
        if not folder.is_started:
            return 0
        origin = folder.read_origin()
        with suppress(TextnnError):
            config = folder.read_started_config()
            columns = (config.data.text, config.data.label) == (self.data.text, self.data.label)
            if not columns or self.task == ("classify" if config.is_language else "lm"):
                return 0
            # Format 1 recorded only the data.
            named, recorded = (self.source, origin.source) if origin else (self.data.train, config.data.train)
            if origin and origin.contents and origin.contents != contents:
                return 0
            if recorded == named and (origin and origin.contents) == contents:
                return 2
            same_names = [Path(old).name for old in recorded] == [Path(new).name for new in named]
            gone = not any(old != new and Path(old).exists() for old, new in zip(recorded, named, strict=False))
            return mode == "resume" and same_names and gone
        return 0

    def _with_task(self, task: TaskName | None) -> "Request":
        if task not in (None, "classify", "lm"):
            raise TextnnError(f"the task is {task!r}. Choose classify or lm.")
        if task and self.task and task != self.task:
            raise TextnnError(f"--task {task} does not go with that type of model. Remove one of them.")
        return replace(self, task=task or self.task)

    def _with_pretrained(self, source: str | None) -> "Request":
        if not source:
            return self
        if self.config:
            raise TextnnError("--pretrained is for a recipe. With a config, set model.embedding.pretrained.")
        kind = asked_type(self.overrides)
        if kind and (section := section_of(kind)) and "embedding" not in section.model_fields:
            raise TextnnError(f"--pretrained has no effect on {kind}, which has no word vectors. Remove it.")
        source = anchored(source, Path(), "model.embedding.pretrained")
        return replace(self, pretrained=Pretrained(source, has_tokenizer(source)))

    def _with_checked_names(self) -> "Request":
        kinds = [part.model.type for part in self.config.parts] if self.config else [asked_type(self.overrides)]
        if self.data.label_names and not (self.teachers_encoder or self.encoder or "transformer" in kinds):
            raise TextnnError(
                "--labels needs a pretrained encoder, to read the names. Add --teacher ENCODER, such as "
                "--teacher hf:sentence-transformers/all-mpnet-base-v2."
            )
        return self

    def with_encoder(self, encoder: str | os.PathLike[str] | None) -> "Request":
        if encoder is None and self.common.train.teacher is None:
            return self
        if self.task == "lm":
            raise TextnnError("--encoder and --teacher are for a classifier, not a language model. Remove them.")
        source = anchored(encoder, Path(), "model.encoder")
        if (config := self.config) and config.train.init_from and encoder_keys(config, source):
            raise TextnnError(
                f"--encoder would change {config.train.init_from}, whose architecture is kept. Remove it."
            )
        return replace(self, task="classify", encoder=source)


def as_settings(overrides: Overrides) -> Settings:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    return parse_overrides([overrides] if isinstance(overrides, str) else overrides or [])


def has_tokenizer(source: str) -> bool:
    """Whether pretrained vectors are a model's, and not a file's or a run's."""
    return source.startswith("hf:") or (Path(source).is_dir() and not RunFolder(Path(source)).is_started)


def config_of(settings: Settings, overrides: Settings, where: str) -> Config:
    """Over the config of the run of `train.init_from`, if they name one."""
    if (run := _init_from(settings, overrides)) is None:
        return stated_config(settings, overrides, where, None)
    folder = RunFolder(run)
    folder.require_finished()
    parent = folder.read_config()
    counted = [part.model.type for part in parent.parts if not part.model.can_adapt]
    if len(counted) == len(parent.parts):
        raise TextnnError(f"{run} is counted, so it has no weights to start from. Train on old and new rows together.")
    if counted:
        progress.note(f"{progress.listing(counted)} is counted afresh, from the new rows alone")
    return stated_config(settings, overrides, where, parent)


def _of_config(settings: Settings, overrides: Settings, where: str) -> Request:
    return replace(Request.for_config(config_of(settings, overrides, where)), overrides=overrides)


def _init_from(settings: Settings, overrides: Settings) -> Path | None:
    own = {key: value for key, value in overrides.items() if key.split(".")[0] == "train"}
    train = overridden(settings, own).get("train")
    return Path(run) if isinstance(train, dict) and isinstance(run := train.get("init_from"), str) else None


def _is_config(source: Mapping[Any, Any]) -> bool:
    """Under `train`, a dict of splits holds rows, and a config holds keys."""
    rows = source.get("train") is not None and not isinstance(source["train"], Mapping)
    return bool(source.keys() & {"data", "model"}) or ("train" in source and not rows)


def _take_objects(settings: Mapping[str, Any], prefix: str) -> tuple[dict[str, object], Settings]:
    """The rows in memory among these keys, and the keys without them. A list of strings names files."""
    objects: dict[str, object] = {}
    for name in (*get_args(SplitName), "unlabelled"):
        value = settings.get(prefix + name)
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, Iterable) and not isinstance(item, str | bytes) for item in items):
            objects[name] = value
    return objects, {**settings, **{prefix + name: [] for name in objects}}


def _run_name(path: str) -> str:
    stem = re.split(r"[:/\\]", path.rstrip("/\\"))[-1].split(".")[0]
    return re.sub(r"[^\w-]+", "", stem) or "run"
