"""A bigram language model through latent classes (Saul and Pereira 1997)."""

from typing import Any

import numpy as np
import torch

from textnn.config.language_models import ClassLmConfig
from textnn.config.schema import Part
from textnn.models.family import CountedModule, Family, Learned, Size
from textnn.runtime.context import previous, with_line_ends
from textnn.runtime.features import Featurizer
from textnn.runtime.ragged import Array, Ragged
from textnn.trainer.context import Context, PartData

_PRIOR = 0.5  # imagined occurrences of each word, spread over the classes, so that none is impossible
_BLOCK = 1 << 16


class ClassLM(CountedModule):
    """Saul and Pereira 1997: P(w|v) = Σ P(w|c) P(c|v), fitted to the bigram counts by EM."""

    def __init__(self, config: ClassLmConfig, vocabulary: int) -> None:
        super().__init__()
        self.config, self.size = config, vocabulary

    def count(self, corpus: Ragged) -> None:
        pairs, counts = np.unique(previous(corpus).astype(np.int64) * self.size + corpus.ids, return_counts=True)
        before, words = np.divmod(pairs, self.size)
        bigrams = Ragged(words, np.searchsorted(before, np.arange(self.size + 1)))
        classes, emissions = 0.5 + torch.rand(2, self.size, self.config.classes).numpy()
        self._normalise(classes, emissions)
        for _ in range(self.config.iterations):
            classes, emissions = self.arrays["classes"], self.arrays["emissions"]
            ratios = bigrams.weighted(counts / self._probabilities(before, words)).matrix(self.size)
            self._normalise(classes * (ratios @ emissions), emissions * (ratios.T @ classes))

    def log_probs(self, texts: Ragged) -> Array:
        return np.log(self._probabilities(previous(texts), texts.ids), dtype=np.float64)

    def next_log_probs(self, prefixes: Ragged) -> Array:
        texts = with_line_ends(prefixes)
        last = previous(texts)[texts.offsets[1:] - 1]
        return np.log(self.arrays["classes"][last] @ self.arrays["emissions"].T, dtype=np.float64)

    def _normalise(self, classes: Array, emissions: Array) -> None:
        """Both are (vocabulary, classes): expected counts that become P(c|v) and P(w|c)."""
        classes, emissions = (counts + _PRIOR / self.config.classes for counts in (classes, emissions))
        self.arrays["classes"] = classes / classes.sum(axis=1, keepdims=True)
        self.arrays["emissions"] = emissions / emissions.sum(axis=0, dtype=np.float64).astype(np.float32)

    def _probabilities(self, before: Array, words: Array) -> Array:
        classes, emissions = self.arrays["classes"], self.arrays["emissions"]
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(words), _BLOCK))
        return np.concatenate([np.einsum("nc,nc->n", classes[before[b]], emissions[words[b]]) for b in blocks])


class ClassLmFamily(Family):
    def module(self, config: Any, featurizer: Featurizer, outputs: int) -> ClassLM:
        return ClassLM(config, len(featurizer.vocabulary))

    def size(self, part: Part, data: PartData, context: Context) -> Size:
        """It counts in memory, where a token takes as much as a parameter does in training."""
        assert isinstance(part.model, ClassLmConfig)
        classes = 2, len(data.featurizer.vocabulary), part.model.classes
        return Size({"model.classes": classes, "the text, which kneser_ney would count on disk": (data.corpus.size,)})

    def fit(self, part: Part, data: PartData, context: Context) -> Learned:
        model = self.module(part.model, data.featurizer, 0)
        model.count(data.corpus.running_text(data.featurizer).ids)
        return Learned(model.arrays)


FAMILY = ClassLmFamily()
