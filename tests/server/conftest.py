import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest


@dataclass
class Answer:
    status: int
    model: str
    text: str

    @property
    def json(self):
        return json.loads(self.text)


@dataclass
class Server:
    path: Path
    url: str
    process: subprocess.Popen
    log: str = ""
    """What it wrote after its first line. It is read when the server has ended."""

    @property
    def port(self):
        return urlsplit(self.url).port

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)

    def call(self, route, body=None):
        with closing(self.connect()) as connection:
            sent = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", route, sent)
            response = connection.getresponse()
            return Answer(response.status, response.headers["X-Textnn-Model"], response.read().decode())


@pytest.fixture(scope="session")
def serving():
    """Runs the command in a process of its own. `prelude` is Python that runs there first."""

    @contextmanager
    def serving(path, *flags, before=(), prelude="", env=None, may_fail=False):
        arguments = map(str, [*before, "serve", path, "--port", 0, *flags])
        command = [sys.executable, "-c", f"{prelude}\nimport textnn.__main__", *arguments]
        env = os.environ | (env or {})
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env, start_new_session=True) as child:
            try:
                url = next(found for line in child.stderr for found in re.findall(r"http://\S+", line))
                yield (server := Server(path, url, child))
            finally:
                child.terminate()
            server.log = child.stderr.read()
        assert may_fail or "Traceback" not in server.log, server.log

    return serving


@pytest.fixture
def client():
    """Calls a server in this process, with no socket. `address` is where it believes that it listens."""
    from fastapi.testclient import TestClient

    from textnn.server.app import create_app
    from textnn.server.settings import Settings

    def client(path, address="127.0.0.1", **settings):
        return TestClient(create_app(Settings(path, **settings), address), "http://localhost:8000")

    return client


@pytest.fixture(scope="session")
def runs(fit, topics):
    """Two classifiers, which call a text about soup `food` and `FOOD`."""
    return fit("naive_bayes").path, fit("naive_bayes", rows=[(text, label.upper()) for text, label in topics]).path
