"""How like a model's own texts a text is. Confidence alone misses most foreign texts where there are few labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from .errors import TextnnError
from .heads import Head
from .ngrams import NgramKind, word_hashes
from .ragged import Array, Ragged
from .roles import places_in
from .run import Run
from .tokenizer import Tokenizer, TokenizerSettings

WORDS = Tokenizer(TokenizerSettings(max_tokens=512, normalize=True))
_NGRAMS = NgramKind(True, (1, 2))
_PREFIX = "familiarity."


def ngrams_of(texts: list[str]) -> Ragged:
    """Each text's words and pairs of words, by short hashes."""
    tokens = WORDS(texts).head(WORDS.config.max_tokens)
    ngrams = _NGRAMS.hashes(tokens.texts.renumber(word_hashes(tokens.lexicon)))
    ngrams = ngrams.keep(ngrams.ids != 0)
    return Ragged(short_hashes(ngrams.ids), ngrams.offsets)


def short_hashes(hashes: Array) -> Array:
    return (hashes >> np.uint64(32)).astype(np.uint32)


def confidence_in(heads: Sequence[Head], probabilities: Sequence[Array]) -> Array:
    """For each row, the product of the heads' greatest probabilities. A number has none."""
    greatest = [own.max(axis=1) for head, own in zip(heads, probabilities, strict=True) if head.gives_labels]
    return np.prod([np.ones(len(probabilities[0])), *greatest], axis=0)


@dataclass(frozen=True)
class Familiarity:
    keys: Array
    """The sorted hashes of the training rows' n-grams."""
    commonness: Array
    """For each, in tenths, the logarithm of one more than the number of texts that have it."""
    confidences: Array
    """Of the validation rows, in order. So are the next two."""
    usual: Array
    """The mean commonness of a text's n-grams."""
    scores: Array

    @staticmethod
    def is_kept_by(run: Run) -> bool:
        return _PREFIX + "keys" in run.arrays

    @staticmethod
    def of(run: Run, asker: str) -> "Familiarity":
        if not Familiarity.is_kept_by(run):
            raise TextnnError(
                f"{asker} needs to know what this model's own texts are like, and the run has not kept that. "
                "Train it again with this version of textnn, and with some validation rows."
            )
        return Familiarity(*(run.arrays[_PREFIX + field.name] for field in fields(Familiarity)))

    def as_arrays(self) -> dict[str, Array]:
        return {_PREFIX + name: array for name, array in vars(self).items()}

    def __call__(self, texts: list[str], confidences: Array) -> Array:
        """The share of the validation rows that were stranger than each text."""
        return self.of_scores(self.score(self.mean_commonness(texts), confidences))

    def of_scores(self, scores: Array) -> Array:
        return _share_under(self.scores, scores)

    def mean_commonness(self, texts: list[str]) -> Array:
        ngrams = ngrams_of(texts)
        values = np.append(self.commonness, 0).astype(np.float32)[places_in(self.keys, ngrams.ids)]
        return (ngrams.sums(values) / ngrams.lengths.clip(min=1)).astype(np.float32)

    def score(self, usual: Array, confidences: Array) -> Array:
        """The product of a text's two percentiles."""
        shares = _share_under(self.usual, usual), _share_under(self.confidences, confidences.astype(np.float32))
        least = 0.5 / len(self.usual)
        return ((shares[0] + least) * (shares[1] + least)).astype(np.float32)


def _share_under(ordered: Array, values: Array) -> Array:
    """Half of the ties count."""
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(ordered))
