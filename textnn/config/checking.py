"""Checks settings against the schema, and words what is wrong for the person who wrote them."""

from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from textnn.config import keys
from textnn.config.registry import HOW_TO_REGISTER
from textnn.config.section import Section
from textnn.runtime.errors import TextnnError

S = TypeVar("S", bound=Section)
_RANK = {"extra_forbidden": 0, "value_error": 1}


def check(schema: type[S], settings: dict[str, Any], where: str, context: str | None = None) -> S:
    settings = _as_meant(settings, [schema])
    try:
        return schema.model_validate(settings, context=context)
    except ValidationError as failure:
        # A misspelt key explains a missing one. Of a union's errors, the deepest is the one that was meant.
        error = min(failure.errors(), key=lambda e: (_RANK.get(e["type"], 2), -len(e["loc"])))
        raise TextnnError(f"{where}: {_describe(error, schema, settings)}") from None


def _as_meant(value: Any, annotations: list[Any]) -> Any:
    """A choice may be typed in any case, as `ReLU`, and a number may be in quotes."""
    if isinstance(value, list):
        return [_as_meant(item, annotations) for item in value]
    if isinstance(value, dict):
        sections = [section for annotation in annotations for section in keys.sections_in(annotation)]
        return {key: _as_meant(inner, keys.annotations(sections, key)) for key, inner in value.items()}
    if not isinstance(value, str):
        return value
    if any(value.lower() in keys.choices_in(annotation) for annotation in annotations):
        return value.lower()
    kinds = [kind for kind in (str, int, float) if any(keys.holds(annotation, kind) for annotation in annotations)]
    with suppress(ValueError):
        return kinds[0](value) if kinds else value
    return value


def _describe(error: ErrorDetails, schema: type[Section], settings: dict[str, Any]) -> str:
    path, inner, owner, siblings = _locate(error, schema, settings)
    key, found = ".".join(path), error["input"]
    types = [name for section in inner for name in keys.type_names(section)]
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(path, owner, siblings, schema)
        case "value_error":
            message = str(error["ctx"]["error"])
            return f"{key}: {message}" if key else message
        case "missing" | "union_tag_not_found" if types:
            return f"{key}.type is missing. Choose one of {', '.join(types)}."
        case "missing":
            return f"{key} is missing. Add it."
        case "union_tag_invalid":
            return _unknown_choice(f"{key}.type", found["type"], types)
        case "literal_error":
            field = owner[0].model_fields[next(step for step in reversed(path) if not step.isdigit())]
            return _unknown_choice(key, found, keys.choices_in(field.annotation))
        case "model_type" | "model_attributes_type":
            first = "type" if types else keys.names(inner)[0]
            return f"{key} is a section of keys, not {found!r}. Set one of them, such as {key}.{first}."
        case "too_short" | "too_long":
            return f"{key} has the wrong number of values. {error['msg'].replace(' after validation', '')}."
    expected = error["msg"].replace("Input should", "It should").split(", unable")[0]
    return f"{key} is {found!r:.60}. {expected}."


def _locate(
    error: ErrorDetails, schema: type[Section], settings: Any
) -> tuple[list[str], keys.Sections, keys.Sections, keys.Sections]:
    """The error's key, less pydantic's names for union members; then the sections that may stand at it,
    the section that holds it, and all the types of that section."""
    path: list[str] = []
    here: keys.Sections = [schema]
    owner = siblings = here
    for place, step in enumerate(error["loc"], 1):
        absent = error["type"] == "missing" and place == len(error["loc"])
        if isinstance(step, int):
            if isinstance(settings, list | tuple):
                path.append(str(step))
                settings = settings[step]
        elif isinstance(settings, dict) and (step in settings or absent):
            path.append(step)
            kind = settings.get("type", error["loc"][place - 2])
            siblings, owner = here, keys.of_type(here, kind)
            here = keys.below(owner, step)
            settings = settings.get(step)
    return path, here, owner, siblings


def _unknown_key(path: list[str], owner: keys.Sections, siblings: keys.Sections, schema: type[Section]) -> str:
    key = ".".join(path)
    name = path[-1]
    prefix = "".join(f"{step}." for step in path[:-1])
    takers = [kind for other in siblings if name in other.model_fields for kind in keys.type_names(other)]
    if takers:
        kind = " or ".join(keys.type_names(owner[0]))
        return f"{key} has no effect on {kind}: it is a key of {', '.join(takers)}. Remove it or change {prefix}type."
    wanted = {"learning_rate": "lr", "optimiser": "optimizer"}.get(name, name).lower()
    everywhere = list(keys.dotted_keys([schema]))
    guesses = (
        [other for other in everywhere if other.startswith(prefix) and other.endswith(f".{wanted}")]
        or [prefix + other for other in get_close_matches(wanted, keys.names(owner), cutoff=0.75)]
        or [other for other in everywhere if other.split(".")[-1] == wanted]
        or get_close_matches(key, everywhere, cutoff=0.85)
    )
    if guesses:
        return f"unknown key {key}. Did you mean {guesses[0]}?"
    return f"unknown key {key}. The keys there are {', '.join(keys.names(owner))}."


def _unknown_choice(key: str, found: object, choices: list[str]) -> str:
    guesses = get_close_matches(str(found).lower(), choices, n=1)
    guess = f" Did you mean {guesses[0]}?" if guesses else ""
    if not guesses and key.endswith(("model.type", "train.loss")):
        guess = f" {HOW_TO_REGISTER}"
    return f"{key} is {found!r:.60}. Choose one of {', '.join(choices)}.{guess}"
