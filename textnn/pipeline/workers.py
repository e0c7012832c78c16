"""Work in forked processes. Small steps hold the GIL, and share badly among torch's threads, but a mix has several."""

import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar

import torch
from tqdm import tqdm

from textnn.runtime import progress

Result = TypeVar("Result")


def spare_cores() -> int:
    """How many workers may run beside this process. Only Linux forks a process with torch in it safely."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return torch.get_num_threads() - 1 if can_fork else 0


@contextmanager
def in_worker(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Starts `work` on one of this process's cores, and yields a function that waits for its result and its notes.

    If the worker fails, that function does the work itself, so any error is raised where it is asked for.
    """
    answers, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.get_context("fork").Process(target=_work, args=(work, sender), daemon=True)
    with sender, suppress(OSError):
        worker.start()

    def result() -> Result:
        with suppress(EOFError, OSError):
            value, notes = answers.recv()
            for note in notes:
                progress.note(note)
            return value
        with _threads(1):  # as in the worker, for the same bits
            return work()

    try:
        with answers, _threads(max(1, torch.get_num_threads() - 1)):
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


def _work(work: Callable[[], object], sender: Connection) -> NoReturn:
    try:
        os.setpgid(0, 0)  # Ctrl-C comes from the parent alone, since a second signal would stop it unsaved
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        tqdm.set_lock(threading.RLock())  # its own is shared with the parent, and this process may be killed
        sys.stderr = notes = io.StringIO()
        sender.send((work(), notes.getvalue().splitlines()))
    finally:
        os._exit(0)


def _end_with_parent() -> NoReturn:
    """Or it would hold the run's lock after the parent was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
