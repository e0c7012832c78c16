"""A run as files, and back. They hold data only, and `model.json` describes and checks all the others."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from . import fasttext, ngrams, progress, tokenizer
from .errors import TextnnError
from .features import Bag, Featurizer
from .files import FEATURES, MANIFEST, VOCABULARY, WEIGHTS, inside
from .heads import head_of
from .inputs import Columns
from .ngrams import NgramIndex, NgramKind
from .ragged import Array
from .roles import role_of
from .run import FittedPart, Run
from .tensors import read_tensors
from .tokenizer import Tokenizer, TokenizerSettings
from .vocabulary import Vocabulary

VERSIONS = {"format_version": 3, "tokenizer_version": tokenizer.VERSION, "ngram_hash_version": ngrams.VERSION}
_STEPS = ".steps"

Json = dict[str, Any]
Upgrade = Callable[[Path, Json], Json]
"""From the manifest of an older format to that of this one."""


def run_files(run: Run, textnn_version: str) -> dict[str, bytes]:
    """The contents of each file, in the order of writing: the manifest marks a run as finished, so it is last."""
    import safetensors.numpy

    vocabularies, arrays = pack([part.featurizer for part in run.parts])
    weights = {f"{n}.{name}": array for n, part in enumerate(run.parts) for name, array in _narrowed(part).items()}
    weights |= {f"run.{name}": array for name, array in run.arrays.items()}
    arrays["trained_on"] = run.trained_on
    if len(run.taught_on):
        arrays["taught_on"] = np.packbits(np.isin(run.trained_on, run.taught_on))
    files = {
        WEIGHTS: safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in weights.items()}),
        FEATURES: safetensors.numpy.save(arrays),
        VOCABULARY: json.dumps(vocabularies, ensure_ascii=False, separators=(",", ":")).encode(),
    }
    manifest = {
        **VERSIONS,
        "textnn_version": textnn_version,
        "trained": run.trained,
        "columns": asdict(run.columns),
        "heads": [head.as_json() for head in run.heads],
        "parts": [described(part) for part in run.parts],
        "data_digest": run.data_digest,
        "most_fingerprints": run.most_fingerprints,
        "fingerprint_versions": run.fingerprint_versions,
        "max_text_chars": run.max_text_chars,
        "unicode": {"alphabet": run.alphabet, "probe": tokenizer.probe(run.alphabet), **tokenizer.unicode_versions()},
        "checksums": {name: xxh3_64_hexdigest(data) for name, data in files.items()},
    }
    manifest["checksum"] = checksum_of(manifest)
    return files | {MANIFEST: json.dumps(manifest, ensure_ascii=False, indent=1).encode()}


def read_run(folder: Path, upgrade: Upgrade | None = None) -> Run:
    """The files are read and not mapped, so replacing them changes no model that is in use."""
    with reading(folder):
        manifest = json.loads(inside(folder, MANIFEST).read_bytes())
        for name, known in VERSIONS.items():
            if manifest[name] > known:
                raise TextnnError(
                    f"{folder} has {name} {manifest[name]}, from textnn {manifest.get('textnn_version')}, "
                    f"and this textnn reads up to {known}. Upgrade textnn."
                )
        checksum = checksum_of(manifest)
        if manifest.get("checksum", checksum) != checksum:
            raise ValueError(f"{MANIFEST} has changed since it was saved")
        if upgrade and (manifest["format_version"] < VERSIONS["format_version"] or "checksum" not in manifest):
            manifest = upgrade(folder, manifest)
        run = replace(_restored(folder, manifest), id=checksum)
        _warn_of_other_tokens(folder, manifest["unicode"])
        return run


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Whatever a value of the wrong type or shape raises is the fault of the run's files."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TextnnError(f"{folder} is damaged or incomplete ({cause}). Copy it again, or train it again.") from None


def checksum_of(manifest: Json) -> str:
    """Of its values, so that another layout or other line ends are no damage."""
    values = {key: value for key, value in manifest.items() if key != "checksum"}
    return xxh3_64_hexdigest(json.dumps(json.loads(json.dumps(values)), sort_keys=True).encode())


def described(part: FittedPart) -> Json:
    """Its entry in the manifest."""
    splitter = part.featurizer.tokenizer
    settings = {**asdict(splitter.config), "leading_space": splitter.leading_space}
    training = {"weight": part.weight, "best_epoch": part.best_epoch, "limits": part.limits}
    return {**training, "tokenizer": settings, "model": part.model}


def pack(featurizers: Sequence[Featurizer]) -> tuple[list[Json], dict[str, Array]]:
    """An array is named by its contents, so parts that share one store it once."""
    arrays = {}

    def stored(array: Array | None) -> str | None:
        if array is None:
            return None
        name = f"{array.dtype}-{xxh3_64_hexdigest(array.tobytes())}"
        arrays[name] = array
        return name

    entries: list[Json] = [
        {
            "tokenizer": featurizer.tokenizer.definition,
            "words": featurizer.vocabulary.words,
            "tags": None if featurizer.tags is None else featurizer.tags.words,
            "subwords": stored(None if featurizer.subwords is None else featurizer.subwords.keys),
            "bags": [{"keys": stored(bag.index.keys), "importance": stored(bag.importance)} for bag in featurizer.bags],
        }
        for featurizer in featurizers
    ]
    if roles := featurizers[0].roles:  # which all the parts share
        entries[0]["roles"] = [role.saved(stored) for role in roles]
    return entries, arrays


def _narrowed(part: FittedPart) -> dict[str, Array]:
    """Its arrays as they are saved."""
    narrow = {name: np.rint(part.arrays[name] / np.float32(step)).astype(np.int8) for name, step in part.steps.items()}
    return part.arrays | narrow | {name + _STEPS: step for name, step in part.steps.items()}


def _restored(folder: Path, manifest: Json) -> Run:
    arrays, features_checksum = read_tensors(inside(folder, FEATURES))
    weights, weights_checksum = read_tensors(inside(folder, WEIGHTS))
    vocabularies = inside(folder, VOCABULARY).read_bytes()
    checksums = {FEATURES: features_checksum, WEIGHTS: weights_checksum, VOCABULARY: xxh3_64_hexdigest(vocabularies)}
    if manifest["checksums"] is not None:
        for name, checksum in checksums.items():
            if manifest["checksums"][name] != checksum:
                raise ValueError(f"{name} does not match its checksum")
    entries = manifest["parts"]
    featurizers = unpack(entries, json.loads(vocabularies), arrays)
    seen = arrays["trained_on"]
    taught = np.unpackbits(arrays.get("taught_on", np.zeros(0, np.uint8))).nonzero()
    return Run(
        [_part(entry, featurizers[n], _under(f"{n}.", weights)) for n, entry in enumerate(entries)],
        [head_of(head) for head in manifest["heads"]],
        Columns.of(manifest["columns"]),
        seen,
        manifest["data_digest"],
        manifest["unicode"]["alphabet"],
        int(manifest["max_text_chars"]),
        most_fingerprints=manifest["most_fingerprints"],
        fingerprint_versions=tuple(manifest["fingerprint_versions"]),
        taught_on=seen[taught],
        arrays=_under("run.", weights),
        trained=manifest["trained"],
    )


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _part(entry: Json, featurizer: Featurizer, saved: dict[str, Array]) -> FittedPart:
    """Undoes `_narrowed`."""
    steps = {name: saved.pop(name + _STEPS) for name in list(saved) if name + _STEPS in saved}
    arrays = saved | {name: saved[name] * step for name, step in steps.items()}
    return FittedPart(entry["model"], featurizer, arrays, entry["weight"], entry["best_epoch"], entry["limits"], steps)


def unpack(parts: Sequence[Json], entries: Sequence[Json], arrays: dict[str, Array]) -> list[Featurizer]:
    """From what `described` and `pack` gave."""

    @cache
    def index(kind: NgramKind, name: str) -> NgramIndex:
        return NgramIndex(kind, arrays[name])

    roles = tuple(role_of(saved, arrays) for saved in entries[0].get("roles", ()))
    pairs = zip(parts, entries, strict=True)
    return [replace(_featurizer(part, entry, arrays, index), roles=roles) for part, entry in pairs]


def _featurizer(
    part: Json, entry: Json, arrays: dict[str, Array], index: Callable[[NgramKind, str], NgramIndex]
) -> Featurizer:
    if part["model"]["type"] == "fasttext":
        return fasttext.featurizer(part["model"], arrays[entry["bags"][0]["keys"]])
    bags = tuple(
        Bag.of(config, index(NgramKind.of(config), bag["keys"]), bag["importance"] and arrays[bag["importance"]])
        for config, bag in zip(part["model"].get("features", ()), entry["bags"], strict=True)
    )
    settings = dict(part["tokenizer"])
    leading_space = settings.pop("leading_space")
    sizes = part["model"].get("embedding", {}).get("subwords")
    return Featurizer(
        Tokenizer(TokenizerSettings(**settings), entry["tokenizer"], leading_space),
        Vocabulary(entry["words"]),
        bags,
        None if entry["tags"] is None else Vocabulary(entry["tags"]),
        index(NgramKind(False, tuple(sizes)), entry["subwords"]) if sizes else None,
    )


def _warn_of_other_tokens(folder: Path, saved: Json) -> None:
    """What counts as one character is up to `regex` and `unicodedata`, and changes with Unicode's releases."""
    upgraded = saved["alphabet"] and any(saved[name] != now for name, now in tokenizer.unicode_versions().items())
    if upgraded and saved["probe"] != tokenizer.probe(saved["alphabet"]):
        progress.warn(
            f"{folder} was trained with regex {saved['regex']} and Unicode {saved['unicodedata']}, which cut some "
            "of its text into other tokens than those installed here. Its results may be much worse: "
            f"install regex=={saved['regex']}, or train it again."
        )
