"""The config of a run that starts from another, with `train.init_from`."""

from pathlib import Path
from typing import Any

from textnn import progress
from textnn.config.checking import check
from textnn.config.differences import differences
from textnn.config.loading import Settings, overridden
from textnn.config.models import CountedConfig
from textnn.config.schema import Config, Part
from textnn.errors import TextnnError
from textnn.runs.folder import RunFolder

_ADAPTABLE = ("dropout", "word_dropout", "drop_connect", "dropout_per", "freeze", "line_start_rate")
_NOT_INHERITED = ("device", "precision", "class_weights", "max_steps", "max_minutes")


def adapted_config(run: Path, settings: Settings, overrides: Settings, where: str) -> Config:
    """The earlier run's config, under the new one's keys. What shapes the weights must stay."""
    folder = RunFolder(run)
    folder.require_finished()
    earlier = folder.read_config()
    counted = [part.model.type for part in earlier.parts if isinstance(part.model, CountedConfig)]
    if len(counted) == len(earlier.parts):
        raise TextnnError(f"{run} is counted, so it has no weights to start from. Train on old and new rows together.")
    if counted:
        progress.note(f"{progress.listing(counted)} is counted afresh, from the new rows alone")
    kept = earlier.model_dump(mode="json", include={"tokenizer", "model", "mix", "train", "predict"})
    for part in (kept, *kept["mix"]):
        part["train"] = {key: value for key, value in part["train"].items() if key not in _NOT_INHERITED}
    config = check(Config, overridden(_merged(kept, settings), overrides), where)
    changed = ["mix"] if len(config.mix) != len(earlier.mix) else []
    for new, old in zip(config.parts, earlier.parts, strict=False):
        keys = differences(_shape(new), _shape(old))
        changed += [new.prefix + key for key in keys if key.split(".")[-1] not in _ADAPTABLE]
    if changed:
        raise TextnnError(f"{where}: {changed[0]} differs from that of {run}, whose architecture is kept. Remove it.")
    return config


def _shape(part: Part) -> Settings:
    return {"model": part.model.model_dump(), "tokenizer": part.tokenizer.model_dump(include={"type", "lowercase"})}


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
