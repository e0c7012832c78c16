"""The parts that the kernels cover, described to them. Their twins are the torch modules."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import native
from .features import Bag
from .inputs import Inputs, rows_of
from .ragged import Array, Ragged
from .run import FittedPart
from .threads import in_shares

MONOTONIC = ("identity", "relu", "tanh", "sigmoid", "elu", "softplus")
"""The activations that may follow max pooling, and not precede it."""


def covers(part: FittedPart) -> bool:
    model = part.model
    if part.type not in ("linear", "dan", "cnn", "naive_bayes") or part.featurizer.tags is not None:
        return False
    if (
        part.type == "cnn"
        and model.get("layers", 1) == 1
        and not (model["pooling"] == ["max"] and model["activation"] in MONOTONIC)
    ):
        return False
    return not (model.get("gated") or model.get("layer_norm") or model.get("activation") == "softmax")


class Engine:
    """The weighted sum of the logits of parts that share a tokenizer. The kernels check every shape and id."""

    def __init__(self, parts: Sequence[FittedPart], outputs: int) -> None:
        self._outputs = outputs
        tokenizer = parts[0].featurizer.tokenizer
        most = min(tokenizer.config.max_tokens or sys.maxsize, sys.maxsize)
        self._roles, self._role_tables = parts[0].featurizer.roles, list(map(_role_tables, parts))
        described = [
            _part(part) | {"given": sum(table.shape[1] for table in (tables[:1] if is_summed else tables))}
            for part, (tables, is_summed) in zip(parts, self._role_tables, strict=True)
        ]
        self.handle = native.kernels.classifier(tokenizer.handle, most, described, outputs)

    def __call__(self, inputs: Inputs) -> tuple[Array, int]:
        if not self._roles:
            return compiled_logits(self.handle, inputs["text"], self._outputs)
        texts = inputs["text"]
        logits = np.empty((len(texts), self._outputs), np.float32)

        def score(rows: slice) -> int:
            return native.kernels.logits_given(
                self.handle, texts[rows], self._given(rows_of(inputs, rows)), logits[rows]
            )

        return logits, sum(in_shares(score, texts))

    def _given(self, inputs: Inputs) -> Array:
        """What the roles' bags give each part, side by side."""
        bags = [bag for role in self._roles for bag in role.bags(inputs)]
        columns = []
        for tables, is_summed in self._role_tables:
            sums = [_bag_sums(table, bag) for table, bag in zip(tables, bags, strict=True)]
            columns += [sum(sums[1:], sums[0])] if is_summed else sums
        return np.hstack(columns)


def compiled_logits(model: object, texts: list[str], outputs: int) -> tuple[Array, int]:
    """Those of a model of the kernels, and how many texts `max_tokens` cut short."""
    logits = np.empty((len(texts), outputs), np.float32)
    return logits, sum(in_shares(lambda rows: native.kernels.logits(model, texts[rows], logits[rows]), texts))


def _role_tables(part: FittedPart) -> tuple[list[Array], bool]:
    """And whether the part adds up their sums, having no layers."""
    places, arrays = range(len(part.featurizer.role_sizes)), part.arrays
    if part.type != "naive_bayes":
        return [_floats(arrays[f"roles.{place}.weight"]) for place in places], part.type == "linear"
    tables = []
    for place in (len(part.featurizer.bags) + place for place in places):
        gains = Ragged(*(arrays[f"{place}.{name}"] for name in ("labels", "offsets", "gains")))
        tables.append(np.tile(_floats(arrays["unseen"]), (len(gains), 1)))
        tables[-1][gains.owners, gains.ids] += gains.weights
    return tables, True


def _bag_sums(table: Array, bags: Ragged) -> Array:
    sums = np.empty((len(bags), table.shape[1]), np.float32)
    native.kernels.sum_bags(table, bags.ids, bags.offsets, bags.weights, sums)
    return sums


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
    if part.model.get("layers", 1) > 1:
        second = _floats(arrays["encoder.second.weight"]), _floats(arrays["encoder.second.bias"])
        settings |= {"second": second, "pooling": part.model["pooling"]}
    return described | settings | {"filters": weight, "bias": _floats(arrays["encoder.bias"])}


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _table(array: Array) -> Array:
    """C++17 has no float16."""
    return np.ascontiguousarray(array).view(np.uint16) if array.dtype == np.float16 else _floats(array)
