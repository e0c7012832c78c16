"""Drawing tokens from a language model."""

from dataclasses import dataclass

import numpy as np

from .errors import TextnnError
from .mixture import Mixture
from .ragged import Array, Ragged
from .vocabulary import LINE_END, UNKNOWN

_MOST_PROBABILITIES = 4_000_000  # at a time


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
        step = max(1, _MOST_PROBABILITIES // len(model.vocabulary))
        for going in (samples[first : first + step] for first in range(0, count, step)):
            while going:
                log_probs = model.next_log_probs(Ragged.of([prompt + sample for sample in going]))
                for sample, token in zip(going, self._draw(log_probs, random).tolist(), strict=True):
                    sample.append(token)
                going = [s for s in going if s.count(LINE_END) < self.lines and len(s) < self.max_tokens]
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
