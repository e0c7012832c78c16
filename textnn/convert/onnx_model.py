"""From raw text to probabilities, with an exported model and no torch. An export holds a copy of this module."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors.numpy import load_file

from textnn.config.models import reads_words
from textnn.config.schema import Config
from textnn.runtime import manifest as storage
from textnn.runtime.context import contexts, with_line_ends
from textnn.runtime.features import Featurizer, Texts
from textnn.runtime.ragged import Array, Ragged

_MOST_TOKENS, _MOST_ROWS = 1024, 32


def classifier_inputs(
    config: Config, featurizers: Sequence[Featurizer], texts: Sequence[str]
) -> Iterator[dict[str, Array]]:
    """The graph's inputs for consecutive texts. Each field is ids and weights, padded with weights of 0."""
    tokens = Texts.tokenize([own.tokenizer for own in featurizers], pa.array(texts, pa.large_string()))
    fields = [own(tokens) for own in featurizers]
    for rows in fields[0].words.blocks(_MOST_TOKENS, _MOST_ROWS):
        inputs = {}
        for number, (part, whole) in enumerate(zip(config.parts, fields, strict=True)):
            batch = whole.take(rows)
            named = {f"bag{i}": bag for i, bag in enumerate(batch.bags)}
            if batch.spellings is not None:
                used, places = np.unique(np.append(batch.words.ids, 0), return_inverse=True)
                spellings = batch.spellings.take(used) if len(batch.spellings) else Ragged.of([[]])
                named |= {"words": Ragged(places[:-1], batch.words.offsets), "spellings": spellings}
            elif reads_words(part.model):
                named["words"] = batch.words
            for name, field in named.items():
                inputs[f"part{number}_{name}_ids"], inputs[f"part{number}_{name}_weights"] = _padded(field)
        yield inputs


def language_inputs(config: Config, featurizer: Featurizer, prefixes: Sequence[str]) -> dict[str, Array]:
    """The ids before the token that follows each prefix, the latest first, and which of them are real."""
    texts = with_line_ends(featurizer.vocabulary.encode(featurizer.tokenizer(prefixes)))
    length = max(getattr(config.model, key) for key in ("context", "history"))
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

        facts = json.loads(Path(folder, "model.json").read_bytes())
        self.labels: list[str] = facts["labels"]
        """The names of the columns of `probabilities`: a classifier's labels, or a language model's tokens."""
        self._config = Config.model_validate(facts["config"])
        arrays = load_file(Path(folder, "features.safetensors"))
        self._featurizers = storage.unpack(self._config, facts["vocabularies"], arrays)
        self._session = onnxruntime.InferenceSession(Path(folder, "model.onnx"))

    def probabilities(self, texts: str | Sequence[str]) -> Array:
        """A row for each text: of its labels, or of the token that follows it in its line."""
        texts = [texts] if isinstance(texts, str) else texts
        found = [np.zeros((0, len(self.labels)), np.float32)]
        if self._config.is_language:
            for first in range(0, len(texts), _MOST_ROWS):
                inputs = language_inputs(self._config, self._featurizers[0], texts[first : first + _MOST_ROWS])
                found.append(np.exp(self._run(inputs)))
        else:
            found += map(self._run, classifier_inputs(self._config, self._featurizers, texts))
        return np.concatenate(found)

    def _run(self, inputs: dict[str, Array]) -> Array:
        return self._session.run(None, {own.name: inputs[own.name] for own in self._session.get_inputs()})[0]
