"""A back-off n-gram model, as Kneser-Ney counting or an ARPA file gives it.

Order n has the arrays `n.keys`, `n.log_probs` and `n.backoffs`. An n-gram's key is `prefix * base + word`, where
`prefix` is the place of its first n - 1 words among the sorted keys of the order below. A unigram's place is its id.
The start of a line is one more word, after the vocabulary.
"""

import numpy as np

from .context import by_line, windows, with_line_ends
from .ragged import Array, Ragged, spans

_BLOCK = 1 << 20


class BackoffModel:
    """P(w | h) is the entry for h w if there is one, and else h's back-off times P(w | h less its first word)."""

    def __init__(self, arrays: dict[str, Array], order: int, vocabulary: int) -> None:
        self.arrays, self.order, self.start, self.base = arrays, order, vocabulary, vocabulary + 1

    def checked(self) -> "BackoffModel":
        """Arrays that don't fit one another are found here, and not in a later call."""
        for n, (keys, log_probs, backoffs) in enumerate(self.orders(), 1):
            if (
                keys.dtype != np.int64
                or log_probs.shape != keys.shape
                or (n < self.order and backoffs.shape != keys.shape)
            ):
                raise ValueError(f"the arrays of order {n} differ in size")
        return self

    def orders(self) -> list[tuple[Array, Array, Array]]:
        """The keys, log-probabilities and back-offs of each. The highest has no back-offs."""
        implied: dict[str, Array] = {"1.keys": np.arange(self.base), f"{self.order}.backoffs": np.zeros(0, np.float32)}
        arrays = implied | self.arrays
        return [
            (arrays[f"{n}.keys"], arrays[f"{n}.log_probs"], arrays[f"{n}.backoffs"]) for n in range(1, self.order + 1)
        ]

    def log_probs(self, texts: Ragged) -> Array:
        return np.concatenate([self._log_probs(piece)[skip:] for piece, skip in windows(texts, self.order, _BLOCK)])

    def next_log_probs(self, prefixes: Ragged) -> Array:
        texts = with_line_ends(prefixes)
        words = self._marked(texts)
        targets = np.flatnonzero(words != self.start)[texts.offsets[1:] - 1]
        log_probs = np.tile(self.arrays["1.log_probs"][:-1].astype(np.float64), (len(texts), 1))
        for n in range(2, self.order + 1):
            rows = np.flatnonzero(targets >= n - 1)
            contexts = self.places(words[targets[rows, None] + np.arange(1 - n, 0)])
            rows, contexts = rows[contexts >= 0], contexts[contexts >= 0]
            keys = self.arrays[f"{n}.keys"]
            firsts, ends = np.searchsorted(keys, [contexts * self.base, (contexts + 1) * self.base])
            seen = spans(firsts, ends - firsts)
            log_probs[rows] += self.arrays[f"{n - 1}.backoffs"][contexts, None]
            log_probs[np.repeat(rows, ends - firsts), keys[seen] % self.base] = self.arrays[f"{n}.log_probs"][seen]
        return log_probs

    def places(self, ngrams: Array) -> Array:
        """Where each row of ids stands in its order, or -1."""
        places = ngrams[:, 0].astype(np.int64)
        for block in (slice(first, first + _BLOCK) for first in range(0, len(ngrams), _BLOCK)):
            for n in range(2, ngrams.shape[1] + 1):
                places[block] = self._find(n, places[block], ngrams[block, n - 1])
        return places

    def _log_probs(self, texts: Ragged) -> Array:
        words = self._marked(texts)
        log_probs = self.arrays["1.log_probs"][words].astype(np.float64)
        continues = np.append(words != self.start, False)
        places, ngrams = np.arange(len(words)), words  # where a known n-gram ends, and which it is
        for n in range(2, self.order + 1):
            going_on = continues[places + 1]
            places, prefixes = places[going_on] + 1, ngrams[going_on]
            log_probs[places] += self.arrays[f"{n - 1}.backoffs"][prefixes]
            ngrams = self._find(n, prefixes, words[places])
            places, ngrams = places[ngrams >= 0], ngrams[ngrams >= 0]
            log_probs[places] = self.arrays[f"{n}.log_probs"][ngrams]
        return log_probs[continues[:-1]]

    def _marked(self, texts: Ragged) -> Array:
        return np.insert(texts.ids.astype(np.int64), by_line(texts).offsets[:-1], self.start)

    def _find(self, n: int, prefixes: Array, words: Array) -> Array:
        keys, wanted = self.arrays[f"{n}.keys"], prefixes * self.base + words
        order = np.argsort(wanted)  # a search in sorted order stays in the cache
        places = np.empty_like(order)
        places[order] = np.searchsorted(keys, wanted[order])
        return np.where(len(keys) and keys.take(places, mode="clip") == wanted, places, -1)
