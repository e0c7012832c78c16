"""A trained classifier, and its predictions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any, Literal, SupportsFloat

import numpy as np

from . import native
from .errors import TextnnError
from .explanation import Evidence, evidence_for
from .heads import Head, OneLabel, SeveralLabels, by_head
from .inputs import as_strings, one_string
from .logits import Scorer, forward_blocks
from .progress import counted
from .ragged import Array
from .results import Results, head_results, records
from .run import Forward, Run
from .similar import SimilarWords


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


class Classifier(SimilarWords):
    """A trained classifier. Threads can share it, and it pickles."""

    def __init__(self, run: Run) -> None:
        self._run, self._scorer = run, Scorer(run)
        head, *others = run.heads
        self._answer = None if others or native.kernels is None else _compiled_answer(head)

    def __repr__(self) -> str:
        gives = "a number" if self._run.heads[0].kind == "number" else counted(len(self.labels), "label")
        return f"<textnn classifier: {self._run.kinds}, {gives}>"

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
        if self._answer and top_k is None and threshold is None and tags is None and not explain:  # the usual call
            predictions: list[Prediction] = []
            for logits in self._scorer.blocks(as_strings(texts, self._run.max_text_chars)):
                predictions += self._answer(logits)
            return predictions
        return _predictions(self.predict_columns(texts, top_k, threshold, explain, tags))

    def predict_columns(
        self,
        texts: str | Iterable[str],
        top_k: int | Literal["all"] | None = None,
        threshold: float | None = None,
        explain: bool = False,
        tags: Iterable[str] | None = None,
    ) -> Results:
        """The same as a list for each field that applies."""
        if not (top_k is None or top_k == "all" or (isinstance(top_k, int | np.integer) and top_k >= 1)):
            raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or all.")
        if threshold is not None and not (isinstance(threshold, SupportsFloat) and 0 <= float(threshold) <= 1):
            raise TextnnError(f"the threshold is {threshold!r}. Give a probability from 0 to 1.")
        heads, threshold = self._run.heads, None if threshold is None else float(threshold)
        strings, tagged = self._strings(texts, tags)
        results: list[Results] = [{} for _ in heads]
        for block in self._scorer.blocks(strings, tagged):
            for columns, head, logits in zip(results, heads, by_head(block, heads), strict=True):
                count = len(head.labels) if top_k == "all" else top_k
                for name, column in head_results(head, head.probabilities(logits), count, threshold).items():
                    columns.setdefault(name, []).extend(column)
        for row in range(len(strings)) if explain else ():
            reasons = evidence_for(self._scorer, strings[row], None if tagged is None else tagged[row])
            for columns, evidence in zip(results, reasons, strict=True):
                columns.setdefault("explanation", []).append(list(map(vars, evidence)))
        if len(heads) == 1:
            return results[0]
        return results[0] | {"heads": {head.name: columns for head, columns in zip(heads, results, strict=True)}}

    def probabilities(self, texts: str | Iterable[str], *, tags: Iterable[str] | None = None) -> Array:
        """(texts, labels): a column for each of `labels`. A number head's one column holds its values."""
        return self.head_probabilities(*self._strings(texts, tags))[0]

    def head_probabilities(self, texts: list[str], tags: list[str] | None = None) -> list[Array]:
        """The same for each head, for texts that a reader has already checked."""
        heads = self._run.heads
        logits = by_head(self._scorer(texts, tags), heads)
        return [head.probabilities(scores) for head, scores in zip(heads, logits, strict=True)]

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
        networks = [part for part in run.parts if "embedding" in part.model or part.type == "transformer"]
        if not networks:
            raise TextnnError(f"a {run.parts[0].type} model has no encoder. Train a dan or a cnn for vectors.")
        return run.require_backend("embed").embed(networks, self._scorer.outputs)

    def _strings(self, texts: str | Iterable[str], tags: Iterable[str] | None) -> tuple[list[str], list[str] | None]:
        return as_strings(texts, self._run.max_text_chars), None if tags is None else as_strings(tags)


def _compiled_answer(head: Head) -> Callable[[Array], Iterable[Prediction]] | None:
    """From logits to predictions in one call, where a kernel covers the head. Its twin is `head_results`."""
    names, thresholds = tuple(head.labels), np.array(head.thresholds or [0.5] * len(head.labels), np.float64)

    def one(logits: Array) -> Iterable[Prediction]:
        return map(Prediction, *native.kernels.likeliest(logits, head.temperature, names))

    def several(logits: Array) -> Iterable[Prediction]:
        labels, probabilities, reached = native.kernels.reaching(logits, head.temperature, names, thresholds)
        return map(Prediction, labels, probabilities, repeat(None), reached)

    if isinstance(head, SeveralLabels):
        return several
    return one if isinstance(head, OneLabel) and not head.thresholds else None


def _predictions(fields: Results) -> list[Prediction]:
    if "explanation" in fields:
        fields = fields | {"explanation": [[Evidence(**word) for word in row] for row in fields["explanation"]]}
    if "heads" in fields:
        fields = fields | {"heads": records({name: _predictions(columns) for name, columns in fields["heads"].items()})}
    absent = [None] * len(fields.get("label", ()))
    return list(map(Prediction, *[fields.get(name, absent) for name in Prediction.__match_args__]))
