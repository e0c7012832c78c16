"""The files, embedding table and tokenizer of a model: `hf:NAME`, `hf:NAME@REVISION` or a folder like the hub's."""

import json
import re
from pathlib import Path

from safetensors import SafetensorError, safe_open

from textnn.pretrained.vectors import Vectors
from textnn.runtime.errors import TextnnError
from textnn.runtime.ragged import Array

_PLACES = ("", "0_StaticEmbedding/")
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
_SIGNS = ("config.json", "tokenizer.json", _WEIGHTS)
"""Files that show a model to be in the cache."""
TOKEN_TABLE = re.compile(
    r"(^|\.)((word_embeddings|wte|embed_tokens|tok_embeddings|shared|embedding)\.weight|embeddings)$"
)


def is_model(source: str) -> bool:
    return source.startswith("hf:") or Path(source).is_dir()


def read_tokenizer(source: str) -> str:
    """The text of its `tokenizer.json`."""
    return _file(source, "tokenizer.json").read_text(encoding="utf-8")


def read_table(source: str) -> Vectors:
    """A transformer's input embeddings, or a static model's. Nothing else of the model is used."""
    from tokenizers import Tokenizer

    definition = read_tokenizer(source)
    paths = weight_files(source, TOKEN_TABLE)
    try:
        ids = Tokenizer.from_str(definition).get_vocab()
    except Exception as error:  # the library has no class of its own
        raise TextnnError(f"{source}: its tokenizer.json can't be read ({error}). Choose another model.") from None
    try:
        table = _table(paths, source)
    except SafetensorError as error:
        raise TextnnError(f"{source}: its weights are damaged ({error}). Fetch it again.") from None
    words = sorted((word for word in ids if ids[word] < len(table)), key=ids.__getitem__)
    if len(words) < 0.9 * len(ids):
        raise TextnnError(f"{source} has {len(ids):,} tokens and {len(table):,} vectors. Choose another model.")
    return Vectors(words, table[[ids[word] for word in words]])


def _table(paths: list[Path], source: str) -> Array:
    for path in paths:
        with safe_open(path, "pt") as file:  # NumPy has no bfloat16
            names = file.keys()
            found = [name for name in names if TOKEN_TABLE.search(name) and len(file.get_slice(name).get_shape()) == 2]
            if not found:
                continue
            table = file.get_tensor(found[0])
            # model2vec's bytes share one scale. Other whole numbers are packed, or need scales of their own.
            plain_bytes = found[0] == "embeddings" and file.get_slice(found[0]).get_dtype() == "I8"
            if not (plain_bytes or (table.is_floating_point() and table.itemsize > 1)):
                raise TextnnError(f"{source} is quantised: {found[0]} holds {table.dtype}. Choose its original.")
            table = table.float()
            if "mapping" in names:  # model2vec lets tokens share a vector, and weighs each
                table = table[file.get_tensor("mapping").long()]
            if "weights" in names:
                table = table * file.get_tensor("weights").float()[:, None]
            return table.numpy()
    raise TextnnError(f"{source} has no table of token embeddings. Choose a text model.")


def weight_files(source: str, wanted: re.Pattern[str] | None = None) -> list[Path]:
    """Its one file of weights, or the shards that hold a wanted tensor. No other shard is fetched."""
    if path := find_file(source, _WEIGHTS):
        return [path]
    if (index := find_file(source, _SHARDS)) is None:
        raise _missing(source, _WEIGHTS)
    try:
        shards = json.loads(index.read_bytes())["weight_map"]
        names = {Path(shard).name for tensor, shard in shards.items() if wanted is None or wanted.search(tensor)}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise TextnnError(f"{source}: its {_SHARDS} is damaged. Fetch it again.") from None
    return [_file(source, name) for name in sorted(names)]


def find_file(source: str, name: str) -> Path | None:
    for place in _PLACES:
        path = _download(source, place + name) if source.startswith("hf:") else Path(source, place, name)
        if path and path.is_file():
            return path
    return None


def _file(source: str, name: str) -> Path:
    if (path := find_file(source, name)) is None:
        raise _missing(source, name)
    return path


def _missing(source: str, name: str) -> TextnnError:
    return TextnnError(f"{source} has no {name}. Choose a text model with tokenizer.json and {_WEIGHTS}.")


def _download(source: str, name: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    model, _, revision = source.removeprefix("hf:").partition("@")
    advice = "Check the name and the connection, or give a folder."
    try:
        return Path(hf_hub_download(model, name, revision=revision or None))
    except errors.GatedRepoError:
        cause, advice = "the model is gated", "Accept its terms on its page of the hub, and set HF_TOKEN."
    except errors.RevisionNotFoundError:
        cause, advice = f"it has no revision {revision or 'main'}", "Put a branch, a tag or a commit after an @."
    except errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if try_to_load_from_cache(model, name, revision=revision or None):  # the hub once said that there is none
            return None
        # A mirror's 404 lacks the hub's own header, and a download of the whole model leaves no mark of what it lacks.
        has_model = any(
            isinstance(try_to_load_from_cache(model, own, revision=revision or None), str) for own in _SIGNS
        )
        if (status == 404 and (has_model or name != "config.json")) or (has_model and name not in _SIGNS):
            return None
        cause = "the hub can't be reached, or refuses it"
    except errors.EntryNotFoundError:
        return None
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
    raise TextnnError(f"can't fetch {source}: {cause}. {advice}")
