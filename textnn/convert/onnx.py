"""A folder with an ONNX graph, what leads from text to its inputs, and a copy of the code that does so."""

import json
import logging
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from textnn.convert.onnx_graphs import graph_of
from textnn.convert.wheel import runtime_files
from textnn.runs.folder import ONNX_PACKAGE
from textnn.runtime import manifest, onnx, progress
from textnn.runtime.classifier import Classifier
from textnn.runtime.errors import TextnnError, missing_extra
from textnn.runtime.files import FEATURES, MANIFEST
from textnn.runtime.mixture import Mixture
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run
from textnn.runtime.vocabulary import is_spelt

TOLERANCE = 1e-4
_PROSE = "It was not what I had hoped for, and the service is very slow. How do I get my money back?"
_INIT = b'from .onnx import Model\n\n__all__ = ["Model"]\n'


def write_onnx(run: Run, folder: Path) -> float:
    """Return the greatest difference from the run's probabilities, on some made-up texts."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("ONNX export", "onnx")
    run = replace(run, parts=run.active_parts)
    graph = graph_of(run)
    if "cache.settings" in run.arrays:
        progress.note("The export leaves out the cache of recent states, so it predicts as `score` does")
    featurizers = [part.featurizer for part in run.parts]
    vocabularies, arrays = manifest.pack(featurizers)
    vocabulary = featurizers[0].vocabulary
    labels = [label for head in run.heads for label in head.labels]
    facts = {
        "labels": labels or list(map(vocabulary.spell, range(len(vocabulary)))),
        "heads": [head.as_json() for head in run.heads],
        "parts": [manifest.described(part) for part in run.parts],
        "vocabularies": vocabularies,
    }
    (folder / MANIFEST).write_text(json.dumps(facts), encoding="utf-8")
    (folder / FEATURES).write_bytes(safetensors.numpy.save(arrays))
    (folder / "README.md").write_bytes(Path(__file__).with_name("README.md").read_bytes())
    for name, data in (runtime_files() | {"__init__.py": _INIT}).items():
        (folder / ONNX_PACKAGE / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / ONNX_PACKAGE / name).write_bytes(data)
    _export_graph(run, graph, folder / "model.onnx")

    words = [word for own in featurizers for word in own.vocabulary.words if is_spelt(word)] or ["a", "b", "c"]
    texts = ["", words[0], "žžž 未知", *(" ".join(words[start::7][:40]) for start in range(7)), _PROSE]
    expected = _probabilities(run, texts)
    units = np.abs(expected).max(axis=0).clip(min=1)  # a number may be of any size
    difference = float((np.abs(onnx.Model(folder).probabilities(texts) - expected) / units).max())
    if not difference <= TOLERANCE:
        raise TextnnError(f"the exported model differs from the run by {difference:.2g}, so it was not kept.")
    return difference


def _probabilities(run: Run, texts: list[str]) -> Array:
    if not run.heads:
        model = Mixture(run)
        return np.exp(model.next_log_probs(model.vocabulary.encode(model.tokenizer(texts))))
    return np.hstack(Classifier(run).head_probabilities({"text": texts}))


def _export_graph(run: Run, graph: torch.nn.Module, path: Path) -> None:
    featurizers = [part.featurizer for part in run.parts]
    texts = ["a b c d e f g", "h", "i j"]
    models = [part.model for part in run.parts]
    any_size = torch.export.Dim.DYNAMIC
    if run.heads:
        inputs = next(onnx.classifier_inputs(models, featurizers, texts))
    else:
        inputs = onnx.language_inputs(models, featurizers[0], texts)
    shapes = {name: {0: any_size, 1: any_size} if run.heads else {0: any_size} for name in inputs}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            graph,
            (),
            path,
            kwargs={"inputs": {name: torch.from_numpy(array) for name, array in inputs.items()}},
            input_names=list(inputs),
            output_names=["probabilities" if run.heads else "log_probabilities"],
            dynamic_shapes={"inputs": shapes},
            external_data=False,
            verbose=False,
        )
