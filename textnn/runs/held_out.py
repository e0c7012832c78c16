"""A run's own rows, read again from the files that its config names."""

from textnn.config.checking import check
from textnn.config.data import DataConfig
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Config, Reading
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import Data, read_data, read_to_score
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run


def rows_to_score(run: Run, data: str | None, overrides: Settings) -> tuple[str, Examples]:
    """What the rows are, and the rows: those of `data`, else the run's test rows, else its validation rows."""
    saved = {} if data or overrides.get("data.test") else _saved(run).model_dump(mode="json", include={"data"})
    config = check(Reading, overridden(saved, overrides), "overrides").data
    if data or config.test:
        name = data or f"the test rows, {progress.listing(config.test)}"
        return name, read_to_score(run, [data] if data else config.test, config)
    if not config.train:
        raise TextnnError("this run was trained on rows in memory. Give DATA to score.")
    try:
        with progress.quiet():
            splits = _read_again(run, config).splits(config)
    except TextnnError as error:
        raise TextnnError(f"can't read the run's own data again, so give DATA to score. {error}") from None
    if not run.data_digest.startswith(splits.digest()):
        progress.warn("the data has changed since training, so these may not be the rows that were held out then")
    held_out = f" held out of {progress.listing(config.train)}"
    if splits.test:
        return f"the test rows{held_out}", splits.test
    if splits.valid:
        origin = f", {progress.listing(config.valid)}" if config.valid else held_out
        return f"the validation rows{origin}", splits.valid
    raise TextnnError("this run has no test or validation rows. Give DATA to score.")


def training_rows(run: Run) -> Examples:
    """All those of `data.train`, with any that were held out."""
    with progress.quiet():
        return _read_again(run, _saved(run).data.model_copy(update={"valid": (), "test": ()})).train


def _saved(run: Run) -> Config:
    assert run.folder is not None
    return RunFolder(run.folder).read_config()


def _read_again(run: Run, config: DataConfig) -> Data:
    parent = run if _saved(run).train.init_from else None  # its labels were spelt as its parent's
    return read_data(config, "classify" if run.heads else "language", parent=parent)
