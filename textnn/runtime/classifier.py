"""A trained classifier, and its predictions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import native
from .errors import TextnnError
from .explanation import Evidence, evidence_for
from .heads import by_head
from .inputs import as_strings, one_string
from .logits import Scorer, forward_blocks, warn_if_truncated
from .progress import counted
from .ragged import Array
from .results import Results, extend, head_results, records
from .run import Forward, Run
from .similar import SimilarWords
from .threads import in_shares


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
        self._most_labels = max(len(head.labels) for head in run.heads)
        self._gives_number = not all(head.gives_labels for head in run.heads)
        self._heads = [None if native.kernels is None else native.kernels.head(head) for head in run.heads]
        self._model = self._scorer.compiled if len(run.heads) == 1 else None
        """The kernels' model, where one call to them goes from texts to answers."""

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
        count = 0 if top_k is None else _checked_top_k(top_k, self._most_labels)
        if threshold is not None:
            threshold = _checked_threshold(threshold)
        if self._gives_number and (top_k is not None or threshold is not None):
            raise TextnnError("this model gives a number, with no labels to rank or cut. Remove top_k and threshold.")
        if self._model and tags is None and not explain:
            return self._compiled_columns(as_strings(texts, self._run.max_text_chars), count, threshold)
        strings, tagged = self._strings(texts, tags)
        results = self._columns_by_head(strings, tagged, count, threshold)
        if explain:
            for row, text in enumerate(strings):
                reasons = evidence_for(self._scorer, text, None if tagged is None else tagged[row])
                for columns, evidence in zip(results, reasons, strict=True):
                    columns.setdefault("explanation", []).append(list(map(vars, evidence)))
        heads = self._run.heads
        if len(heads) == 1:
            return results[0]
        return results[0] | {"heads": {head.name: columns for head, columns in zip(heads, results, strict=True)}}

    def _compiled_columns(self, texts: list[str], top_k: int, threshold: float | None) -> Results:
        answer, model, head = native.kernels.answer_texts, self._model, self._heads[0]
        if len(texts) == 1:  # sharing out would take a good part of its time
            columns, truncated = answer(model, head, texts, top_k, threshold)
        else:
            columns, truncated = {}, 0
            for more, cut in in_shares(lambda rows: answer(model, head, texts[rows], top_k, threshold), texts):
                extend(columns, more)
                truncated += cut
        warn_if_truncated(truncated)
        return columns

    def _columns_by_head(
        self, texts: list[str], tags: list[str] | None, top_k: int, threshold: float | None
    ) -> list[Results]:
        heads = self._run.heads
        results: list[Results] = [{} for _ in heads]
        for block in self._scorer.blocks(texts, tags):
            for columns, head, compiled, logits in zip(results, heads, self._heads, by_head(block, heads), strict=True):
                if compiled:
                    count = min(top_k, len(head.labels))
                    extend(columns, native.kernels.answer_logits(compiled, logits, count, threshold))
                else:
                    extend(columns, head_results(head, head.probabilities(logits), top_k or None, threshold))
        return results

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


def _checked_top_k(top_k: int | Literal["all"], labels: int) -> int:
    if isinstance(top_k, (int, np.integer)) and top_k >= 1:
        return int(top_k) if top_k < labels else labels
    if top_k == "all":
        return labels
    raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or all.")


def _checked_threshold(threshold: float) -> float:
    if not (hasattr(threshold, "__float__") and 0 <= float(threshold) <= 1):
        raise TextnnError(f"the threshold is {threshold!r}. Give a probability from 0 to 1.")
    return float(threshold)


def _predictions(fields: Results) -> list[Prediction]:
    if "explanation" in fields:
        fields = fields | {"explanation": [[Evidence(**word) for word in row] for row in fields["explanation"]]}
    if "heads" in fields:
        fields = fields | {"heads": records({name: _predictions(columns) for name, columns in fields["heads"].items()})}
    names, rows = Prediction.__match_args__, len(fields.get("label", ()))
    if native.kernels is not None:
        return native.kernels.instances(Prediction, names, fields, rows)
    return list(map(Prediction, *[fields.get(name, [None] * rows) for name in names]))
