"""The models that users get: those of the runtime, which can also be evaluated on data."""

from pathlib import Path
from typing import Any

from textnn.runs.format import load_run
from textnn.runtime import classifier, language_model
from textnn.runtime.manifest import reading
from textnn.runtime.run import Run


class _Evaluating:
    _run: Run

    def evaluate(self, data: object) -> dict[str, Any]:
        """What `textnn eval --json` prints, for anything that `textnn.train` reads."""
        from textnn.corpus.evaluation import figures_on

        return figures_on(self._run, data)


class Classifier(classifier.Classifier, _Evaluating):
    pass


class LanguageModel(language_model.LanguageModel, _Evaluating):
    pass


def model_of(run: Run) -> Classifier | LanguageModel:
    return Classifier(run) if run.heads else LanguageModel(run)


def load_model(path: Path, device: str = "auto") -> Classifier | LanguageModel:
    """Weights that don't fit their model are found here, and not in a later call."""
    run = load_run(path, device)
    with reading(path):
        return model_of(run)
