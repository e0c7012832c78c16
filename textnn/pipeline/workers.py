"""Work in forked processes, for what holds the GIL too much to share among threads."""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NoReturn, TypeVar

from tqdm import tqdm

from textnn.runtime import progress

Result = TypeVar("Result")


def can_fork() -> bool:
    """Only Linux forks a process with NumPy or torch in it safely."""
    return sys.platform == "linux" and hasattr(os, "memfd_create") and not multiprocessing.current_process().daemon


@contextmanager
def in_worker(work: Callable[[], Result | None]) -> Iterator[Callable[[], Result | None]]:
    """Starts `work`, and yields a function that waits for its result and shows its notes.

    That function gives None if the worker failed or gave up. The caller then does the work itself, so any error is
    raised where it would have been without a worker.
    """
    answer = os.fdopen(os.memfd_create("answer"), "w+b")  # unlike a pipe, it is filled while this process is busy
    worker = multiprocessing.get_context("fork").Process(target=_work, args=(work, answer), daemon=True)
    with suppress(OSError):
        worker.start()

    def result() -> Result | None:
        if worker.is_alive():
            worker.join()
        if worker.exitcode != 0:
            return None
        answer.seek(0)
        value, notes = pickle.load(answer)
        answer.close()
        for note in notes:
            progress.repeat(note)
        return value

    try:
        with answer:
            yield result
    except (KeyboardInterrupt, SystemExit):
        if worker.is_alive():
            worker.terminate()  # at which a trainer saves its checkpoint
            worker.join()
        raise
    finally:
        if worker.is_alive():
            worker.kill()
            worker.join()


def _work(work: Callable[[], object], answer: IO[bytes]) -> NoReturn:
    try:
        os.setpgid(0, 0)  # Ctrl-C comes from the parent alone, since a second signal would stop it unsaved
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        tqdm.set_lock(threading.RLock())  # its own is shared with the parent, and this process may be killed
        sys.stderr = notes = io.StringIO()
        if (value := work()) is not None:
            pickle.dump((value, notes.getvalue().splitlines()), answer, pickle.HIGHEST_PROTOCOL)
            answer.flush()
            os._exit(0)
    finally:
        os._exit(1)


def _end_with_parent() -> NoReturn:
    """Or it would hold the run's lock after the parent was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
