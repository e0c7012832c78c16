"""A run's language models as one: their probabilities averaged, with the cache and the normalisers that it has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, cast

import numpy as np

from .backoff import BackoffModel
from .cache import Cache
from .context import previous, with_line_ends
from .ngram_lm import NgramNetwork
from .ngrams import MULTIPLIER
from .ragged import Array, Ragged
from .run import FittedPart, Run
from .spelling import Spelling
from .vocabulary import RESERVED, UNKNOWN

NETWORKS = ("ngram_lm", "rnn_lm")
_CODES = 4096  # at a time


class Counted(Protocol):
    """A language model. It reads rows of ids: each row starts with an empty context, and holds its line ends."""

    def log_probs(self, texts: Ragged) -> Array:
        """The log-probability of each id, given those before it in its row."""

    def next_log_probs(self, prefixes: Ragged) -> Array:
        """(rows, vocabulary): the log-probability of every id that could follow each row."""


class Network(Protocol):
    """One that has a state at each place: the input of its output layer."""

    def log_probs(self, texts: Ragged) -> Array: ...

    def states(self, texts: Ragged) -> Iterator[Array]:
        """Those that predict the ids, a block at a time."""

    def step(self, prefixes: Ragged, memory: Array | None) -> tuple[Array, Array, Array | None]:
        """The log-probabilities and the state after each row, and a memory with which only one more id need be read."""


@dataclass(frozen=True)
class LineScores:
    """The fields are for each line, whose end counts as a token."""

    log_probs: Array
    """Of the tokens, with every unknown word as the one unknown token."""
    spelling: Array
    """The log-probability of how the unknown words are spelt."""
    tokens: Array
    unknown: Array


class Mixture:
    def __init__(self, run: Run) -> None:
        self.parts, self.arrays = run.parts, run.arrays
        self.tokenizer = run.tokenizers[0]
        self.vocabulary = run.parts[0].featurizer.vocabulary
        self.models = [_predictor(run, part) for part in run.parts]
        self.networks = {n: cast(Network, self.models[n]) for n, part in enumerate(run.parts) if part.type in NETWORKS}
        self._normalised = [n for n in self.networks if f"normaliser.{n}.inner" in run.arrays]
        self.cache = Cache.of(run.arrays)
        self.across_lines = self.cache is not None or any(part.model.get("across_lines") for part in run.parts)
        keys = ("order", "context", "history", "direct_order")
        self.reach = max(part.model.get(key, 1) for part in run.parts for key in keys)
        """How many of the last ids `step` needs, beside its memories."""

    def log_probs(self, texts: Ragged, fast: bool = False) -> Array:
        """Without the cache. With `fast`, a network's normaliser stands in for its softmax."""
        estimated = self._normalised if fast else []
        return self._averaged(
            [self._estimate(n, texts) if n in estimated else m.log_probs(texts) for n, m in enumerate(self.models)]
        )

    def describe_fast(self) -> str:
        if self._normalised:
            return "These scores are estimates: a learned normaliser stands in for the softmax"
        return "These scores are exact: only a newly trained network with a large vocabulary has a faster estimate"

    def running_log_probs(self, ids: Array) -> Array:
        """Of one running text, with the cache."""
        log_probs = self.log_probs(one_row(ids))
        return log_probs if self.cache is None else self.cache.log_probs(log_probs, ids, self.states(ids))

    def score_lines(self, lines: list[str], running: bool) -> LineScores:
        """Score each line alone, or all as running text."""
        tokens = self.tokenizer(lines)
        ids = with_line_ends(self.vocabulary.encode(tokens))
        log_probs = self.running_log_probs(ids.ids) if running else self.log_probs(ids)
        spelling = tokens.texts.sums(self.spelling.of_unknown(tokens.lexicon)[tokens.texts.ids])
        return LineScores(ids.sums(log_probs), spelling, ids.lengths, ids.sums((ids.ids == UNKNOWN).astype(np.int64)))

    @cached_property
    def unigrams(self) -> Array:
        """Each id's log-frequency. A run of format 1 has none, but its ids are by frequency, so Zipf's law serves."""
        ranks = np.arange(len(self.vocabulary)).clip(min=RESERVED)
        return self.arrays.get("unigrams", -np.log(ranks * (1 / ranks).sum()).astype(np.float32))

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.vocabulary)

    def next_log_probs(self, prefixes: Ragged) -> Array:
        """Without the cache."""
        return self.step(prefixes, [None] * len(self.models))[0]

    def step(self, prefixes: Ragged, memories: Sequence[Array | None]) -> tuple[Array, Array, list[Array | None]]:
        steps = [
            self.networks[number].step(prefixes, memory)
            if number in self.networks
            else (cast(Counted, model).next_log_probs(prefixes), None, None)
            for number, (model, memory) in enumerate(zip(self.models, memories, strict=True))
        ]
        states = next((states for _, states, _ in steps if states is not None), None)
        if states is None:
            texts = with_line_ends(prefixes)
            states = _codes(previous(texts)[texts.offsets[1:] - 1])
        return self._averaged([step[0] for step in steps]), states, [step[2] for step in steps]

    def states(self, ids: Array) -> Iterator[Array]:
        """What the cache compares: the first network's states, or else a code of the word before."""
        for network in self.networks.values():
            return network.states(one_row(ids))
        before = previous(one_row(ids))
        return (_codes(before[first : first + _CODES]) for first in range(0, len(ids), _CODES))

    def target_logits(self, number: int, states: Array, targets: Array) -> Array:
        part = self.parts[number]
        output = part.arrays["words.weight" if part.model["tied"] else "output.weight"]
        return np.einsum("pd,pd->p", states, output[targets]) + part.arrays["bias"][targets]

    def _estimate(self, number: int, texts: Ragged) -> Array:
        inner, outer = (self.arrays[f"normaliser.{number}.{name}"] for name in ("inner", "outer"))
        found, done = np.empty(len(texts.ids)), 0
        for states in self.networks[number].states(texts):
            places = slice(done, done + len(states))
            found[places] = self.target_logits(number, states, texts.ids[places]) - log_sums(states, inner, outer)
            done = places.stop
        return np.minimum(found, 0)

    def _averaged(self, log_probs: list[Array]) -> Array:
        if len(log_probs) == 1:
            return log_probs[0]
        return np.logaddexp.reduce([own + np.log(p.weight) for own, p in zip(log_probs, self.parts, strict=True)])


def log_sums(states: Array, inner: Array, outer: Array) -> Array:
    """A normaliser's estimate of the log of the softmax's sum. It has one hidden layer, and a bias is a last row."""
    hidden = states @ inner[:-1]
    hidden += inner[-1]
    return np.maximum(hidden, 0, out=hidden) @ outer[:-1] + outer[-1]


def one_row(ids: Array) -> Ragged:
    return Ragged(ids, np.array([0, len(ids)]))


def _predictor(run: Run, part: FittedPart) -> Counted | Network:
    size = len(part.featurizer.vocabulary)
    if part.type == "kneser_ney":
        return BackoffModel(part.arrays, part.model["order"], size).checked()
    if part.type == "ngram_lm" and not (run.backend and run.backend.serves_all):
        return NgramNetwork(part.model, part.arrays).checked(size)
    return run.require_backend(part.type).module(part)


def _codes(ids: Array) -> Array:
    """32 bits of a hash, so that a word is like itself and unlike the others."""
    hashes = (ids.astype(np.uint64) + np.uint64(1)) * MULTIPLIER
    hashes = (hashes ^ hashes >> np.uint64(32)) * MULTIPLIER
    return (hashes[:, None] >> np.arange(32, 64, dtype=np.uint64) & np.uint64(1)).astype(np.float32)
