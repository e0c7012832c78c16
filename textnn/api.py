"""The Python API: `train`, `load`, and the runtime's models, which here can also be evaluated on data."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from textnn.runs.format import load_run
from textnn.runtime import classifier, language_model, progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.manifest import reading
from textnn.runtime.results import records
from textnn.runtime.run import Run

if TYPE_CHECKING:
    from textnn.config.label_names import Labels

Folder = str | os.PathLike[str]


class _InAFolder:
    _run: Run

    @property
    def info(self) -> dict[str, Any]:
        """What `textnn inspect RUN --json` prints: its path, data, date, labels, honest score, parts and size."""
        from textnn.tools.description import described

        return described(self._run)

    def evaluate(
        self,
        data: object = None,
        *,
        target_precision: float | None = None,
        threshold: float | None = None,
        fallback: "_InAFolder | Folder | None" = None,
        by: str | None = None,
        against: "_InAFolder | Folder | None" = None,
    ) -> dict[str, Any]:
        """What `textnn eval --json` prints, for anything that `textnn.train` reads, or for the run's held-out rows."""
        from textnn.corpus.inputs import as_source
        from textnn.tools.evaluate import Question, figures_of, warn_of_seen_rows

        question = Question(target_precision, threshold, _run_of(fallback), by, _run_of(against))
        figures = figures_of(self._run, None if data is None else as_source(data), {}, question)
        warn_of_seen_rows(figures)
        return figures


class Classifier(classifier.Classifier, _InAFolder):
    def review(self, data: object, n: int | None = None) -> list[dict[str, Any]]:
        """The rows that `textnn review --json` prints: those probably mislabelled, or most worth labelling, first."""
        from textnn.config.data import DataConfig
        from textnn.corpus.inputs import as_source
        from textnn.tools.review import read_rows, reviewed

        if n is not None and not (isinstance(n, int) and n > 0):
            raise TextnnError(f"n is {n!r}. Give a number of rows from 1, or None for all.")
        return records(reviewed(self._run, read_rows(self._run, as_source(data), DataConfig())).ranked(n)[0])

    def _as_fallback(self, other: Any, thresholds: list[Any]) -> classifier.Classifier:
        return super()._as_fallback(load(other) if isinstance(other, str | os.PathLike) else other, thresholds)


class LanguageModel(language_model.LanguageModel, _InAFolder):
    pass


def _run_of(model: "_InAFolder | Folder | None") -> Run | None:
    return model._run if isinstance(model, _InAFolder) else None if model is None else load(model)._run


def train(
    source: object,
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    task: Literal["classify", "lm"] | None = None,
    pretrained: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    teacher: str | os.PathLike[str] | None = None,
    labels: "Labels | None" = None,
    max_mb: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Classifier | LanguageModel:
    """Train a model as `textnn train` does, save it in `out`, and return it.

    `source` is a config (a YAML file or a dictionary) or data: whatever the command reads, or a list of
    texts, of (text, label) pairs or of dictionaries, a DataFrame or a `Dataset`.
    `overrides` maps dotted keys to values, or lists `KEY=VALUE` strings. `data.valid`, `data.test` and
    `data.unlabelled` may be rows too; there, a list of strings names files. `labels` is a list of names, a mapping
    from names to descriptions, or a YAML file of either.
    """
    from textnn.pipeline.head_start import head_start
    from textnn.pipeline.request import Request
    from textnn.runs.folder import choose_mode

    if not isinstance(out, str | os.PathLike | None):
        raise TextnnError("the second argument is the run's folder. For labels, give list(zip(texts, labels)).")
    mode = choose_mode(resume, overwrite)
    with progress.quiet(quiet), progress.one_job():
        request = Request.of(source, overrides, task, pretrained, encoder, teacher, max_mb, labels)
        start = head_start(request, mode)

        from textnn.pipeline import train as training
        from textnn.pipeline.read import Ancestors, read
        from textnn.pipeline.resume import contents_of

        if out is None and mode != "new" and "train" in request.objects:
            with progress.quiet():
                data = read(request, Ancestors.of(request))
            out = request.default_out(mode, contents_of(request, data))
        result = training.train(request, Path(out or request.default_out(mode)), mode, start=start)
        progress.note(f"Saved in {result.path}")
    return model_of(result.run)


def load(path: str | os.PathLike[str], device: str = "auto") -> Classifier | LanguageModel:
    """The model in a run folder. `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    if not isinstance(path, str | os.PathLike):
        raise TextnnError(f"the path is {path!r:.40}. Give the folder that `textnn train` wrote.")
    return model_of(load_run(Path(path), device))


def model_of(run: Run) -> Any:
    """A `Classifier` or a `LanguageModel`. Saved weights that don't fit it are found here, and not in a later call."""
    with reading(run.folder) if run.folder else nullcontext():
        return Classifier(run) if run.heads else LanguageModel(run)
