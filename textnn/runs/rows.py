"""A run's own rows, read again from the files that its config names."""

from textnn.config.data import DataConfig
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import Data, read_data
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run


def read_again(run: Run, config: DataConfig | None = None) -> Data:
    """By the run's columns, and by its own `data` section unless another is given."""
    folder = RunFolder.of(run)
    recorded = folder.read_config()
    config, has_teacher = config or recorded.data, recorded.train.teacher is not None
    if not config.train:
        raise TextnnError("it was trained on rows in memory.")
    with progress.quiet():
        return read_data(
            config, "classify" if run.heads else "language", {}, run, folder.read_conventions(), has_teacher
        )


def training_rows(run: Run) -> Examples:
    """All those of `data.train`, with any that were held out."""
    config = RunFolder.of(run).read_config().data
    return read_again(run, config.model_copy(update={"valid": (), "test": ()})).train
