"""From a YAML file and `KEY=VALUE` overrides to settings: a config's keys, as nested dictionaries."""

import copy
import glob
import os
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from textnn.config import keys
from textnn.config.checking import check
from textnn.config.schema import Common, Config, Reading
from textnn.config.yaml_text import MAX_BYTES, parse_yaml
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError

Settings = dict[str, Any]

_PATH_KEY = re.compile(
    r"data\.(train|valid|test|unlabelled|pair_vectors)|train\.(init_from|teacher)|(mix\.\d+\.)?model\.(embedding\.pretrained|encoder)"
)


def read_settings(path: Path) -> Settings:
    """A config file's settings. Relative paths in it start at the file."""
    try:
        with path.open("rb") as file:
            settings = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise TextnnError(f"{path}: {error.strerror}. Check the path, or make a config with `textnn init`.") from None
    if not isinstance(settings, dict):
        raise TextnnError(f"{path}: a config holds keys such as data and model. See one with `textnn init`.")
    return anchored(settings, path.parent)


def anchored(value: Any, folder: Path, key: str = "") -> Any:
    """A copy of the value of a key, in which relative paths start at the folder and empty sections are gone."""
    key = key.removeprefix("sweep.space.")
    if isinstance(value, Mapping):
        return {
            name: anchored(inner, folder, f"{key}.{name}".lstrip("."))
            for name, inner in value.items()
            if inner is not None or key or name not in Config.model_fields
        }
    if isinstance(value, list | tuple):
        return [anchored(item, folder, f"mix.{i}" if key == "mix" else key) for i, item in enumerate(value)]
    if _PATH_KEY.fullmatch(key) and isinstance(value, str | os.PathLike):
        source = os.fspath(value)
        if re.match(r"hf:|demo:|\w+://|-$", source):
            return source
        start, path = folder.absolute(), os.path.expanduser(source)  # noqa: PTH111 (Path's own raises for ~name)
        is_pattern = glob.escape(path) != path and not os.path.exists(start / path)  # noqa: PTH110 (never raises)
        return os.path.normpath(Path(glob.escape(str(start)) if is_pattern else start, path))
    return value


def is_override(argument: str) -> bool:
    key, equals, _ = argument.partition("=")
    return bool(equals) and key.split(".")[0] in Config.model_fields


def parse_overrides(arguments: Sequence[str]) -> Settings:
    """Dotted keys to their values."""
    overrides = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not is_override(argument):
            known = list(keys.dotted_keys([Config]))
            guesses = [k for k in known if k.endswith(f".{key}")] or get_close_matches(key, known)
            example = f"{guesses[0]}={text}" if equals and guesses else "train.epochs=3"
            example = f"data.train={argument}" if os.path.exists(argument) else example  # noqa: PTH110 (never raises)
            raise TextnnError(f"{argument} is not an override. Write KEY=VALUE with the whole key, as in {example}.")
        if text.startswith(("[", "{")) and text.endswith((",", ":")):
            raise TextnnError(
                f"{argument} stops short, as the shell splits at a space. Put the whole override in quotes."
            )
        # YAML would take a glob's star for an alias, and a lone "," "|" or "#" for syntax.
        literal = text.startswith("*") or (len(text) == 1 and not text.isdigit())
        overrides[key] = text if literal else "\t" if text == "\\t" else parse_yaml(text, argument)
    return overrides


def overridden(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """A copy of the settings with dotted keys replaced. Relative paths in them start at the working folder."""
    settings = copy.deepcopy(settings)
    # Types go first, so that they drop the old type's keys and none that was overridden.
    for key in sorted(overrides, key=lambda key: (key.count(".") - key.endswith(".type"), not key.endswith(".type"))):
        _set(settings, key, anchored(overrides[key], Path(), key))
    return settings


def load_reading(overrides: Sequence[str], data: str) -> Reading:
    changes = parse_overrides(overrides)
    for key in changes:
        if key.split(".")[0] not in Reading.model_fields:
            raise TextnnError(f"{key} has no effect here. Only data and tokenizer keys do.")
    return check(Reading, overridden({"data": {"train": data}}, changes), "overrides")


def parse_reading_overrides(arguments: Sequence[str]) -> tuple[Settings, str]:
    """For a trained model: the keys that say how to read new data, and the device."""
    overrides = parse_overrides(arguments)
    for key in overrides:
        if not key.startswith("data.") and key != "train.device":
            raise TextnnError(f"{key} has no effect on a trained model. Only data keys and train.device do.")
    device = check(Common, overridden({}, overrides), "overrides").train.device
    return {key: value for key, value in overrides.items() if key != "train.device"}, device


def differences(new: Any, old: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """The dotted keys at which two dumped configs differ, with both values."""
    alike = isinstance(new, list | tuple) and isinstance(old, list | tuple) and len(new) == len(old)
    if alike and any(isinstance(item, dict) for item in new):
        new = dict(enumerate(new))
        old = dict(enumerate(old))
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return {} if new == old else {key: (new, old)}
    names = sorted(new | old, key=lambda name: name != "type")  # another type explains the rest
    found = [differences(new.get(name), old.get(name), f"{key}.{name}".lstrip(".")) for name in names]
    return {path: values for some in found for path, values in some.items()}


def _set(settings: Settings, key: str, value: Any) -> None:
    steps = key.split(".", 2) if key.startswith("sweep.space.") else key.split(".")
    node: Any = settings
    sections: keys.Sections = [Config]
    for depth, step in enumerate(steps):
        place: str | int = step
        if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
            place = int(step)
        elif not isinstance(node, dict):
            above = ".".join(steps[:depth])
            raise TextnnError(f"{key}: {above} has no {step} to set. Give {above} its whole value.")
        if depth == len(steps) - 1:
            if step == "type":
                _drop_other_types(node, sections, value, key)
            node[place] = value
        else:
            if isinstance(node, dict) and node.get(place) is None:
                node[place] = {}
            node, sections = node[place], keys.below(sections, place)


def _drop_other_types(section: Settings, types: keys.Sections, new_type: object, key: str) -> None:
    kept = keys.names(keys.of_type(types, new_type))
    dropped = [name for name in section if name not in kept and name in keys.names(types)]
    for name in dropped:
        del section[name]
    if dropped:
        progress.note(f"{key}={new_type} drops the old type's keys: {', '.join(dropped)}")
