"""The feed-forward language model in NumPy. Its twin is the torch module `NgramLM`, which trains it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .context import by_line, contexts, windows, with_line_ends
from .ngrams import MULTIPLIER
from .ragged import Array, Ragged

DIRECT_WIDTH = 64
_STATES = 512  # at a time
_MOST_LOGITS = 8_000_000
_BAND = 32  # neighbouring places whose decayed sums are one matrix product
_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def decay_weights(decay: list[float], history: int) -> Array:
    """(sums, history): the weight of a word of each age in each decayed sum."""
    decays = np.power.outer(decay if history else [], np.arange(history))
    return decays / np.linalg.norm(decays, axis=1, keepdims=True)


def direct_rows(ids: Array, order: int, table: int, vocabulary: int) -> Array:
    """(places, blocks, orders). An n-gram's hash picks a row, and those from there on hold its weights."""
    hashes, starts = np.zeros(len(ids), np.uint64), []
    for age in range(order):
        hashes = (hashes + ids[:, age].astype(np.uint64) + np.uint64(1)) * MULTIPLIER
        starts.append((hashes >> np.uint64(32)).astype(np.int64))
    return (np.stack(starts, axis=1)[:, None, :] + np.arange(-(-vocabulary // DIRECT_WIDTH))[:, None]) % table


def _gelu(x: Array) -> Array:
    """NumPy has no erf. This is Abramowitz and Stegun's 7.1.26, which is as exact as float32."""
    size = np.abs(x)
    t = 1 / (1 + 0.3275911 / 2**0.5 * size)
    tail = np.zeros_like(t)
    for term in _ERF_SERIES:
        tail += term / 2
        tail *= t
    return np.maximum(x, 0) - size * tail * np.exp(-0.5 * np.square(np.minimum(size, 8)))


def _log_softmax(x: Array) -> Array:
    x = x - x.max(axis=1, keepdims=True)
    return x - np.log(np.exp(x).sum(axis=1, keepdims=True))


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "softmax": lambda x: np.exp(_log_softmax(x)),
    "elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "gelu": _gelu,
    "square": np.square,
}


class NgramNetwork:
    """A place's state is the output layer's input there."""

    def __init__(self, config: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.config = config
        self.arrays = {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
        self.words, self.bias = self.arrays["words.weight"], self.arrays["bias"]
        self.output = self.words if config["tied"] else self.arrays["output.weight"]
        self.decays = decay_weights(config["decay"], config["history"]).astype(np.float32)
        self.reach = max(config["context"], config["history"], config["direct_order"])

    def checked(self, vocabulary: int) -> "NgramNetwork":
        """Arrays that don't fit one another are found here, and not in a later call."""
        if self.step(Ragged.of([[vocabulary - 1]]))[0].shape != (1, vocabulary):
            raise ValueError("the weights don't fit the vocabulary")
        return self

    def log_probs(self, texts: Ragged) -> Array:
        found, done, step = np.empty(len(texts.ids)), 0, max(1, _MOST_LOGITS // len(self.bias))
        for states, recent in self._read(texts):
            for rows in (slice(first, first + step) for first in range(0, len(states), step)):
                logits = self._logits(states[rows], recent[rows])
                logits -= logits.max(axis=1, keepdims=True)
                places = slice(done, done + len(logits))
                found[places] = logits[np.arange(len(logits)), texts.ids[places]]
                found[places] -= np.log(np.exp(logits, out=logits).sum(axis=1))
                done = places.stop
        return found

    def states(self, texts: Ragged) -> Iterator[Array]:
        return (states for states, _ in self._read(texts))

    def step(self, prefixes: Ragged, memory: Array | None = None) -> tuple[Array, Array, Array | None]:
        texts = with_line_ends(prefixes)  # any id will do as the one to predict
        ids, real = contexts(texts, texts.offsets[1:] - 1, self.reach, not self.config["across_lines"])
        ages = slice(self.config["history"])
        states = self._forward(ids, (self.decays * real[:, None, ages]) @ self.words[ids[:, ages]])
        return _log_softmax(self._logits(states, ids)).astype(np.float64), states, None

    def _read(self, texts: Ragged) -> Iterator[tuple[Array, Array]]:
        """The states of all places, a block at a time, and the ids before each."""
        config = self.config
        for piece, skip in windows(texts, self.reach, _STATES):
            piece = piece if config["across_lines"] else by_line(piece)
            places = np.arange(skip, len(piece.ids))
            recent, _ = contexts(piece, places, max(config["context"], config["direct_order"]), cut=False)
            yield self._forward(recent, self._decayed_sums(piece, skip)), recent

    def _decayed_sums(self, texts: Ragged, skip: int) -> Array:
        """(places, sums, dim), from place `skip` on. A band of places shares the vectors of its words."""
        (sums, history), count = self.decays.shape, len(texts.ids) - skip
        if not sums:
            return np.zeros((count, 0, self.words.shape[1]), np.float32)
        places = skip + np.arange(-(-count // _BAND) * _BAND).reshape(-1, _BAND)
        read = places[:, :1] + np.arange(-history, _BAND)  # (bands, width)
        ages = np.arange(_BAND)[:, None] - np.arange(-history, _BAND) - 1  # (band, width)
        weights = self.decays.take(ages, axis=1, mode="clip") * ((ages >= 0) & (ages < history))
        starts = texts.offsets[texts.offsets.searchsorted(places, side="right") - 1]
        real = read[:, None, :] >= starts[:, :, None]  # (bands, band, width)
        found = (weights[:, None] * real) @ self.words[texts.ids.take(read, mode="clip")]
        return found.reshape(sums, places.size, -1).swapaxes(0, 1)[:count]

    def _forward(self, recent: Array, sums: Array) -> Array:
        config = self.config
        vectors = np.concatenate([self.words[recent[:, : config["context"]]], sums], axis=1)
        x = h = vectors.reshape(len(recent), -1)
        for number in range(len(config["hidden"])):
            h = self._layer(f"hidden.layers.{number}", h)
        h = self._norm("hidden.norm", h)
        h = self._linear("project", np.hstack([h, x]) if config["shortcut"] else h)
        if "recall" in self.arrays:
            h = h + np.einsum("psd,sd->pd", sums, self.arrays["recall"].reshape(sums.shape[1:]))
        return h

    def _layer(self, name: str, x: Array) -> Array:
        activate = _ACTIVATIONS[self.config["activation"]]
        x = self._linear(f"{name}.resize", x)
        h = self._linear(f"{name}.linear", self._norm(f"{name}.norm", x))
        if self.config["gated"]:
            a, b = np.split(h, 2, axis=1)
            h = self._linear(f"{name}.merge", activate(np.ascontiguousarray(a)) * b)
        else:
            h = activate(h)
        return x + h if self.config["residual"] and x.shape == h.shape else h

    def _linear(self, name: str, x: Array) -> Array:
        """The identity, where the model has no such layer."""
        if f"{name}.weight" in self.arrays:
            x = x @ self.arrays[f"{name}.weight"].T
            x += self.arrays.get(f"{name}.bias", 0)
        return x

    def _norm(self, name: str, x: Array) -> Array:
        if self.config["layer_norm"]:
            x = x - x.mean(axis=1, keepdims=True)
            x /= np.sqrt(np.einsum("pd,pd->p", x, x) / x.shape[1] + 1e-5)[:, None]
            x *= self.arrays[f"{name}.weight"]
            x += self.arrays[f"{name}.bias"]
        return x

    def _logits(self, states: Array, recent: Array) -> Array:
        logits = states @ self.output.T
        logits += self.bias
        if order := self.config["direct_order"]:
            table = self.arrays["direct.weight"]
            for rows in np.moveaxis(direct_rows(recent, order, len(table), len(self.bias)), 2, 0):
                logits += table[rows].reshape(len(logits), -1)[:, : len(self.bias)]
        return logits
