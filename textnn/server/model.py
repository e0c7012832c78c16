"""A loaded model as the server uses it: its answer to each kind of request, and the limits on that work."""

from contextlib import suppress
from typing import Any

from fastapi import HTTPException

from textnn.api import model_of
from textnn.runs.format import load_run
from textnn.runtime.errors import TextnnError
from textnn.runtime.explanation import MOST_SPANS
from textnn.runtime.progress import listing
from textnn.runtime.results import records
from textnn.runtime.run import Run
from textnn.server.schemas import Health, NextWordsBody, PredictBody, SampleBody, ScoreBody, Task
from textnn.server.settings import Settings

MOST_PROBABILITIES = 200_000
MOST_EXPLAINED, MOST_EXPLAINED_BY_TRANSFORMER = 10_000_000, 1_000_000
"""Characters that `explain` reads: each text once for each of its words, or spans."""
MOST_SAMPLED = 4_000

TASK_NAMES = {"classify": "a classifier", "number": "a model that gives a number", "lm": "a language model"}

_OPTIONS = ("top_k", "threshold", "reject", "explain")

Records = list[dict[str, Any]]


class ServedModel:
    """It never changes. A new run makes a new one, and a request keeps the one that it began with."""

    def __init__(self, settings: Settings, task: Task | None = None) -> None:
        """Load the run. With `task`, refuse a run of any other, as the callers' requests would no longer fit."""
        run = load_run(settings.run)
        self.id, self.trained, self.task = run.id, run.trained, _task_of(run)
        if task not in (None, self.task):
            raise TextnnError(
                f"{settings.run} now holds {TASK_NAMES[self.task]}, and this server began with {TASK_NAMES[task]}. "
                "Restart the server to change the kind of model."
            )
        other = load_run(settings.fallback).as_classifier("--fallback") if settings.fallback else None
        self.is_slow = any(
            part.type == "transformer" for own in filter(None, (run, other)) for part in own.active_parts
        )
        self._model, self._columns = model_of(run), run.columns
        given = {"threshold": settings.threshold, "reject": settings.reject, "fallback": other and model_of(other)}
        self._defaults = {name: value for name, value in given.items() if value is not None}
        for name in self._defaults:
            run.as_classifier(f"--{name}")
            self._model.predict([], **self._defaults)  # which refuses an option that the model can't take
        self._label_counts = [len(head.labels) for head in run.heads]
        self._warm_up()

    def _warm_up(self) -> None:
        """A model leaves some work to its first call, which no request should wait for."""
        with suppress(TextnnError):  # it may need more than a text
            if self.task == "lm":
                self.score(ScoreBody(texts=["a"]))
            else:
                self.predict(PredictBody(rows=[dict.fromkeys(self._columns.by_role.values(), "1")]))

    def health(self) -> Health:
        labels = self._model.labels if self.task == "classify" else []
        about = repr(self._model)
        names, fields = list(self._columns.by_role.values()), [field.name for field in self._columns.fields]
        reads = {"columns": names if names[1:] and self.task != "lm" else [], "fields": fields}
        return Health(
            status="ok", task=self.task, model=about, labels=labels, id=self.id, trained=self.trained, **reads
        )

    def predict(self, body: PredictBody) -> Records:
        if (body.texts is None) == (body.rows is None):
            raise TextnnError("the body must have either texts, a list of strings, or rows, a list of objects.")
        if body.texts and self._columns.needs_records:
            names = listing(self._columns.by_role.values())
            raise TextnnError(f"this model reads the columns {names}. Send rows, a list of objects, in place of texts.")
        inputs = self._model.inputs_of(body.rows if body.texts is None else body.texts, body.tags)
        if body.top_k is not None:
            each = sum(count if body.top_k == "all" else min(count, body.top_k) for count in self._label_counts)
            _limit(each * len(inputs["text"]), MOST_PROBABILITIES, "probabilities", "Lower top_k, or send fewer texts.")
        if body.explain:
            work = sum(len(text) * min(len(text), MOST_SPANS) for text in inputs["text"])
            most = MOST_EXPLAINED_BY_TRANSFORMER if self.is_slow else MOST_EXPLAINED
            _limit(work, most, "characters to be read by explain", "Send fewer or shorter texts.")
        asked = {name: value for name in _OPTIONS if (value := getattr(body, name)) is not None}
        return records(self._model.answers(inputs, **self._defaults | asked))

    def score(self, body: ScoreBody) -> Records:
        if body.per_token:
            length = sum(map(len, body.texts))
            _limit(length, MOST_PROBABILITIES, "characters to be scored per token", "Send fewer or shorter texts.")
        return list(map(vars, self._model.score(**body.options())))

    def sample(self, body: SampleBody) -> Records:
        _limit(body.n * body.max_tokens, MOST_SAMPLED, "tokens", "Lower n or max_tokens.")
        return [{"text": text} for text in self._model.sample(**body.options())]

    def next_words(self, body: NextWordsBody) -> Records:
        return [{"text": word, "probability": p} for word, p in self._model.next_words(**body.options())]


def _task_of(run: Run) -> Task:
    if not run.heads:
        return "lm"
    return "number" if any(head.kind == "number" for head in run.heads) else "classify"


def _limit(asked: int, most: int, what: str, advice: str) -> None:
    if asked > most:
        raise HTTPException(413, f"the request asks for {asked:,} {what}, and the limit is {most:,}. {advice}")
