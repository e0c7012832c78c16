"""The Python API: `train`, `load`, and the runtime's models, which here can also be evaluated on data."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from textnn.runs.format import load_run
from textnn.runtime import classifier, language_model, progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.manifest import reading
from textnn.runtime.run import Run


class _Evaluating:
    _run: Run

    def evaluate(
        self, data: object = None, *, target_precision: float | None = None, threshold: float | None = None
    ) -> dict[str, Any]:
        """What `textnn eval --json` prints, for anything that `textnn.train` reads, or for the run's held-out rows."""
        from textnn.corpus.inputs import as_source
        from textnn.tools.evaluate import figures_of, warn_of_seen_rows

        figures = figures_of(self._run, None if data is None else as_source(data), {}, target_precision, threshold)
        warn_of_seen_rows(figures)
        return figures


class Classifier(classifier.Classifier, _Evaluating):
    pass


class LanguageModel(language_model.LanguageModel, _Evaluating):
    pass


def train(
    source: object,
    out: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    task: Literal["classify", "lm"] | None = None,
    pretrained: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    teacher: str | os.PathLike[str] | None = None,
    max_mb: float | None = None,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Classifier | LanguageModel:
    """Train a model as `textnn train` does, save it in `out`, and return it.

    `source` is a config (a YAML file or a dictionary) or data: whatever the command reads, or a list of
    texts, of (text, label) pairs or of dictionaries, a DataFrame or a `Dataset`.
    `overrides` maps dotted keys to values, or lists `KEY=VALUE` strings. `data.valid`, `data.test` and
    `data.unlabelled` may be rows too; there, a list of strings names files.
    """
    from textnn.pipeline import prepare
    from textnn.pipeline import resume as resuming
    from textnn.pipeline import train as training
    from textnn.pipeline.request import Request
    from textnn.runs.folder import choose_mode

    if not isinstance(out, str | os.PathLike | None):
        raise TextnnError("the second argument is the run's folder. For labels, give list(zip(texts, labels)).")
    mode = choose_mode(resume, overwrite)
    with progress.quiet(quiet):
        request = Request.of(source, overrides, task, pretrained, encoder, teacher, max_mb)
        if out is None and mode != "new" and "train" in request.objects:
            with progress.quiet():
                data = prepare.read(request, prepare.Ancestors.of(request))
            out = request.default_out(mode, resuming.contents_of(request, data))
        result = training.train(request, Path(out or request.default_out(mode)), mode)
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
