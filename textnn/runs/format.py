"""Saving and loading a run. Its files hold data only: JSON, YAML and safetensors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

import textnn
from textnn.data.atomic import replacing, write_text
from textnn.data.rows import Columns
from textnn.models.build import build
from textnn.models.ops.devices import choose_device
from textnn.models.table import tables_of
from textnn.runs.folder import FEATURES, MANIFEST, VOCABULARY, WEIGHTS, RunFolder
from textnn.runtime import manifest as storage
from textnn.runtime import ngrams, tokenizer
from textnn.runtime.errors import TextnnError
from textnn.runtime.heads import Head, logit_count
from textnn.runtime.run import FittedPart, Run

VERSIONS = {"format_version": 1, "tokenizer_version": tokenizer.VERSION, "ngram_hash_version": ngrams.VERSION}


def save_run(run: Run, folder: RunFolder) -> None:
    vocabularies, arrays = storage.pack([part.featurizer for part in run.parts])
    manifest = {
        **VERSIONS,
        "textnn_version": textnn.__version__,
        "columns": asdict(run.columns),
        "heads": [asdict(head) for head in run.heads],
        "parts": [{"weight": part.weight, "best_epoch": part.best_epoch, "limits": part.limits} for part in run.parts],
        "data_digest": run.data_digest,
    }
    # Nothing takes its place until everything is written, and the manifest goes last.
    with replacing(folder / WEIGHTS) as weights_path, replacing(folder / FEATURES) as features_path:
        weights_path.write_bytes(safetensors.torch.save(_weights(run)))
        features_path.write_bytes(safetensors.numpy.save({**arrays, "trained_on": run.trained_on}))
        write_text(folder / VOCABULARY, json.dumps(vocabularies, ensure_ascii=False))
    write_text(folder / MANIFEST, json.dumps(manifest, ensure_ascii=False, indent=1))


def load_run(path: Path, device: str = "auto") -> Run:
    folder = RunFolder(path)
    folder.require_finished()
    chosen = choose_device(device)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        for name, known in VERSIONS.items():
            if manifest[name] > known:
                raise TextnnError(
                    f"{path} has {name} {manifest[name]}, from textnn {manifest.get('textnn_version')}, "
                    f"and this textnn reads up to {known}. Upgrade textnn."
                )
        return _restore(folder, manifest, chosen)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise TextnnError(f"{path} is damaged or incomplete ({cause}). Copy it again, or train it again.") from None


def _weights(run: Run) -> dict[str, Tensor]:
    weights = {}
    for number, part in enumerate(run.parts):
        halved = tables_of(part.model) if run.config.train.table_storage == "float16" else {}
        for name, tensor in part.model.state_dict().items():
            weights[f"{number}.{name}"] = (tensor.half() if name in halved else tensor).cpu().contiguous()
    return weights


def _restore(folder: RunFolder, manifest: dict[str, Any], device: torch.device) -> Run:
    config = folder.read_config()
    heads = [Head(**head) for head in manifest["heads"]]
    arrays = safetensors.numpy.load_file(folder / FEATURES)
    weights = safetensors.torch.load_file(folder / WEIGHTS)
    featurizers = storage.unpack(config, json.loads((folder / VOCABULARY).read_bytes()), arrays)
    parts = []
    for number, (part, featurizer, facts) in enumerate(zip(config.parts, featurizers, manifest["parts"], strict=True)):
        with torch.device("meta"):  # draws no random numbers, and takes no memory on a config's word alone
            model = build(part.model, featurizer, logit_count(heads))
        own = {name.partition(".")[2]: w for name, w in weights.items() if name.startswith(f"{number}.")}
        model.load_state_dict({k: w.float() if w.is_floating_point() else w for k, w in own.items()}, assign=True)
        parts.append(FittedPart(featurizer, model.to(device).eval().requires_grad_(False), **facts))
    return Run(config, parts, heads, Columns.of(manifest["columns"]), arrays["trained_on"], manifest["data_digest"])
