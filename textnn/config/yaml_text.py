"""YAML as users mean it: 1e-3 is a number, `no` and `010` are names, and a repeated key is a mistake."""

import re
from typing import Any

import yaml

from textnn.runtime.errors import TextnnError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML keeps them on the class)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                problem = f"the key {key.value} is repeated" if isinstance(key.value, str) else "a key must be a name"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


class _Dumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flat = self.default_flow_style or not any(isinstance(item, dict) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flat)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", sorted(data.items(), key=lambda item: item[0] != "type"))


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(list, _Dumper.represent_list)
for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        _check_limits(text, where)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark and len(text.splitlines()) > 1 else ""
        hint = "Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else "Correct the YAML there."
        raise TextnnError(f"{where}{line}: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise TextnnError(f"{where}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise TextnnError(f"{where}: a value does not fit its tag or escape ({error}). Correct the YAML.") from None


def dump_yaml(value: Any, inline: bool = False) -> str:
    options: dict[str, Any] = {"Dumper": _Dumper, "sort_keys": False, "allow_unicode": True, "width": 10_000}
    if inline:
        return yaml.dump(value, default_flow_style=True, **options).removesuffix("...\n").strip()
    return yaml.dump(value, **options)


def _check_limits(text: str | bytes, where: str) -> None:
    """Count values as they would be once aliases are expanded, without expanding them."""
    if len(text) > MAX_BYTES:
        raise TextnnError(f"{where}: over the limit of {MAX_BYTES:,} bytes for a config. Is it data?")
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise TextnnError(f"{where}: YAML nesting passes the limit of {MAX_DEPTH} levels. Flatten it.")
        if total > MAX_VALUES:
            raise TextnnError(f"{where}: with its aliases, over the limit of {MAX_VALUES:,} YAML values.")
