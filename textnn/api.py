"""The Python API."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from textnn.runs.loading import Classifier, LanguageModel, load_model, model_of
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError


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
    `overrides` maps dotted keys to values, or lists `KEY=VALUE` strings. `data.valid` and `data.test` may be rows too.
    """
    from textnn.runs.folder import choose_mode
    from textnn.training import train as training
    from textnn.training.plan import Plan

    if not isinstance(out, str | os.PathLike | None):
        raise TextnnError("the second argument is the run's folder. For labels, give list(zip(texts, labels)).")
    mode = choose_mode(resume, overwrite)
    with progress.quiet(quiet):
        plan = Plan.of(source, overrides, task, pretrained, encoder, teacher, max_mb)
        result = training.train(plan, Path(out or plan.default_out(mode)), mode)
        progress.note(f"Saved in {result.path}")
    return model_of(result.run)


def load(path: str | os.PathLike[str], device: str = "auto") -> Classifier | LanguageModel:
    """The model in a run folder. `device` is `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    if not isinstance(path, str | os.PathLike):
        raise TextnnError(f"the path is {path!r:.40}. Give the folder that `textnn train` wrote.")
    return load_model(Path(path), device)
