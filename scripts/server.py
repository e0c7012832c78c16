"""The server under load: its rate, a run that is replaced, and silent connections. Needs the serve extra."""

import json
import re
import selectors
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median
from threading import Event

import psutil
from harness import row, run_checks
from interop import default_run, texts_of

import textnn
from textnn.runtime.classifier import Classifier

CONNECTIONS, ROUNDS, REQUESTS = 16, 20, 5_000
REPLACEMENTS, DAMAGED = 10, 4
SILENT = 600


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=60)


@dataclass(frozen=True)
class Answer:
    status: int
    model: str
    labels: list[str]
    began: float
    ended: float


@contextmanager
def serving(run: Path, workers: int = 1) -> Iterator[Server]:
    command = [sys.executable, "-m", "textnn", "serve", str(run), "--port", "0", "--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            port = next(int(found) for line in child.stderr or () for found in re.findall(r":(\d+)/", line))
            time.sleep(5)  # for every worker to start
            yield Server(port, psutil.Process(child.pid))
        finally:
            child.terminate()


def ask(connection: HTTPConnection, texts: list[str]) -> Answer:
    began = time.perf_counter()
    connection.request("POST", "/predict", json.dumps({"texts": texts}).encode())
    response = connection.getresponse()
    labels = [result["label"] for result in json.load(response).get("results", [])]
    return Answer(response.status, response.headers["X-Textnn-Model"], labels, began, time.perf_counter())


def load(port: int, texts: list[str], count: int) -> float:
    """Requests a second. Each connection sends its next request when it has its answer."""
    bodies = [json.dumps({"texts": [text]}).encode() for text in texts]
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    requests = cycle([head + b"%d\r\n\r\n%b" % (len(body), body) for body in bodies])
    waiting, sent, start = selectors.DefaultSelector(), CONNECTIONS, time.perf_counter()
    for _ in range(CONNECTIONS):
        waiting.register(connection := socket.create_connection(("127.0.0.1", port)), selectors.EVENT_READ, bytearray())
        connection.sendall(next(requests))
    while waiting.get_map():
        for key, _ in waiting.select(10) or sys.exit("no answer in 10 s"):
            assert isinstance(key.fileobj, socket.socket)
            key.data.extend(key.fileobj.recv(1 << 16) or sys.exit("the server closed a connection"))
            headers, ended, body = key.data.partition(b"\r\n\r\n")
            if ended and b"content-length: %d\r\n" % len(body) in headers + ended:
                assert headers.startswith(b"HTTP/1.1 200"), key.data
                key.data.clear()
                if (sent := sent + 1) <= count:
                    key.fileobj.sendall(next(requests))
                else:
                    waiting.unregister(key.fileobj)
                    key.fileobj.close()
    return count / (time.perf_counter() - start)


def rate(data: Path, scratch: Path) -> None:
    """The servers take turns, so that other work on the machine slows both alike."""
    run, texts = default_run(data, "mr", scratch), texts_of(data, "mr")
    with serving(run) as one, serving(run, workers=2) as two:
        rates, memory = [], []
        for _ in range(ROUNDS):
            rates.append([load(server.port, texts, REQUESTS) for server in (one, two)])
            memory.append(one.process.memory_info().rss / 1e6)
    row("requests a second, with one worker", f"{median(alone for alone, _ in rates):,.0f}")
    row("with two workers, over one", f"{median(both / alone for alone, both in rates):.2f}")
    row(f"MB after {REQUESTS:,} and {ROUNDS * REQUESTS:,} requests", f"{memory[0]:.1f}, {memory[-1]:.1f}")


def replaced(data: Path, scratch: Path) -> None:
    """The two models share no label, so an answer shows which of them gave it."""
    runs = [default_run(data, name, scratch) for name in ("mr", "trec")]
    texts = texts_of(data, "mr")[:4]
    expected = {id_of(run): labels_of(run, texts) for run in runs}
    for workers in (1, 2):
        live, stop = shutil.copytree(runs[0], scratch / f"live-{workers}"), Event()
        with serving(live, workers) as server, ThreadPoolExecutor(CONNECTIONS) as threads:
            callers = [threads.submit(keep_asking, server, texts, stop) for _ in range(CONNECTIONS)]
            try:
                changes = replace_repeatedly(live, runs)
            finally:
                stop.set()
            answers = [answer for caller in callers for answer in caller.result()]
        failed = sum(answer.status != 200 for answer in answers)
        mixed = sum(answer.labels != expected[answer.model] for answer in answers)
        delay = max(time_to_take_over(answers, *change) for change in changes)
        slowest = max(answer.ended - answer.began for answer in answers)
        row(
            f"{REPLACEMENTS} replacements, --workers {workers}",
            f"{len(answers):,} requests, {failed} failed, {mixed} not from the model named; "
            f"in use within {delay:.1f} s; slowest answer {slowest:.2f} s",
        )


def id_of(run: Path) -> str:
    return json.loads((run / "model.json").read_bytes())["checksum"]


def labels_of(run: Path, texts: list[str]) -> list[str | None]:
    model = textnn.load(run)
    assert isinstance(model, Classifier)
    return [prediction.label for prediction in model.predict(texts)]


def keep_asking(server: Server, texts: list[str], stop: Event) -> list[Answer]:
    answers = []
    with closing(server.connect()) as connection:
        while not stop.is_set():
            answers.append(ask(connection, texts))
    return answers


def replace_repeatedly(live: Path, runs: list[Path]) -> list[tuple[str, float, float]]:
    """By renaming and by copying in turn. For each change: the model that should then answer, from when, until when."""
    changes, current = [], 0
    for number in range(REPLACEMENTS):
        draft = shutil.copytree(runs[1 - current], live.with_name("draft"))
        if number == DAMAGED:
            (draft / "model.safetensors").write_bytes(b"cut short")
        else:
            current = 1 - current
        if number % 2:
            shutil.copytree(draft, live, dirs_exist_ok=True)
            shutil.rmtree(draft)
        else:
            shutil.rmtree(live)
            draft.rename(live)
        start = time.perf_counter()
        time.sleep(6)
        changes.append((id_of(runs[current]), start, time.perf_counter()))
    return changes


def time_to_take_over(answers: list[Answer], model: str, start: float, end: float) -> float:
    """Until the last request that another model answered."""
    stale = [answer.began for answer in answers if start <= answer.began < end and answer.model != model]
    return max(stale, default=start) - start


def silent(data: Path, scratch: Path) -> None:
    with serving(default_run(data, "mr", scratch)) as server, ExitStack() as stack:
        address = "127.0.0.1", server.port
        callers = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in range(SILENT)]
        opened = time.perf_counter()
        answer = ask(server.connect(), ["a great film"])
        assert all(caller.recv(1) == b"" for caller in callers)
        closed = time.perf_counter() - opened
    taken = 1000 * (answer.ended - answer.began)
    row(f"beside {SILENT} silent connections", f"{answer.status} in {taken:.0f} ms; all closed after {closed:.1f} s")


if __name__ == "__main__":
    run_checks(__doc__, rate, replaced, silent)
