"""The parts that the kernels cover, described to them. Their twins are the torch modules."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import native
from .features import Bag
from .ragged import Array
from .run import FittedPart
from .threads import in_shares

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

    def __init__(self, parts: Sequence[FittedPart], outputs: int) -> None:
        self._outputs = outputs
        tokenizer = parts[0].featurizer.tokenizer
        most = min(tokenizer.config.max_tokens or sys.maxsize, sys.maxsize)
        self.handle = native.kernels.classifier(tokenizer.handle, most, [_part(part) for part in parts], outputs)

    def __call__(self, texts: list[str], tags: list[str] | None = None) -> tuple[Array, int]:
        return compiled_logits(self.handle, texts, self._outputs)


def compiled_logits(model: object, texts: list[str], outputs: int) -> tuple[Array, int]:
    """Those of a model of the kernels, and how many texts `max_tokens` cut short."""
    logits = np.empty((len(texts), outputs), np.float32)
    return logits, sum(in_shares(lambda rows: native.kernels.logits(model, texts[rows], logits[rows]), texts))


def _part(part: FittedPart) -> dict[str, Any]:
    model, arrays = part.model, part.arrays
    bags = [_bag(part, number, bag) for number, bag in enumerate(part.featurizer.bags)]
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


def _bag(part: FittedPart, number: int, bag: Bag) -> dict[str, Any]:
    described = {"index": bag.index.handle, "mean": bag.weighting == "mean", "scale": float(bag.scale)}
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
        return described | {"pooling": part.model.get("pooling", ["sum"])}
    slots, filters, dim = arrays["encoder.weight"].shape
    weight = _floats(arrays["encoder.weight"]).reshape(slots * filters, dim)
    settings = {key: part.model[key] for key in ("widths", "activation")}
    return described | settings | {"filters": weight, "bias": _floats(arrays["encoder.bias"])}


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _table(array: Array) -> Array:
    """C++17 has no float16."""
    return np.ascontiguousarray(array).view(np.uint16) if array.dtype == np.float16 else _floats(array)
