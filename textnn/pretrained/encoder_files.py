"""A pretrained encoder from the Hugging Face hub, or from a folder like one of its models."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from tokenizers import Tokenizer, normalizers

from textnn.config.models import TransformerConfig
from textnn.pretrained import hub
from textnn.pretrained.encoder import Definition, library, load_network
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array

_MOST_WINDOW = 512  # attention's cost grows with its square
_PROMPTS = ("classification", "Classification", "query")
_PREFIXES = {r"(^|[/_-])e5-(small|base|large)": "query: ", "nomic-embed-text": "classification: "}
"""For the models whose cards ask for a prefix that their files don't state."""
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model")
_CASE_FILES = ("sentence_bert_config.json", "tokenizer_config.json")
_EXAMPLE = "Give a text encoder, such as hf:intfloat/e5-small-v2."


def read_encoder(config: TransformerConfig) -> tuple[Definition, dict[str, Array]]:
    """Its weights are rounded to float16, as the run will store them."""
    source = config.encoder
    with library() as transformers:
        if not hub.is_model(source):
            raise TextnnError(f"the encoder {source} is not a folder, and a hub model starts with hf:. {_EXAMPLE}")
        try:
            settings = _json(source, "config.json")
            _check_kind(source, settings, transformers)
            settings = _cut_to(config.depth, settings, transformers)
            tokenizer = _tokenizer(source, transformers)
            network = load_network(settings, str(hub.weight_files(source)[0].parent), dtype=torch.float32)
            _check_tokenizer(tokenizer, network.get_input_embeddings().num_embeddings)
            own = {name: w for name, w in network.state_dict().items() if not name.startswith("pooler.")}
            weights = {name: (w.half() if w.is_floating_point() else w).numpy() for name, w in own.items()}
            prefix = _prefix(source, settings) if config.prefix is None else config.prefix
            _say_which_prefix(source, prefix, config.prefix is not None)
            return Definition(
                settings, _in_its_case(source, tokenizer), prefix, _window(source, network.config)
            ), weights
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:200]
            raise TextnnError(f"{source} can't be used as an encoder ({cause}). {_EXAMPLE}") from None


def _json(source: str, name: str) -> dict[str, Any]:
    path = hub.find_file(source, name)
    return dict(json.loads(path.read_bytes())) if path else {}


def _check_kind(source: str, settings: dict[str, Any], transformers: Any) -> None:
    """Before the weights are fetched."""
    kind, auto = settings.get("model_type"), transformers.models.auto.modeling_auto
    if not kind:
        cause = "it has no config.json that names a model_type"
    elif kind not in auto.MODEL_MAPPING_NAMES:
        cause = f"transformers does not know its type, {kind}, and a model's own code is never run"
    elif not hasattr(defaults := transformers.AutoConfig.for_model(kind), "vocab_size"):
        cause = f"a {kind} model does not read text alone"
    elif defaults.is_encoder_decoder and kind not in auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES:
        cause = f"a {kind} model turns one sequence into another"
    elif (
        kind in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and kind not in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and not hub.find_file(source, "modules.json")  # as a decoder that was tuned to embed has
    ):
        cause = f"a {kind} model writes text"
    else:
        return
    raise TextnnError(f"{source} is not an encoder: {cause}. {_EXAMPLE}")


def _cut_to(depth: int | None, settings: dict[str, Any], transformers: Any) -> dict[str, Any]:
    if depth is None:
        return settings
    defaults = transformers.AutoConfig.for_model(settings["model_type"])
    key = defaults.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    layers = settings.get(key, getattr(defaults, key))
    if depth > layers:
        raise TextnnError(f"model.depth is {depth}, and the encoder has {layers} layers. Give at most that.")
    return (
        settings
        | {key: depth}
        | ({"layer_types": settings["layer_types"][:depth]} if "layer_types" in settings else {})
    )


def _in_its_case(source: str, definition: str) -> str:
    """Some models state apart from their tokenizer that a text must first be put in lower case."""
    tokenizer = Tokenizer.from_str(definition)
    own = tokenizer.normalizer
    is_asked = any(_json(source, name).get("do_lower_case") is True for name in _CASE_FILES)
    if not is_asked or (own is not None and own.normalize_str("A") == own.normalize_str("a")):
        return definition
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *([] if own is None else [own])])
    return tokenizer.to_str()


def _say_which_prefix(source: str, prefix: str, is_given: bool) -> None:
    """A copy of a model under another name has lost the one sign that it needs a prefix."""
    if prefix:
        progress.note(f"The encoder reads each text after the prefix {prefix!r}")
    elif not is_given and not source.startswith("hf:"):
        progress.note(
            "The encoder reads each text with no prefix. If it needs one, as E5 needs 'query: ', set model.prefix"
        )


def _tokenizer(source: str, transformers: Any) -> str:
    if not hub.find_file(source, "tokenizer.json"):
        files: list[Path] = list(filter(None, (hub.find_file(source, name) for name in _VOCABULARIES)))
        if files:
            hub.find_file(source, "tokenizer_config.json")
            tokenizer = transformers.AutoTokenizer.from_pretrained(files[0].parent, trust_remote_code=False)
            return tokenizer.backend_tokenizer.to_str()
    return hub.read_tokenizer(source)


def _check_tokenizer(definition: str, vectors: int) -> None:
    try:
        ids = Tokenizer.from_str(definition).get_vocab(with_added_tokens=False).values()
    except Exception as error:  # the library has no class of its own
        raise ValueError(f"its tokenizer.json can't be read: {error}") from None
    if max(ids) >= vectors:
        raise ValueError(f"its tokenizer has {len(ids):,} tokens, and its network knows {vectors:,}")


def _prefix(source: str, settings: dict[str, Any]) -> str:
    stated = _json(source, "config_sentence_transformers.json")
    prompts = stated.get("prompts") or {}
    names = f"{source.rstrip('/').rpartition('/')[2]}/{settings.get('_name_or_path', '')}"
    prefixes = [prompts.get(name) for name in (stated.get("default_prompt_name"), *_PROMPTS)]
    prefixes += [prefix for pattern, prefix in _PREFIXES.items() if re.search(pattern, names)]
    return next(filter(None, prefixes), "")


def _window(source: str, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None)
    trained = _json(source, "sentence_bert_config.json").get("max_seq_length")
    trained = trained or _json(source, "tokenizer_config.json").get("model_max_length")
    return min(
        filter(None, (_MOST_WINDOW, trained and int(trained), positions and positions - 2))
    )  # RoBERTa's start at 2
