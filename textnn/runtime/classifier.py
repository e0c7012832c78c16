from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch

from textnn.corpus import inputs
from textnn.corpus.evaluation import figures_on
from textnn.models.classifiers import Network
from textnn.runtime.errors import TextnnError
from textnn.runtime.explanation import Evidence, evidence_for
from textnn.runtime.heads import Head, by_head
from textnn.runtime.logits import batches, logit_blocks, tokenize
from textnn.runtime.ragged import Array
from textnn.runtime.run import Run


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str | None
    """The likeliest label, or None when its probability is under the threshold."""
    probability: float
    probabilities: dict[str, float] | None = None
    """With `top_k`: the likeliest labels, best first."""
    labels: list[str] | None = None
    """From a multi-label head: all the labels that reach their thresholds, best first."""
    explanation: list[Evidence] | None = None
    """With `explain`: the words for and against the likeliest label, the strongest for it first."""
    heads: dict[str, "Prediction"] | None = None
    """With several heads: a prediction for each. The other fields are then the first head's."""


class Classifier:
    """A trained classifier. Threads can share it, and it pickles."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def __repr__(self) -> str:
        kinds = " + ".join(part.model.type for part in self._run.config.parts)
        return f"<textnn classifier: {kinds}, {len(self.labels):,} labels>"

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
        if threshold is not None and not 0 <= threshold <= 1:
            raise TextnnError(f"the threshold is {threshold}. Give a probability from 0 to 1.")
        run = self._run
        strings = inputs.as_strings(texts)
        tagged = None if tags is None else inputs.as_strings(tags)
        tokens = tokenize(run, strings, tagged)
        inputs.warn_if_truncated(tokens.truncated)
        found: list[list[Prediction]] = [[] for _ in run.heads]
        for block in logit_blocks(run, tokens):
            for own, head, logits in zip(found, run.heads, by_head(block, run.heads), strict=True):
                own += _predictions(head, logits, len(head.labels) if top_k == "all" else top_k, threshold)
        for row in range(len(strings)) if explain else ():
            reasons = evidence_for(run, strings[row].as_py(), None if tagged is None else tagged[row].as_py())
            for own, evidence in zip(found, reasons, strict=True):
                own[row] = replace(own[row], explanation=evidence)
        if len(run.heads) == 1:
            return found[0]
        names = [head.name for head in run.heads]
        return [replace(row[0], heads=dict(zip(names, row, strict=True))) for row in zip(*found, strict=True)]

    @torch.no_grad()
    def embed(self, texts: str | Iterable[str], *, tags: Iterable[str] | None = None) -> Array:
        """(texts, width): the encoder's vectors. Those of a mix's networks stand side by side."""
        run = self._run
        networks = {place: part.model for place, part in enumerate(run.parts) if isinstance(part.model, Network)}
        if not networks:
            raise TextnnError(f"a {run.config.model.type} model has no encoder. Train a dan or a cnn for vectors.")
        tokens = tokenize(run, inputs.as_strings(texts), None if tags is None else inputs.as_strings(tags))
        blocks = [np.zeros((0, sum(network.width for network in networks.values())), np.float32)]
        for batch in batches(run, tokens):
            blocks.append(np.hstack([network.embed(batch[place]).cpu() for place, network in networks.items()]))
        return np.concatenate(blocks)

    def evaluate(self, data: object) -> dict[str, Any]:
        """What `textnn eval --json` prints, for anything that `textnn.train` reads."""
        return figures_on(self._run, data)


def _predictions(head: Head, logits: Array, top_k: int | None, threshold: float | None) -> list[Prediction]:
    probabilities, names = head.probabilities(logits), head.labels
    best = zip(probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1).tolist(), strict=True)
    least = threshold or 0.0
    if top_k is None and not head.multi_label:
        return [Prediction(names[label] if p >= least else None, p) for label, p in best]
    chosen = head.chosen(probabilities) if threshold is None else probabilities >= threshold
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    return [
        Prediction(
            names[label] if p >= least else None,
            p,
            None if top_k is None else {names[i]: float(row[i]) for i in order[:top_k]},
            [names[i] for i in order[given[order]]] if head.multi_label else None,
        )
        for (label, p), row, order, given in zip(best, probabilities, ranked, chosen, strict=True)
    ]
