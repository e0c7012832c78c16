"""A sound first config for each type of model, and the commented YAML that `textnn init` makes of it."""

from typing import Any

from textnn.config.checking import check
from textnn.config.models import section_of
from textnn.config.registry import HOW_TO_REGISTER
from textnn.config.schema import Config
from textnn.config.section import Section
from textnn.config.yaml_text import dump_yaml, parse_yaml
from textnn.runtime.errors import TextnnError

_CLASSIFIER = "epochs: 10, batch_size: 32, schedule: {type: linear}, label_smoothing: 0.1"
_LANGUAGE = "epochs: 6, batch_size: 512, schedule: {type: linear, warmup_steps: 50}, softmax: sampled"
_NETWORK = "embedding: {dim: 128, init: normal, scale: 0.05}, tied: true, unigram_bias: true"
_STARTERS = {
    "linear": f"""
        model: {{features: [{{type: word_ngrams, sizes: [1, 2], weighting: tfidf}}], words: false}}
        train: {{{_CLASSIFIER}, optimizer: {{type: adagrad, lr: 0.5}}}}""",
    "dan": f"""
        model: {{pooling: [mean, max], dropout: 0.3, word_dropout: 0.2}}
        train: {{{_CLASSIFIER}, optimizer: {{type: adam, lr: 3e-3}}}}""",
    "cnn": f"""
        model: {{widths: [1, 2, 3], dropout: 0.5, word_dropout: 0.1}}
        train: {{{_CLASSIFIER}, optimizer: {{type: adam, lr: 3e-3}}}}""",
    "rnn": f"""
        model: {{state: 64, bidirectional: true, pooling: max, dropout: 0.5, word_dropout: 0.1}}
        train: {{{_CLASSIFIER}, optimizer: {{type: adam, lr: 5e-3}}, clip_norm: 5}}""",
    "attention": f"""
        model: {{queries: 4, hidden: [128], dropout: 0.3, word_dropout: 0.2}}
        train: {{{_CLASSIFIER}, optimizer: {{type: adam, lr: 3e-3}}}}""",
    "naive_bayes": """
        model: {features: [{type: word_ngrams, sizes: [1, 2], weighting: tfidf}], alpha: 0.03}""",
    "transformer": "{model: {}, train: {refit: true}}",
    "fasttext": """
        model: {minn: 4, maxn: 5, dropout: 0.5}
        train: {epochs: 8, schedule: {type: linear}, metric: last, optimizer: {type: adam, lr: 0.01},
                table_optimizer: {type: adagrad, lr: 0.2, rowwise: true}}""",
    "ngram_lm": f"""
        tokenizer: {{min_count: 2}}
        model: {{{_NETWORK}, dropout: 0.2}}
        train: {{{_LANGUAGE}, optimizer: {{type: adamw, lr: 5e-3, weight_decay: 0.1}}}}""",
    "rnn_lm": f"""
        tokenizer: {{min_count: 2}}
        model: {{{_NETWORK}, dropout: 0.2, across_lines: true}}
        train: {{{_LANGUAGE}, optimizer: {{type: adamw, lr: 8e-3, weight_decay: 0.1}}, clip_norm: 1}}""",
    "class_lm": "{tokenizer: {min_count: 2}, model: {}}",
    "kneser_ney": "model: {}",
}
_UNPRINTED = ("mix", "sweep")


def starter(kind: object) -> dict[str, Any]:
    kind = str(kind).lower()
    if (section := section_of(kind)) is None:
        raise TextnnError(f"there is no model type {kind!r}. Choose one of {', '.join(_STARTERS)}. {HOW_TO_REGISTER}")
    settings = parse_yaml(_STARTERS.get(kind, _STARTERS["dan"]), kind)
    taken = section.model_fields.keys() - getattr(section, "arguments", ())
    settings["model"] = {key: value for key, value in settings["model"].items() if key in taken} | {"type": kind}
    return settings


def commented_config(kind: str, every_key: bool = False) -> str:
    """The starter. With `every_key`, each other that its model can use is commented out at its default."""
    config = check(Config, starter(kind), kind)
    heading = [
        f"# {type(config.model).__doc__}",
        "# Train it with: textnn train THIS_FILE data.train=YOUR_DATA",
        *([] if every_key else [f"# To list every other key: textnn init --model {config.model.type} --all"]),
    ]
    return "\n".join(heading + _lines(config, "", config.unused_keys(), every_key)) + "\n"


def _lines(section: Section, prefix: str, unused: set[str], every_key: bool) -> list[str]:
    lines, indent = [], "  " * prefix.count(".")
    fields = type(section).model_fields
    for key in sorted(fields, key=lambda key: key != "type"):
        value, given = getattr(section, key), key in section.model_fields_set
        if prefix + key in (*unused, *_UNPRINTED) or not (given or every_key):
            continue
        mark = "" if given else "# "
        if isinstance(value, Section):
            if inner := _lines(value, f"{prefix}{key}.", unused, every_key):
                lines += [*([] if prefix else [""]), f"{indent}{mark}{key}:", *inner]
            continue
        shown = section.model_dump(mode="json", include={key}, exclude_unset=given)[key]
        line = f"{indent}{mark}{key}: {dump_yaml(shown, inline=True)}"
        lines.append(f"{line:<32}  # {fields[key].description}" if fields[key].description else line)
    return lines
