"""The embedding table and the tokenizer of a model on the Hugging Face hub, or in a folder like one."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from textnn.convert.vectors import Vectors
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array

_PLACES = ("", "0_StaticEmbedding/")
_TABLE = re.compile(r"(^|\.)((word_embeddings|wte|embed_tokens|tok_embeddings|shared|embedding)\.weight|embeddings)$")


def is_model(source: str) -> bool:
    return source.startswith("hf:") or Path(source).is_dir()


def read_tokenizer(source: str) -> str:
    """The text of its `tokenizer.json`."""
    return _file(source, "tokenizer.json").read_text(encoding="utf-8")


def read_table(source: str) -> Vectors:
    """A transformer's input embeddings, or a static model's. Nothing else of the model is used."""
    from tokenizers import Tokenizer

    definition = read_tokenizer(source)
    path = _file(source, "model.safetensors")
    try:
        ids = Tokenizer.from_str(definition).get_vocab()
    except Exception as error:  # the library has no class of its own
        raise TextnnError(f"{source}: its tokenizer.json can't be read ({error}). Choose another model.") from None
    try:
        table = _table(path, source)
    except SafetensorError as error:
        raise TextnnError(f"{source}: its model.safetensors is damaged ({error}). Fetch it again.") from None
    words = sorted((word for word in ids if ids[word] < len(table)), key=ids.__getitem__)
    if len(words) < 0.9 * len(ids):
        raise TextnnError(f"{source} has {len(ids):,} tokens and {len(table):,} vectors. Choose another model.")
    return Vectors(words, table[[ids[word] for word in words]])


def _table(path: Path, source: str) -> Array:
    with safe_open(path, "np") as file:
        names = file.keys()
        found = [name for name in names if _TABLE.search(name) and len(file.get_slice(name).get_shape()) == 2]
        if not found:
            raise TextnnError(f"{source} has no table of token embeddings. Choose a text model.")
        if file.get_slice(found[0]).get_dtype() == "BF16":  # the upper half of a float32, which NumPy lacks
            raw = dict(deserialize(path.read_bytes()))[found[0]]
            table = (np.frombuffer(raw["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(raw["shape"])
        else:
            table = file.get_tensor(found[0]).astype(np.float32)
        if "mapping" in names:  # model2vec lets tokens share a vector, and weighs each
            table = table[file.get_tensor("mapping")]
        if "weights" in names:
            table = table * file.get_tensor("weights").astype(np.float32)[:, None]
    return table


def _file(source: str, name: str) -> Path:
    for place in _PLACES:
        path = _download(source, place + name) if source.startswith("hf:") else Path(source, place, name)
        if path and path.is_file():
            return path
    raise TextnnError(f"{source} has no {name}. Choose a text model with tokenizer.json and model.safetensors.")


def _download(source: str, name: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source.removeprefix("hf:"), name))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            return None
        cause = "the hub can't be reached, or refuses it" if offline else str(error).strip().splitlines()[0][:200]
        raise TextnnError(
            f"can't fetch {source}: {cause.rstrip('.')}. Check the name and the connection, or give a folder."
        ) from None
