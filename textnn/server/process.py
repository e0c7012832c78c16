"""Listening, and running uvicorn: in this process, or in workers that end with it."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from textnn.runtime import progress
from textnn.runtime.errors import TextnnError
from textnn.runtime.threads import thread_count
from textnn.server.app import create_app
from textnn.server.connections import IDLE_SECONDS, TRANSFER_SECONDS, TimedConnection
from textnn.server.guards import in_url
from textnn.server.logs import LOG_CONFIG
from textnn.server.model import ServedModel
from textnn.server.schemas import Task
from textnn.server.settings import Settings

_METRICS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_OPEN_FILES = 10_000
_RESTART_SECONDS = 3

_log = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Until a signal ends it."""
    _allow_many_connections()
    with _listen(settings.host, settings.port) as listener:
        if settings.workers == 1:
            _serve_here(settings, listener)
        else:
            _serve_in_workers(settings, listener)


def _serve_here(settings: Settings, listener: socket.socket) -> None:
    app = create_app(settings, listener.getsockname()[0])
    _announce(settings, listener)
    uvicorn.Server(_config(lambda: app, settings)).run([listener])


def _serve_in_workers(settings: Settings, listener: socket.socket) -> None:
    task = ServedModel(settings).task  # a bad run ends the command here, with its usual message
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, thread_count() // settings.workers)))
    with tempfile.TemporaryDirectory(prefix="textnn-metrics-") as folder:
        os.environ[_METRICS_FOLDER] = folder
        config = _config(partial(_worker_app, settings, listener.getsockname()[0], task), settings)
        supervisor = Multiprocess(config, [listener])
        _announce(settings, listener)
        supervisor.run()


def _worker_app(settings: Settings, address: str, task: Task) -> ASGIApp:
    """This runs in a new process."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        for path in settings.code:
            from textnn.extensions import run_code

            run_code(path)
        return create_app(settings, address, task)
    except TextnnError as error:  # the other workers go on with the model that they have, and uvicorn tries again
        _log.error("A worker can't start: %s", error)
        time.sleep(_RESTART_SECONDS)
        sys.exit(1)


def _end_with_parent() -> None:
    """A parent that is killed can neither stop its workers nor remove their metrics."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(os.environ[_METRICS_FOLDER], ignore_errors=True)
    signal.raise_signal(signal.SIGTERM)


def _config(factory: Callable[[], ASGIApp], settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        factory,
        factory=True,
        workers=settings.workers,
        http=TimedConnection,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=TRANSFER_SECONDS,
        log_config=LOG_CONFIG,
        log_level="warning",
        access_log=False,
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # Without its protocol, asyncio would leave Nagle's algorithm on, and each answer would wait 40 ms.
        return socket.socket(family, kind, protocol, socket.create_server(address[:2], family=family).detach())
    except OSError as error:
        raise TextnnError(f"can't listen on {host}:{port}: {error}. Choose another --host or --port.") from None


def _announce(settings: Settings, listener: socket.socket) -> None:
    url = f"http://{in_url(settings.host)}:{listener.getsockname()[1]}/"
    progress.note(f"Serving {settings.run} at {url} until Ctrl-C")


def _allow_many_connections() -> None:
    """Each is an open file, and by default macOS allows a process 256 of those and Linux 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
