"""From raw text to probabilities, through a model that was exported to ONNX."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .context import contexts, with_line_ends
from .features import Featurizer, Tokenized
from .files import FEATURES, MANIFEST
from .inputs import as_strings
from .manifest import Json, unpack
from .ragged import Array, Ragged
from .tensors import read_tensors
from .threads import in_parallel, thread_count

_MOST_TOKENS, _MOST_ROWS = 2048, 128
_SHARE = 512  # texts that one thread takes at a time


def classifier_inputs(
    models: Sequence[Json], featurizers: Sequence[Featurizer], texts: Sequence[str]
) -> Iterator[dict[str, Array]]:
    """The graph's inputs for consecutive texts. Each field is ids and weights, padded with weights of 0."""
    tokens = Tokenized.of([featurizer.tokenizer for featurizer in featurizers], {"text": list(texts)})
    fields = [featurizer(tokens) for featurizer in featurizers]
    for rows in fields[0].words.blocks(_MOST_TOKENS, _MOST_ROWS):
        inputs = {}
        for number, (model, whole) in enumerate(zip(models, fields, strict=True)):
            batch = whole.take(rows)
            named = {f"bag{i}": bag for i, bag in enumerate(batch.bags)}
            if batch.spellings is not None:
                used, places = np.unique(np.append(batch.words.ids, 0), return_inverse=True)
                spellings = batch.spellings.take(used) if len(batch.spellings) else Ragged.of([[]])
                named |= {"words": Ragged(places[:-1], batch.words.offsets), "spellings": spellings}
            elif model.get("words", model["type"] != "naive_bayes"):
                named["words"] = batch.words
            for name, field in named.items():
                inputs[f"part{number}_{name}_ids"], inputs[f"part{number}_{name}_weights"] = _padded(field)
        yield inputs


def language_inputs(models: Sequence[Json], featurizer: Featurizer, prefixes: Sequence[str]) -> dict[str, Array]:
    """The ids before the token that follows each prefix, the latest first, and which of them are real."""
    texts = with_line_ends(featurizer.vocabulary.encode(featurizer.tokenizer(prefixes)))
    length = max(model.get(key, 0) for model in models for key in ("context", "history", "order"))
    ids, real = contexts(texts, texts.offsets[1:] - 1, length, cut=True)
    return {"context": ids.astype(np.int64), "real": real.astype(np.float32)}


def _padded(field: Ragged) -> tuple[Array, Array]:
    mask = np.arange(max(2, field.lengths.max())) < field.lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    weights = np.zeros(mask.shape, np.float32)
    ids[mask] = field.ids
    weights[mask] = 1 if field.weights is None else field.weights
    return ids, weights


class Model:
    def __init__(self, folder: str | Path) -> None:
        import onnxruntime

        manifest = json.loads(Path(folder, MANIFEST).read_bytes())
        self.labels: list[str] = manifest["labels"]
        """The names of the columns of `probabilities`: a classifier's labels, or a language model's tokens."""
        self._is_language = not manifest["heads"]
        self._models = [part["model"] for part in manifest["parts"]]
        arrays = read_tensors(Path(folder, FEATURES))[0]
        self._featurizers = unpack(manifest["parts"], manifest["vocabularies"], arrays)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if manifest["heads"] else thread_count()  # a classifier shares out texts
        self._session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
        self._inputs = [given.name for given in self._session.get_inputs()]

    def probabilities(self, texts: str | Sequence[str]) -> Array:
        """A row for each text: of its labels, or of the token that follows it in its line."""
        texts = as_strings(texts)
        blocks = [np.zeros((0, len(self.labels)), np.float32)]
        if self._is_language:
            for first in range(0, len(texts), _MOST_ROWS):
                inputs = language_inputs(self._models, self._featurizers[0], texts[first : first + _MOST_ROWS])
                blocks.append(np.exp(self._run(inputs)))
            return np.concatenate(blocks)
        order = np.argsort([len(text) for text in texts], kind="stable")  # texts of like length need little padding
        shares = [[texts[i] for i in order[first : first + _SHARE]] for first in range(0, len(texts), _SHARE)]
        return np.concatenate(blocks + in_parallel(self._classify, shares))[np.argsort(order)]

    def _classify(self, texts: list[str]) -> Array:
        return np.concatenate([self._run(batch) for batch in classifier_inputs(self._models, self._featurizers, texts)])

    def _run(self, inputs: dict[str, Array]) -> Array:
        return self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
