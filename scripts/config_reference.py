"""Prints docs/config.md, which is made from the schema."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from textnn.config import keys
from textnn.config.data import DataConfig, SplitConfig
from textnn.config.layers import BagConfig, EmbeddingConfig, FeedForwardConfig
from textnn.config.models import ModelConfig
from textnn.config.schema import Config, MixPart, PredictConfig, Range, SweepConfig
from textnn.config.section import Section
from textnn.config.tokenizer import TokenizerConfig
from textnn.config.training import OptimizerConfig, ScheduleConfig, TrainConfig
from textnn.config.yaml_text import dump_yaml

OPENING = """\
# Config

A config is a YAML file in UTF-8 or UTF-16. `textnn init --model TYPE` prints a commented one. It is checked before
any data is read: an unknown key, a wrong type, a repeated key or an option that the model would ignore is an error.

- `KEY=VALUE` overrides a dotted key, with a YAML value: `train.epochs=3`, `"model.hidden=[300, 300]"`,
  `mix.0.weight=0.5`. A list or a mapping replaces the whole value. A new `type` drops the old type's own keys.
- Relative paths in a file start at that file. Those in an override start at the working folder.
- A single value stands for a list of one. `1e-3` is a number, and `no` and `010` are names. A choice may be
  in any case, as in `ReLU`.
- A config may have 1 MB, 32 levels of nesting, and 100,000 values once its aliases are expanded.

`scripts/config_reference.py` makes this page from the schema. [Techniques](techniques.md) has the formulas."""


def rows(section: type[Section], shared: type[Section] | None = None) -> Iterator[str]:
    """Keys that are just as in the shared section are left to its table."""
    for key, field in section.model_fields.items():
        common = shared.model_fields.get(key) if shared else None
        if not field.description or (common and common.default == field.default):
            continue
        default = field.default
        if isinstance(default, tuple):
            default = [
                item.model_dump(mode="json", exclude_unset=True) if isinstance(item, Section) else item
                for item in default
            ]
        shown = "" if field.is_required() or isinstance(default, Section) else f"`{dump_yaml(default, inline=True)}`"
        choices = [f"`{choice}`" for choice in keys.choices_in(field.annotation)]
        unnamed = any(choice not in field.description for choice in choices)
        yield f"| `{key}` | {shown} | {field.description}{' Takes ' + ', '.join(choices) + '.' if unnamed else ''} |"


def table(title: str, section: type[Section], note: str = "", body: Iterable[str] | None = None) -> str:
    header = [f"\n{title}\n", *([note + "\n"] if note else []), "| Key | Default | Meaning |", "|---|---|---|"]
    return "\n".join([*header, *(rows(section) if body is None else body)])


def model_tables() -> Iterator[str]:
    """A row that three types or more have stands once."""
    models = {keys.type_names(model)[0]: model for model in keys.sections_in(ModelConfig)}
    types = defaultdict(list)
    for name, model in models.items():
        for row in rows(model, FeedForwardConfig if issubclass(model, FeedForwardConfig) else None):
            types[row].append(name)
    for name, model in models.items():
        block = " It also takes the keys of the feed-forward block." * issubclass(model, FeedForwardConfig)
        own = [row for row, names in types.items() if name in names and len(names) < 3]
        yield table(f"### {name}", model, f"{model.__doc__}{block}", own)
    yield "\n### Keys of several types\n\n| Key | Default | Meaning | Types |\n|---|---|---|---|"
    yield from (f"{row} `{'`, `'.join(names)}` |" for row, names in types.items() if len(names) > 2)


def by_type(title: str, sections: Sequence[type[Section]], note: str = "") -> str:
    """One table: the keys that all types share, then each type's own."""
    common = [row for row in rows(sections[0]) if all(row in rows(other) for other in sections)]
    lines = [f"\n{title}\n", note + "\n", "| `type` | Key | Default | Meaning |", "|---|---|---|---|"]
    lines += [f"| any {row}" for row in common]
    for section in sections:
        names = ", ".join(f"`{name}`" for name in keys.type_names(section))
        lines += [f"| {names} {row}" for row in rows(section) if row not in common]
    return "\n".join(lines)


def page() -> Iterator[str]:
    yield OPENING
    yield table("## Top level", Config)
    yield table("## data", DataConfig, note="See [Data](data.md).")
    yield table("### data.split", SplitConfig)
    yield table("## tokenizer", TokenizerConfig)
    yield "\n## model\n\n`model.type` chooses one of these. Extras are off until a key asks for them."
    yield from model_tables()
    yield table("### The feed-forward block", FeedForwardConfig)
    yield table("### model.embedding", EmbeddingConfig)
    yield by_type("### model.features", keys.sections_in(BagConfig), "A list of bags, each with its `type`.")
    yield table(
        "## train", TrainConfig, note="Limits such as `max_steps` hold for each part of a mix, and for a refit."
    )
    yield by_type("### train.optimizer", keys.sections_in(OptimizerConfig), "The default type is `adam`.")
    yield by_type("### train.schedule", keys.sections_in(ScheduleConfig), "The default type is `constant`.")
    yield table("## mix", MixPart, note="A list of further parts.")
    yield table("## predict", PredictConfig)
    yield table("## sweep", SweepConfig)
    yield table("### A range in sweep.space", Range)


if __name__ == "__main__":
    print("\n".join(page()))
