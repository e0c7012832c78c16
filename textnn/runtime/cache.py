"""A cache of recent states (Grave et al. 2017): a word that followed a like state not long ago may follow again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .ragged import Array

_MOST_SHARE = 0.5
_MOST_COSINES = 500_000  # at a time


@dataclass(frozen=True)
class Cache:
    """A position weighs exp(sharpness (cosine - 1) - recency distance), and votes for the word that followed it.

    The paper gives the votes a fixed share of the probability. Here its log-odds are offset + slope log(total weight),
    so a cache that holds little, or nothing alike, stays out of the way.
    """

    size: int
    centre: Array
    sharpness: float = 8.0
    recency: float = 0.004
    slope: float = 0.6
    offset: float = -1.0

    @staticmethod
    def of(arrays: dict[str, Array]) -> "Cache | None":
        if "cache.settings" not in arrays:
            return None
        size, *settings = arrays["cache.settings"].tolist()
        return Cache(int(size), arrays["cache.centre"], *settings)

    def arrays(self) -> dict[str, Array]:
        settings = self.size, self.sharpness, self.recency, self.slope, self.offset
        return {"cache.settings": np.array(settings), "cache.centre": self.centre}

    def keys(self, states: Array) -> Array:
        centred = states - self.centre
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12)

    def log_probs(self, own: Array, ids: Array, states: Iterable[Array]) -> Array:
        """From the model's own log-probabilities of one running text."""
        found = [self.mixed(own[places], *recent) for places, *recent in self.recent(ids, states)]
        return np.concatenate(found)

    def recent(self, ids: Array, states: Iterable[Array]) -> Iterator[tuple[Array, Array, Array]]:
        """Some places, and for the positions before each, the oldest first: cosines, and whether its id followed."""
        size = min(self.size, len(ids))
        followers = sliding_window_view(np.concatenate([np.full(size, -1), ids]), size)
        keys, done, step = np.zeros((size, len(self.centre)), np.float32), 0, max(1, _MOST_COSINES // size)
        for some in (block[first : first + step] for block in states for first in range(0, len(block), step)):
            keys = np.concatenate([keys[-size:], self.keys(some)])
            places = np.arange(done, done + len(some))
            # Row i of the products holds its own window from column i, so the windows lie along the diagonal.
            cosines = sliding_window_view((keys[size:] @ keys.T).ravel(), size)[:: len(keys) + 1]
            before = followers[done : done + len(some)]
            if done < size:
                cosines = np.where(before < 0, -np.inf, cosines)
            yield places, cosines, before == ids[places, None]
            done += len(some)

    def mixed(self, own: Array, cosines: Array, hits: Array) -> Array:
        weights, shares, scales = self._weights(cosines)
        return _mixed(own, shares, scales * weights.sum(axis=1, where=hits))

    def next_log_probs(self, own: Array, cosines: Array, followers: Array) -> Array:
        """As `mixed`, for every id that could come next."""
        weights, shares, scales = self._weights(cosines)
        votes = np.zeros(own.shape)
        np.add.at(votes, (np.arange(len(own))[:, None], followers), weights * scales[:, None])
        return _mixed(own, shares[:, None], votes)

    def _weights(self, cosines: Array) -> tuple[Array, Array, Array]:
        """The positions' weights, the share that each row's get together, and the factor that makes it so."""
        weights = cosines * np.float32(self.sharpness)
        weights -= self.sharpness + self.recency * np.arange(cosines.shape[1], 0, -1, dtype=np.float32)
        totals = np.exp(weights, out=weights).sum(axis=1).astype(np.float64)
        odds = np.exp(self.offset) * totals**self.slope * (totals > 0)
        shares = _MOST_SHARE * odds / (1 + odds)
        return weights, shares, shares / np.where(totals > 0, totals, 1)


def _mixed(own: Array, shares: Array, votes: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.logaddexp(own + np.log1p(-shares), np.log(votes))
