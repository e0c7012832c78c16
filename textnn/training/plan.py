"""What a user asked to train, checked as far as it can be before any data is read or torch is imported."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from textnn.config.checking import check
from textnn.config.data import DataConfig, SplitName
from textnn.config.loading import Settings, anchored, differences, overridden, parse_overrides, read_settings
from textnn.config.models import CountedConfig, TransformerConfig, embedding_of
from textnn.config.schema import Common, Config, MixPart, Part
from textnn.config.starters import starter
from textnn.runs.folder import Mode, RunFolder, default_path, portable
from textnn.runs.upgrade import Conventions
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

TaskName = Literal["classify", "lm"]
Overrides = Mapping[str, Any] | Sequence[str] | None
"""Dotted keys to their values, or `KEY=VALUE` strings."""


@dataclass(frozen=True)
class Plan:
    name: str
    """For the run's folder, if none is given."""
    config: Config | None
    """None when a recipe is to choose it from the data."""
    data: DataConfig
    overrides: Settings
    task: TaskName | None
    """None when the data is to decide it."""
    objects: Mapping[str, object] = field(default_factory=dict)
    """Rows that are held in memory."""
    pretrained: str | None = None
    encoder: str | None = None
    source: list[str] = field(default_factory=list)
    """The config file and the data that the command named, by which its run is found again."""
    begun: Config | None = None
    """The config of the run that this one resumes, which settles the keys that are `auto`."""
    conventions: Conventions = field(default_factory=Conventions)
    budgeted_epochs: int | None = None
    """Those of the run that this one resumes."""

    @staticmethod
    def of(
        source: object,
        overrides: Overrides,
        task: TaskName | None = None,
        pretrained: str | None = None,
        encoder: str | os.PathLike[str] | None = None,
        teacher: str | os.PathLike[str] | None = None,
        max_mb: float | None = None,
    ) -> "Plan":
        """`source` is a config (a YAML file or a dictionary), or data (a name, or rows in memory)."""
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        name = _run_name(path or "run")
        flags = {"train.teacher": teacher, "train.max_mb": max_mb}
        overrides = as_settings(overrides) | {key: value for key, value in flags.items() if value is not None}
        objects, overrides = _take_objects(overrides, "data.")
        if path is not None and path.lower().endswith((".yaml", ".yml")):
            plan = _with_config(name, read_settings(Path(path)), overrides, path)
        elif isinstance(source, Mapping) and _is_config(source):
            if isinstance(source.get("data"), Mapping):
                own, data = _take_objects(source["data"], "")
                objects = {name: rows for name, rows in own.items() if f"data.{name}" not in overrides} | objects
                source = {**source, "data": data}
            plan = _with_config(name, anchored(source, Path()), overrides, "the config")
        else:
            if "data.train" in overrides:
                raise TextnnError("DATA and data.train both name the training rows. Give one of them.")
            changes = {"data.train": path or [], **overrides}
            inherits = _init_from({}, changes) is not None
            plan = _with_config(name, {}, changes, "overrides") if inherits else _with_recipe(name, changes)
            objects |= {} if path or source is None else {"train": source}
        if "train" not in objects and not plan.data.train:
            raise TextnnError(f"{path or 'the config'}: data.train is missing. Add it, or pass data.train=FILE.")
        named = [anchored(path, Path(), "data.train")] if path else []
        named += plan.data.train if not path or "data.train" in overrides else []
        plan = replace(plan, objects=objects, source=list(map(portable, named)))._steered(task, pretrained)
        if encoder is None and teacher is None:
            return plan
        if plan.task == "lm":
            raise TextnnError("--encoder and --teacher are for a classifier, not a language model. Remove them.")
        plan = replace(plan, task="classify", encoder=anchored(encoder, Path(), "model.encoder"))
        if (config := plan.config) and config.train.init_from and with_encoder(config, plan.encoder) != config:
            raise TextnnError(
                f"--encoder would change {config.train.init_from}, whose architecture is kept. Remove it."
            )
        return plan

    def default_out(self, mode: Mode) -> Path:
        def likeness(path: Path) -> int:
            """2 for a run of this source, and 1 for one to resume whose source may have moved."""
            folder, named = RunFolder(path), self.source
            if not folder.is_started:
                return 0
            if origin := folder.read_origin():
                recorded = origin.source
            else:  # format 1 recorded only the data
                named, recorded = list(self.data.train), []
                with suppress(TextnnError):
                    recorded = list(folder.read_started_config().data.train)
            if recorded == named:
                return 2
            same_names = [Path(old).name for old in recorded] == [Path(new).name for new in named]
            gone = not any(old != new and Path(old).exists() for old, new in zip(recorded, named, strict=False))
            return mode == "resume" and same_names and gone

        return default_path(self.name, mode, likeness)

    def _steered(self, task: TaskName | None, pretrained: str | None) -> "Plan":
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


def as_settings(overrides: Overrides) -> Settings:
    if isinstance(overrides, Mapping):
        return dict(overrides)
    return parse_overrides([overrides] if isinstance(overrides, str) else overrides or [])


def with_encoder(config: Config, source: str | None) -> Config:
    """`--encoder` is that of the config's transformer, or else of a new part, the last."""
    if source is None:
        return config
    if not any(part.model.type == "transformer" for part in config.parts):
        added = MixPart(model=TransformerConfig(), weight="fitted")
        config = config.model_copy(update={"mix": (*config.mix, added)})

    def given(owner: Any) -> Any:
        if not isinstance(owner.model, TransformerConfig):
            return owner
        return owner.model_copy(update={"model": owner.model.model_copy(update={"encoder": source})})

    return given(config).model_copy(update={"mix": tuple(map(given, config.mix))})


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


def asked_type(overrides: Settings) -> Any:
    model = overrides.get("model")
    return overrides.get("model.type", model.get("type") if isinstance(model, Mapping) else None)


def _with_config(name: str, settings: Settings, overrides: Settings, where: str) -> Plan:
    config = config_of(settings, overrides, where)
    return Plan(name, config, config.data, overrides, _task_of(config))


def _with_recipe(name: str, overrides: Settings) -> Plan:
    known = {key: value for key, value in overrides.items() if key.split(".")[0] in Common.model_fields}
    common = check(Common, overridden({}, known), "overrides")
    kind = asked_type(overrides)
    return Plan(name, None, common.data, overrides, kind and _task_of(check(Config, starter(kind), "overrides")))


def _task_of(config: Config) -> TaskName:
    return "lm" if config.is_language else "classify"


def _run_name(path: str) -> str:
    stem = re.split(r"[:/\\]", path.rstrip("/\\"))[-1].split(".")[0]
    return re.sub(r"[^\w-]+", "", stem) or "run"


_ADAPTABLE = ("dropout", "word_dropout", "drop_connect", "dropout_per", "freeze", "line_start_rate")
_NOT_INHERITED = ("device", "precision", "class_weights", "max_steps", "max_minutes", "max_mb", "teacher")


def _init_from(settings: Settings, overrides: Settings) -> Path | None:
    own = {key: value for key, value in overrides.items() if key.split(".")[0] == "train"}
    train = overridden(settings, own).get("train")
    return Path(run) if isinstance(train, dict) and isinstance(run := train.get("init_from"), str) else None


def config_of(settings: Settings, overrides: Settings, where: str) -> Config:
    """With `train.init_from`, these keys go over that run's config. What shapes its weights must stay."""
    if (run := _init_from(settings, overrides)) is None:
        return check(Config, overridden(settings, overrides), where)
    folder = RunFolder(run)
    folder.require_finished()
    earlier = folder.read_config()
    counted = [part.model.type for part in earlier.parts if isinstance(part.model, CountedConfig)]
    counted = [kind for kind in counted if kind not in ("transformer", "naive_bayes")]
    if len(counted) == len(earlier.parts):
        raise TextnnError(f"{run} is counted, so it has no weights to start from. Train on old and new rows together.")
    if counted:
        progress.note(f"{progress.listing(counted)} is counted afresh, from the new rows alone")
    kept = earlier.model_dump(mode="json", include={"tokenizer", "model", "mix", "train", "predict"})
    for part in (kept, *kept["mix"]):
        part["train"] = {key: value for key, value in part["train"].items() if key not in _NOT_INHERITED}
    if earlier.data.label_type == "number":
        kept["data"] = {"label_type": "number"}
    config = check(Config, overridden(_merged(kept, settings), overrides), where)
    changed = ["mix"] if len(config.mix) != len(earlier.mix) else []
    for new, old in zip(config.parts, earlier.parts, strict=False):
        keys = differences(_shape(new), _shape(old))
        changed += [new.prefix + key for key in keys if key.split(".")[-1] not in _ADAPTABLE]
    if changed:
        raise TextnnError(f"{where}: {changed[0]} differs from that of {run}, whose architecture is kept. Remove it.")
    return config


def _shape(part: Part) -> Settings:
    return {
        "model": part.model.model_dump(),
        "tokenizer": part.tokenizer.model_dump(include={"type", "lowercase", "normalize"}),
    }


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
