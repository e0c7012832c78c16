"""The parts that the kernels cover, described to them. Their twins are the torch modules."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import native
from .features import Bag
from .ngrams import NgramIndex
from .ragged import Array
from .run import FittedPart
from .threads import fill_rows

_POOLINGS = ("sum", "mean", "max", "min")
MONOTONIC = ("identity", "relu", "tanh", "sigmoid", "elu", "softplus")
"""The activations that may follow max pooling, and not precede it."""


def covers(part: FittedPart) -> bool:
    model = part.model
    if part.type not in ("linear", "dan", "cnn", "naive_bayes") or part.featurizer.tags is not None:
        return False
    if part.type == "cnn" and not (model["pooling"] == ["max"] and model["activation"] in MONOTONIC):
        return False
    return not (model.get("gated") or model.get("layer_norm") or model.get("activation") == "softmax")


class Engine:
    """The weighted sum of the logits of parts that share a tokenizer. The kernels check every shape and id."""

    def __init__(self, parts: Sequence[FittedPart], outputs: int, vectorised: bool = True) -> None:
        self._outputs = outputs
        tokenizer = parts[0].featurizer.tokenizer
        indexes = list(dict.fromkeys(bag.index for part in parts for bag in part.featurizer.bags))
        described = [_part(part, indexes) for part in parts]
        most = min(tokenizer.config.max_tokens or sys.maxsize, sys.maxsize)
        try:
            handles = [index.handle for index in indexes]
            self._handle = native.kernels.classifier(tokenizer.handle, most, handles, described, outputs, vectorised)
        except RuntimeError:  # which is how the binding refuses a value of another type
            raise ValueError("a part's weights are of the wrong type") from None

    def __call__(self, texts: list[str], tags: list[str] | None = None) -> tuple[Array, int]:
        logits = np.empty((len(texts), self._outputs), np.float32)
        return logits, sum(fill_rows(native.kernels.logits, self._handle, texts, logits))


def _part(part: FittedPart, indexes: list[NgramIndex]) -> dict[str, Any]:
    model, arrays = part.model, part.arrays
    bags = [_bag(part, number, bag, indexes.index(bag.index)) for number, bag in enumerate(part.featurizer.bags)]
    described: dict[str, Any] = {"weight": float(part.weight), "bags": bags}
    if model.get("words", part.type != "naive_bayes"):
        described["encoder"] = _encoder(part)
    if part.type in ("linear", "naive_bayes"):
        return described | {"bias": _floats(arrays["bias" if part.type == "linear" else "prior"])}
    layers = []
    for name in [*(f"hidden.layers.{number}.linear" for number in range(len(model["hidden"]))), "output"]:
        weight = _floats(arrays[f"{name}.weight"])
        layers.append((weight, _floats(arrays[f"{name}.bias"]) if model["bias"] else np.zeros(len(weight), np.float32)))
    return described | {"layers": layers} | {key: model[key] for key in ("activation", "residual", "shortcut")}


def _bag(part: FittedPart, number: int, bag: Bag, index: int) -> dict[str, Any]:
    described: dict[str, Any] = {"index": index, "mean": bag.weighting == "mean", "scale": float(bag.scale)}
    if bag.importance is not None:
        described["importance"] = _floats(bag.importance)
    if part.type != "naive_bayes":
        return described | {"table": _table(part.arrays[f"bags.{number}.weight"])}
    counts = {name: part.arrays[f"{number}.{name}"] for name in ("labels", "offsets", "gains")}
    return described | counts | {"gains": _floats(counts["gains"]), "unseen": _floats(part.arrays["unseen"])}


def _encoder(part: FittedPart) -> dict[str, Any]:
    featurizer, arrays = part.featurizer, part.arrays
    described: dict[str, Any] = {"vocabulary": featurizer.vocabulary.hashes, "table": _table(arrays["words.weight"])}
    if "embedding" in part.model and arrays["words.weight"].shape[-1] != part.model["embedding"]["dim"]:
        raise ValueError("the word table has the wrong width")
    if featurizer.subwords is not None:
        described["subwords"] = featurizer.subwords.handle
    if part.type != "cnn":
        return described | {"pooling": [_POOLINGS.index(how) for how in part.model.get("pooling", ["sum"])]}
    slots, filters, dim = arrays["encoder.weight"].shape
    weight = _floats(arrays["encoder.weight"]).reshape(slots * filters, dim)
    return described | {"widths": part.model["widths"], "filters": weight, "bias": _floats(arrays["encoder.bias"])}


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _table(array: Array) -> Array:
    """C++17 has no float16."""
    return np.ascontiguousarray(array).view(np.uint16) if array.dtype == np.float16 else _floats(array)
