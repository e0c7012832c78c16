"""A trained classifier, and its predictions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .errors import TextnnError
from .explanation import Evidence, evidence_for
from .heads import Head, Number, SeveralLabels, by_head
from .inputs import as_strings, one_string
from .logits import Scorer, forward_blocks
from .ragged import Array
from .run import Forward, Run


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str | None
    """The likeliest label, or None when its probability is under the threshold, or the head gives a number."""
    probability: float | None
    probabilities: dict[str, float] | None = None
    """With `top_k`: the likeliest labels, best first."""
    labels: list[str] | None = None
    """From a multi-label head: all the labels that reach their thresholds, best first."""
    explanation: list[Evidence] | None = None
    """With `explain`: the words for and against the likeliest label, the strongest for it first."""
    heads: dict[str, "Prediction"] | None = None
    """With several heads: a prediction for each. The other fields are then the first head's."""
    value: float | None = None
    """From a number head."""


class Classifier:
    """A trained classifier. Threads can share it, and it pickles."""

    def __init__(self, run: Run) -> None:
        self._run, self._scorer = run, Scorer(run)

    def __repr__(self) -> str:
        return f"<textnn classifier: {self._run.kinds}, {len(self.labels):,} labels>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._run,), {k: v for k, v in vars(self).items() if not k.startswith("_")}

    @property
    def labels(self) -> list[str]:
        """The labels of the first head."""
        return list(self._run.heads[0].labels)

    def predict(
        self,
        texts: str | Iterable[str],
        *,
        top_k: int | Literal["all"] | None = None,
        threshold: float | None = None,
        explain: bool = False,
        tags: Iterable[str] | None = None,
    ) -> list[Prediction]:
        """One prediction for each text. `tags` is for a model that was trained with `data.tags`."""
        if not (top_k is None or top_k == "all" or (isinstance(top_k, int | np.integer) and top_k >= 1)):
            raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or all.")
        if threshold is not None and not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
            raise TextnnError(f"the threshold is {threshold}. Give a probability from 0 to 1.")
        run = self._run
        strings, tagged = self._strings(texts, tags)
        found: list[list[Prediction]] = [[] for _ in run.heads]
        for block in self._scorer.blocks(strings, tagged):
            for own, head, logits in zip(found, run.heads, by_head(block, run.heads), strict=True):
                own += _predictions(head, logits, len(head.labels) if top_k == "all" else top_k, threshold)
        for row in range(len(strings)) if explain else ():
            reasons = evidence_for(self._scorer, strings[row], None if tagged is None else tagged[row])
            for own, evidence in zip(found, reasons, strict=True):
                own[row] = replace(own[row], explanation=evidence)
        if len(run.heads) == 1:
            return found[0]
        names = [head.name for head in run.heads]
        return [replace(row[0], heads=dict(zip(names, row, strict=True))) for row in zip(*found, strict=True)]

    def probabilities(self, texts: str | Iterable[str], *, tags: Iterable[str] | None = None) -> Array:
        """(texts, labels): a column for each of `labels`. A number head's one column holds its values."""
        return self.head_probabilities(*self._strings(texts, tags))[0]

    def head_probabilities(self, texts: list[str], tags: list[str] | None = None) -> list[Array]:
        """The same for each head, for texts that a reader has already checked."""
        heads = self._run.heads
        logits = by_head(self._scorer(texts, tags), heads)
        return [head.probabilities(own) for head, own in zip(heads, logits, strict=True)]

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the first part reads."""
        return self._run.tokenizers[0].read(one_string(text, self._run.max_text_chars))

    def embed(self, texts: str | Iterable[str], *, tags: Iterable[str] | None = None) -> Array:
        """(texts, width): the encoder's vectors. Those of a mix's networks stand side by side."""
        strings, tagged = self._strings(texts, tags)
        blocks = forward_blocks([self._embed], strings or [""], tagged if strings else [""])
        return np.concatenate(list(blocks))[: len(strings)]

    @cached_property
    def _embed(self) -> Forward:
        run = self._run
        networks = [part for part in run.parts if "embedding" in part.model]
        if not networks:
            raise TextnnError(f"a {run.parts[0].type} model has no encoder. Train a dan or a cnn for vectors.")
        return run.require_backend("embed").embed(networks, self._scorer.outputs)

    def _strings(self, texts: str | Iterable[str], tags: Iterable[str] | None) -> tuple[list[str], list[str] | None]:
        return as_strings(texts, self._run.max_text_chars), None if tags is None else as_strings(tags)


def _predictions(head: Head, logits: Array, top_k: int | None, threshold: float | None) -> list[Prediction]:
    probabilities, names = head.probabilities(logits), head.labels
    if isinstance(head, Number):
        if top_k is not None or threshold is not None:
            raise TextnnError("this model gives a number, with no labels to rank or cut. Remove top_k and threshold.")
        return [Prediction(None, None, value=value) for value in probabilities[:, 0].tolist()]
    ids, several = head.best(probabilities), isinstance(head, SeveralLabels)
    best = zip(ids.tolist(), probabilities[np.arange(len(ids)), ids].tolist(), strict=True)
    least = threshold or 0.0
    if top_k is None and not several:
        return [Prediction(names[label] if p >= least else None, p) for label, p in best]
    chosen = head.chosen(probabilities) if threshold is None else probabilities >= threshold
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    return [
        Prediction(
            names[label] if p >= least else None,
            p,
            None if top_k is None else {names[i]: float(row[i]) for i in order[:top_k]},
            [names[i] for i in order[given[order]]] if several else None,
        )
        for (label, p), row, order, given in zip(best, probabilities, ranked, chosen, strict=True)
    ]
