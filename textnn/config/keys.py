"""Questions about the schema: which sections stand at a key, and what a key may hold."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from textnn.config.section import Section

Sections = Sequence[type[Section]]


def sections_in(annotation: Any) -> list[type[Section]]:
    """The section classes in an annotation, through unions and lists."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation.variants()
    return [section for argument in get_args(annotation) for section in sections_in(argument)]


def choices_in(annotation: Any) -> list[str]:
    """The words that an annotation allows, through unions and lists."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in choices_in(argument)]


def type_names(section: type[Section]) -> list[str]:
    field = section.model_fields.get("type")
    return choices_in(field.annotation) if field else []


def of_type(sections: Sections, name: object) -> Sections:
    """The one of these sections that has this `type`, or else all of them."""
    return [section for section in sections if str(name).lower() in type_names(section)] or sections


def below(sections: Sections, key: str | int) -> Sections:
    """The sections that may stand at a key of these. A list's items stand where the list does."""
    if isinstance(key, int):
        return sections
    return list(dict.fromkeys(inner for annotation in annotations(sections, key) for inner in sections_in(annotation)))


def names(sections: Sections) -> list[str]:
    return list(dict.fromkeys(key for section in sections for key in section.model_fields))


def dotted_keys(sections: Sections, prefix: str = "") -> Iterator[str]:
    for key in names(sections):
        yield prefix + key
        if key != "mix":
            yield from dotted_keys(below(sections, key), f"{prefix}{key}.")


def annotations(sections: Sections, key: str) -> list[Any]:
    return [section.model_fields[key].annotation for section in sections if key in section.model_fields]


def holds(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(holds(argument, kind) for argument in get_args(annotation))


def takes_only_whole_numbers(sections: Sections, dotted: str) -> bool:
    *above, last = [step for step in dotted.split(".") if not step.isdigit()]
    for step in above:
        sections = below(sections, step)
    return any(holds(annotation, int) for annotation in annotations(sections, last))
