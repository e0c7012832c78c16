"""Drawing tokens from a language model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .errors import TextnnError
from .mixture import Mixture
from .ragged import Array, Ragged
from .vocabulary import LINE_END, UNKNOWN

_MOST_PROBABILITIES = 4_000_000  # at a time
_MOST_CACHES = 32
_BEAM, _LONGEST_ENDING = 64, 32


@dataclass(frozen=True)
class Prefixes:
    """Texts that grow from one prompt, a row each. A token costs the same however long they are."""

    model: Mixture
    log_probs: Array
    """Of every id that could come next."""
    ids: Array
    """The last ones, as far back as a model or the cache looks."""
    keys: Array
    """The cache's keys of those ids, and then of the next one."""
    memories: Sequence[Array | None]

    @staticmethod
    def of(model: Mixture, prompt: list[int]) -> "Prefixes":
        ids, keys = np.array(prompt, np.int32), np.zeros((0, 0), np.float32)
        if cache := model.cache:
            keys = np.zeros((0, len(cache.centre)), np.float32)
            if prompt:
                for states in model.states(ids):
                    keys = np.concatenate([keys, cache.keys(states)])[-cache.size :]
        return Prefixes._after(model, ids[None], keys[None], [None] * len(model.models))

    def extended(self, rows: Array, tokens: Array) -> "Prefixes":
        memories = [None if memory is None else memory[rows] for memory in self.memories]
        return Prefixes._after(self.model, np.column_stack([self.ids[rows], tokens]), self.keys[rows], memories)

    @staticmethod
    def _after(model: Mixture, ids: Array, keys: Array, memories: Sequence[Array | None]) -> "Prefixes":
        log_probs, states, memories = model.step(Ragged(ids.ravel(), np.arange(len(ids) + 1) * ids.shape[1]), memories)
        size = 0
        if cache := model.cache:
            size, key = cache.size, cache.keys(states)[:, None]
            log_probs = cache.next_log_probs(log_probs, (keys @ key.swapaxes(1, 2))[..., 0], ids[:, -size:])
            keys = np.concatenate([keys, key], axis=1)[:, -size:]
        return Prefixes(model, log_probs, ids[:, -max(model.reach, size) :], keys, memories)


def word_endings(model: Mixture, prompt: list[int], inside: Array) -> Iterator[tuple[list[int], float]]:
    """A beam search for the ids that finish a word, and their probabilities. `inside` marks the ids that can."""
    prefixes, endings, so_far = Prefixes.of(model, prompt), [list[int]()], np.ones(1)
    for _ in range(_LONGEST_ENDING):
        joint = so_far[:, None] * np.exp(prefixes.log_probs)
        yield from zip(endings, (joint @ ~inside).tolist(), strict=True)
        joint *= inside
        rows, tokens = np.unravel_index(np.argsort(-joint, axis=None)[: min(_BEAM, inside.sum())], joint.shape)
        if not len(rows):
            return
        endings = [[*endings[row], token] for row, token in zip(rows.tolist(), tokens.tolist(), strict=True)]
        prefixes, so_far = prefixes.extended(rows, tokens), joint[rows, tokens]


@dataclass(frozen=True)
class Sampling:
    lines: int
    max_tokens: int
    temperature: float
    top_k: int | None
    top_p: float | None

    def __post_init__(self) -> None:
        for name in ("lines", "max_tokens", "top_k"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise TextnnError(f"{name} is {getattr(self, name)}. Give a number from 1.")
        if not 0 <= self.temperature < np.inf:
            raise TextnnError(f"the temperature is {self.temperature}. Give 0, for the likeliest token, or more.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise TextnnError(f"top_p is {self.top_p}. Give a share above 0 and at most 1.")

    def continuations(self, model: Mixture, prompt: list[int], count: int, seed: int | None) -> list[list[int]]:
        """The ids that follow the prompt in each sample, without its last line end."""
        random = np.random.default_rng(seed)
        samples = [list[int]() for _ in range(count)]
        step = max(1, _MOST_PROBABILITIES // len(model.vocabulary)) if model.cache is None else _MOST_CACHES
        opening = Prefixes.of(model, prompt)
        for going in (samples[first : first + step] for first in range(0, count, step)):
            prefixes, rows, lines = opening, np.zeros(len(going), np.int64), np.zeros(len(going), np.int64)
            while True:
                tokens = self._draw(prefixes.log_probs[rows], random)
                for sample, token in zip(going, tokens.tolist(), strict=True):
                    sample.append(token)
                lines += tokens == LINE_END
                (unfinished,) = (lines < self.lines).nonzero()
                if not len(unfinished) or len(going[0]) >= self.max_tokens:
                    break
                prefixes = prefixes.extended(rows[unfinished], tokens[unfinished])
                going, rows, lines = [going[row] for row in unfinished], np.arange(len(unfinished)), lines[unfinished]
        return [sample[:-1] if sample[-1] == LINE_END else sample for sample in samples]

    def _draw(self, log_probs: Array, random: np.random.Generator) -> Array:
        log_probs[:, UNKNOWN] = -np.inf  # it has no spelling
        if not self.temperature:
            return log_probs.argmax(axis=1)
        weights = np.exp((log_probs - log_probs.max(axis=1, keepdims=True)) / self.temperature)
        if self.top_k is not None or self.top_p is not None:
            order = np.argsort(-weights, axis=1, kind="stable")
            ranked = np.take_along_axis(weights, order, axis=1)
            ranked[:, self.top_k or ranked.shape[1] :] = 0
            likelier = ranked.cumsum(axis=1) - ranked
            ranked[likelier >= (self.top_p or np.inf) * ranked.sum(axis=1, keepdims=True)] = 0
            np.put_along_axis(weights, order, ranked, axis=1)
        totals = weights.cumsum(axis=1)
        return (totals <= random.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)
