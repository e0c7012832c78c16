"""Following the run folder: a new model takes the place of the old one once it has loaded."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from textnn.runs.folder import CONFIG
from textnn.runtime.errors import TextnnError
from textnn.runtime.files import FEATURES, MANIFEST, VOCABULARY, WEIGHTS
from textnn.server.metrics import Metrics
from textnn.server.model import ServedModel
from textnn.server.schemas import Task
from textnn.server.settings import Settings

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60  # a load can also fail for a reason that passes, such as a lack of memory
_FILES = (MANIFEST, WEIGHTS, FEATURES, VOCABULARY, CONFIG)

_log = logging.getLogger(__name__)


class Follower:
    """It polls, as file events miss a link that is pointed elsewhere, and changes on a network disk."""

    def __init__(self, settings: Settings, metrics: Metrics, task: Task | None = None) -> None:
        self._settings, self._metrics = settings, metrics
        self._seen = self._tried = self._stamps()
        self._retry_at: float | None = None
        self.model = ServedModel(settings, task)
        metrics.now_serving(self.model.trained)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Poll and load on a thread, so that the old model goes on answering."""
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.poll()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def poll(self) -> None:
        """Load files that have changed, once they have stood still from one poll to the next."""
        before, self._seen = self._seen, self._stamps()
        is_due = self._retry_at is not None and time.monotonic() >= self._retry_at
        if self._seen == before and (self._seen != self._tried or is_due):
            self._tried, self._retry_at = self._seen, None
            self._load()

    def _load(self) -> None:
        try:
            model = ServedModel(self._settings, self.model.task)
        except Exception as error:  # whatever the files hold, the old model stays
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._metrics.reloads.labels("failed").inc()
            is_explained = isinstance(error, TextnnError)
            cause = error if is_explained else f"{self._settings.run} can't be loaded."
            _log.warning("Model %s stays in use: %s", self.model.id, cause, exc_info=not is_explained)
            return
        if self._stamps() == self._tried:  # or else it may have read files of two runs
            if model.health().columns != self.model.health().columns:
                _log.warning("Model %s reads other columns than the last, so callers may have to change", model.id)
            self.model = model
            self._metrics.reloads.labels("ok").inc()
            self._metrics.now_serving(model.trained)
            _log.info("Now serving model %s from %s", model.id, self._settings.run)

    def _stamps(self) -> list[object]:
        return [_stamp(folder / name) for folder in self._settings.folders for name in _FILES]


def _stamp(path: Path) -> object:
    """It changes whenever the path leads to other contents, even under a copied modification time."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
