"""Finding the rows that `textnn eval` scores."""

from textnn.config.checking import check
from textnn.config.loading import Settings, overridden
from textnn.config.schema import Reading
from textnn.corpus.examples import Examples
from textnn.corpus.inputs import read_data, read_to_score
from textnn.runs.folder import RunFolder
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.run import Run


def rows_to_score(run: Run, data: str | None, overrides: Settings) -> tuple[str, Examples]:
    """What the rows are, and the rows: those of `data`, else the run's test rows, else its validation rows."""
    for key in overrides if data is not None else ():
        if key.split(".")[1] in ("train", "valid", "test", "split"):
            raise TextnnError(f"{key} has no effect beside DATA, all of whose rows are scored. Remove one of them.")
    sources = [data] if data is not None else overrides.get("data.test")
    assert run.folder is not None
    saved = None if sources else RunFolder(run.folder).read_config()
    own = {"data": saved.data.model_dump(mode="json")} if saved else {}
    config = check(Reading, overridden(own, overrides), "overrides").data
    if given := (data and [data]) or config.test:
        name = data or f"the test rows, {progress.listing(given)}"
        return name, read_to_score(run, given, config)
    if not config.train:
        raise TextnnError("this run was trained on rows in memory. Give DATA to score.")
    parent = run if saved and saved.train.init_from else None  # its labels are spelt as its parent's
    try:
        with progress.quiet():
            splits = read_data(config, "classify" if run.heads else "language", parent=parent).splits(config)
    except TextnnError as error:
        raise TextnnError(f"can't read the run's own data again, so give DATA to score. {error}") from None
    if not run.data_digest.startswith(splits.digest()):
        progress.warn("the data has changed since training, so these may not be the rows that were held out then")
    if splits.test:
        return f"the test rows held out of {progress.listing(config.train)}", splits.test
    if splits.valid:
        origin = (
            f", {progress.listing(config.valid)}" if config.valid else f" held out of {progress.listing(config.train)}"
        )
        return f"the validation rows{origin}", splits.valid
    raise TextnnError("this run has no test or validation rows. Give DATA to score.")
