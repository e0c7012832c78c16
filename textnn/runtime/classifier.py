"""A trained classifier, and its predictions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from . import native
from .errors import TextnnError
from .explanation import Evidence, evidence_for
from .familiarity import Familiarity, confidence_in
from .heads import by_head
from .inputs import Inputs, as_inputs, one_string, rows_of
from .logits import Scorer, forward_blocks, warn_if_truncated
from .progress import counted, listing
from .ragged import Array
from .results import Results, extend, head_results, records, withdraw
from .run import Forward, Run
from .similar import SimilarWords
from .threads import in_shares

Texts = str | Iterable[str] | Mapping[str, Any] | Iterable[Mapping[str, Any]]
"""Plain texts, or records with the run's columns: dictionaries, or a table such as a DataFrame."""
TopK = int | Literal["all"] | None


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str | None
    """The likeliest label. It is None under the threshold, for a text that is rejected, and from a number head."""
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
    familiarity: float | None = None
    """With `reject`: the share of the validation rows that were stranger than this text."""
    deferred: bool | None = None
    """With `fallback`: whether this is the other model's answer."""


class Classifier(SimilarWords):
    """A trained classifier. Threads can share it, and it pickles."""

    def __init__(self, run: Run) -> None:
        self._run, self._scorer = run, Scorer(run)
        self._most_labels = max(len(head.labels) for head in run.heads)
        self._gives_number = not all(head.gives_labels for head in run.heads)
        self._heads = [None if native.kernels is None else native.kernels.head(head) for head in run.heads]
        self._thresholds = [head.kept_threshold for head in run.heads]
        self._model = self._scorer.compiled if len(run.heads) == 1 else None
        """The kernels' model, where one call to them goes from texts to answers."""

    def __repr__(self) -> str:
        gives = "a number" if self._gives_number else counted(len(self.labels), "label")
        return f"<textnn classifier: {self._run.kinds}, {gives}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._run,), {k: v for k, v in vars(self).items() if not k.startswith("_")}

    @property
    def labels(self) -> list[str]:
        """The labels of the first head."""
        return list(self._run.heads[0].labels)

    def predict(
        self,
        texts: Texts,
        *,
        top_k: TopK = None,
        threshold: float | None = None,
        explain: bool = False,
        tags: Iterable[str] | None = None,
        reject: float | None = None,
        fallback: "Classifier | None" = None,
    ) -> list[Prediction]:
        """One prediction for each text or record.

        A text whose probability is under `threshold` gets no label, or else the answer of the `fallback` model.
        `reject` gives no label to texts that are stranger than all but this share of the model's own.
        `tags` is for a model that was trained with `data.tags`.
        """
        return _predictions(self.answers(self.inputs_of(texts, tags), top_k, threshold, explain, reject, fallback))

    def answers(
        self,
        inputs: Inputs,
        top_k: TopK = None,
        threshold: float | None = None,
        explain: bool = False,
        reject: float | None = None,
        fallback: "Classifier | None" = None,
    ) -> Results:
        """The same for inputs that are already checked, as a list for each field that applies."""
        count = 0 if top_k is None else _checked_top_k(top_k, self._most_labels)
        if self._gives_number and (top_k is not None or threshold is not None):
            raise TextnnError("this model gives a number, with no labels to rank or cut. Remove top_k and threshold.")
        thresholds = (
            self._thresholds if threshold is None else [_checked_share(threshold, "the threshold")] * len(self._heads)
        )
        if self._model and not explain and reject is None and fallback is None:
            return self._compiled_columns(inputs["text"], count, thresholds[0])
        if fallback is not None:
            fallback = self._as_fallback(fallback, thresholds)
        results = self._by_head(inputs, count, thresholds, explain, reject is not None)
        extra = {name: results[0].pop(name) for name in ["familiarity"] if name in results[0]}
        strange = set()
        if reject is not None:
            least = _checked_share(reject, "reject")
            strange = {row for row, share in enumerate(extra.get("familiarity", ())) if share < least}
        if fallback is not None:
            extra["deferred"] = self._defer(results, inputs, fallback, count, explain, strange)
        for columns in results:
            withdraw(columns, strange)
        if len(results) == 1:
            return results[0] | extra
        return results[0] | extra | {"heads": dict(zip((head.name for head in self._run.heads), results, strict=True))}

    def _as_fallback(self, other: Any, thresholds: list[Any]) -> "Classifier":
        if not isinstance(other, Classifier):
            raise TextnnError(f"the fallback is {other!r:.60}. Give a classifier, as textnn.load returns it.")
        check_fallback(self._run, other._run)
        if None in thresholds:
            raise TextnnError(
                "a fallback answers the texts under a threshold, and none is given. Add one, such as 0.8."
            )
        return other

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

    def _by_head(
        self, inputs: Inputs, top_k: int, thresholds: list[Any], explain: bool, judges_familiarity: bool = False
    ) -> list[Results]:
        """The first head's also hold the `familiarity`, if that is asked for."""
        heads, tree, done = self._run.heads, self._scorer.tree, 0
        familiarity = Familiarity.of(self._run, "reject") if judges_familiarity else None
        results: list[Results] = [{} for _ in heads]
        for block in self._scorer.blocks(inputs):
            logits = by_head(block, heads)
            for place, (head, threshold) in enumerate(zip(heads, thresholds, strict=True)):
                if compiled := self._heads[place]:
                    more = native.kernels.answer_logits(
                        compiled, logits[place], min(top_k, len(head.labels)), threshold
                    )
                else:
                    more = head_results(head, head.probabilities(logits[place]), top_k or None, threshold)
                extend(results[place], more)
            if familiarity:
                confidences = confidence_in(heads, [h.probabilities(own) for h, own in zip(heads, logits, strict=True)])
                shares = familiarity(inputs["text"][done : done + len(block)], confidences)
                extend(results[0], {"familiarity": shares.tolist()})
            done += len(block)
        if tree and done:
            tree.trim_paths([columns["label"] for columns in results])
        if explain:
            for row in range(done):
                reasons = evidence_for(self._scorer, {role: column[row] for role, column in inputs.items()})
                for columns, evidence in zip(results, reasons, strict=True):
                    columns.setdefault("explanation", []).append([found.as_json() for found in evidence])
        return results

    def _defer(
        self, results: list[Results], inputs: Inputs, other: "Classifier", top_k: int, explain: bool, kept: set[int]
    ) -> list[bool]:
        """Gives the rows that some head left without a label the other model's answers, and says which those were."""
        labels = zip(*(columns.get("label", ()) for columns in results), strict=True)
        deferred = [None in own and row not in kept for row, own in enumerate(labels)]
        if rows := np.flatnonzero(deferred).tolist():
            theirs = other._by_head(rows_of(inputs, rows), top_k, [None] * len(results), explain)
            for columns, answers in zip(results, theirs, strict=True):
                for name, values in answers.items():
                    for row, value in zip(rows, values, strict=True):
                        columns[name][row] = value
        return deferred

    def probabilities(self, texts: Texts, *, tags: Iterable[str] | None = None) -> Array:
        """(texts, labels): a column for each of `labels`. A number head's one column holds its values."""
        return self.head_probabilities(self.inputs_of(texts, tags))[0]

    def head_probabilities(self, inputs: Inputs) -> list[Array]:
        """The same for each head, for inputs that a reader has already checked."""
        heads = self._run.heads
        logits = by_head(self._scorer(inputs), heads)
        return [head.probabilities(scores) for head, scores in zip(heads, logits, strict=True)]

    def tokenize(self, text: str) -> list[str]:
        """The tokens that the first part reads."""
        return self._run.tokenizers[0].read(one_string(text, self._run.max_text_chars))

    def embed(self, texts: Texts, *, tags: Iterable[str] | None = None) -> Array:
        """(texts, width): the encoder's vectors. Those of a mix's networks stand side by side."""
        inputs = self.inputs_of(texts, tags)
        blocks = forward_blocks([self._embed], inputs if inputs["text"] else self._run.columns.empty_row())
        return np.concatenate(list(blocks))[: len(inputs["text"])]

    @cached_property
    def _embed(self) -> Forward:
        return self._run.require_backend("embed").embed(self._run.parts, self._scorer.outputs)

    def inputs_of(self, texts: Texts, tags: Iterable[str] | None = None) -> Inputs:
        return as_inputs(texts, self._run.columns, self._run.max_text_chars, tags)


def check_fallback(run: Run, other: Run) -> None:
    if not run.heads[0].gives_labels:
        raise TextnnError("this model gives a number, with no probability to defer by. Remove the fallback.")
    if [head.kind for head in run.heads] != [head.kind for head in other.heads]:
        raise TextnnError("the fallback gives another kind of answer. Train both on the same kind of labels.")
    heads = [[set(head.labels) for head in own.heads] for own in (run, other)]
    if heads[0] != heads[1]:
        ours, theirs = ({label for head in own.heads for label in head.labels} for own in (run, other))
        odd = f": only one of them has {listing(sorted(ours ^ theirs))}" if ours != theirs else ""
        raise TextnnError(f"the fallback has different labels{odd}. Train both on the same labels.")
    if other.columns.needs_records and not other.columns.reads_as(run.columns):
        raise TextnnError("the fallback reads another pair or other fields. Train both on the same columns.")
    texts = [[name.casefold() for name in own.columns.text] for own in (run, other)]
    is_a_student = len(run.taught_on) > 0 and len(texts[0]) == len(texts[1])  # whose teacher was given its texts
    if all(texts) and texts[0] != texts[1] and not is_a_student:
        raise TextnnError(
            f"the fallback was trained on {listing(other.columns.text)}, and would be given "
            f"{listing(run.columns.text)}. Train both on the same columns."
        )


def _checked_top_k(top_k: int | Literal["all"], labels: int) -> int:
    if isinstance(top_k, (int, np.integer)) and top_k >= 1:
        return int(top_k) if top_k < labels else labels
    if top_k == "all":
        return labels
    raise TextnnError(f"top_k is {top_k!r}. Give a number from 1, or all.")


def _checked_share(share: float, name: str) -> float:
    if not (hasattr(share, "__float__") and 0 <= float(share) <= 1):
        raise TextnnError(f"{name} is {share!r}. Give a number from 0 to 1.")
    return float(share)


def _predictions(fields: Results) -> list[Prediction]:
    if "explanation" in fields:
        fields = fields | {"explanation": [[Evidence(**word) for word in row] for row in fields["explanation"]]}
    if "heads" in fields:
        fields = fields | {"heads": records({name: _predictions(columns) for name, columns in fields["heads"].items()})}
    names, rows = Prediction.__match_args__, len(fields.get("label", ()))
    if native.kernels is not None:
        return native.kernels.instances(Prediction, names, fields, rows)
    return list(map(Prediction, *[fields.get(name, [None] * rows) for name in names]))
