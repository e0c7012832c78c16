"""A folder with an ONNX graph, what leads from text to its inputs, and a copy of the code that does so."""

import ast
import json
import logging
import re
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch

import textnn
from textnn.convert import onnx_model as runtime
from textnn.convert.onnx_graphs import ClassifierGraph, LanguageGraph, refuse_uncovered
from textnn.models.language.ngram_lm import NgramLM
from textnn.runs.folder import ONNX_PACKAGE
from textnn.runtime import manifest as storage
from textnn.runtime.errors import TextnnError, missing_extra
from textnn.runtime.heads import by_head
from textnn.runtime.logits import logit_blocks, tokenize
from textnn.runtime.mixture import Mixture
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run

TOLERANCE = 1e-4


def write_onnx(run: Run, folder: Path, quoted: list[str]) -> float:
    """Return the greatest difference from the run's probabilities, on `quoted` texts and some made-up ones."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("ONNX export", "onnx")
    refuse_uncovered(run)
    featurizers = [part.featurizer for part in run.parts]
    vocabularies, arrays = storage.pack(featurizers)
    vocabulary = featurizers[0].vocabulary
    labels = [label for head in run.heads for label in head.labels] or list(
        map(vocabulary.spell, range(len(vocabulary)))
    )
    config = run.config.model_dump(mode="json", include={"tokenizer", "model", "mix"})
    facts = {"labels": labels, "heads": [asdict(head) for head in run.heads], "config": config}
    (folder / "model.json").write_text(json.dumps({**facts, "vocabularies": vocabularies}), encoding="utf-8")
    (folder / "features.safetensors").write_bytes(safetensors.numpy.save(arrays))
    (folder / "README.md").write_bytes(Path(__file__).with_name("README.md").read_bytes())
    _copy_runtime(folder / ONNX_PACKAGE)
    _export_graph(run, folder / "model.onnx")

    words = max((own.vocabulary.words for own in featurizers), key=len) or ["a", "b", "c"]
    texts = ["", words[0], "žžž 未知", *(" ".join(words[start::7][:40]) for start in range(7)), *quoted]
    difference = float(np.abs(runtime.Model(folder).probabilities(texts) - _probabilities(run, texts)).max())
    if not difference <= TOLERANCE:
        raise TextnnError(f"the exported model differs from the run by {difference:.2g}, so it was not kept.")
    return difference


def _probabilities(run: Run, texts: list[str]) -> Array:
    if not run.heads:
        model = Mixture(run)
        return np.exp(model.next_log_probs(model.vocabulary.encode(model.tokenizer(texts))))
    logits = np.concatenate(list(logit_blocks(run, tokenize(run, pa.array(texts, pa.large_string()), None))))
    return np.hstack([head.probabilities(own) for head, own in zip(run.heads, by_head(logits, run.heads), strict=True)])


def _export_graph(run: Run, path: Path) -> None:
    featurizers = [part.featurizer for part in run.parts]
    texts = ["a b c d e f g", "h", "i j"]
    model = run.parts[0].model
    any_size = torch.export.Dim.DYNAMIC
    graph: torch.nn.Module
    if isinstance(model, NgramLM):
        graph = LanguageGraph(model)
        inputs = runtime.language_inputs(run.config, featurizers[0], texts)
    else:
        graph = ClassifierGraph(run)
        inputs = next(runtime.classifier_inputs(run.config, featurizers, texts))
    shapes = {name: {0: any_size, 1: any_size} if run.heads else {0: any_size} for name in inputs}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            graph.eval(),
            (),
            path,
            kwargs={"inputs": {name: torch.from_numpy(array) for name, array in inputs.items()}},
            input_names=list(inputs),
            output_names=["probabilities" if run.heads else "log_probabilities"],
            dynamic_shapes={"inputs": shapes},
            external_data=False,
            verbose=False,
        )


def _copy_runtime(package: Path) -> None:
    """The runtime and the modules that it imports, under a name that can't be taken for an installed textnn."""
    source = Path(textnn.__file__).parent
    waiting = ["convert.onnx_model"]
    while waiting:
        relative = Path(*waiting.pop().split(".")).with_suffix(".py")
        if (source / relative).is_file() and not (package / relative).exists():
            code = (source / relative).read_text(encoding="utf-8")
            (package / relative).parent.mkdir(parents=True, exist_ok=True)
            (package / relative).write_text(re.sub(r"\bfrom textnn\b", f"from {ONNX_PACKAGE}", code), encoding="utf-8")
            for node in ast.parse(code).body:
                if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("textnn."):
                    module = str(node.module).removeprefix("textnn.")
                    waiting += [module, *(f"{module}.{name.name}" for name in node.names)]
    (package / "__init__.py").write_text(f"from {ONNX_PACKAGE}.convert.onnx_model import Model\n")
