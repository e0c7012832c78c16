import json
import os
import shutil
import signal
import socket
import sys
import time
from contextlib import closing, suppress
from datetime import datetime

import psutil
import pytest

pytest.importorskip("fastapi")

from prometheus_client.parser import text_string_to_metric_families

BODY = {"texts": ["soup"]}
FAILING_MODEL = """
from textnn.server.model import ServedModel
ServedModel._warm_up = lambda model: None
ServedModel.predict = lambda model, body: {}[body.texts[0]]
"""
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def figure(server, name, **labels):
    samples = [
        sample for kind in text_string_to_metric_families(server.call("/metrics").text) for sample in kind.samples
    ]
    return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))


def manifest_of(run):
    return json.loads((run / "model.json").read_bytes())


def workers_of(server):
    return [child for child in psutil.Process(server.process.pid).children() if "spawn_main" in str(child.cmdline())]


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_request_keeps_its_model_while_the_next_gets_the_new_one(runs, serving, tmp_path):
    live = shutil.copytree(runs[0], tmp_path / "live")
    old, new = map(manifest_of, runs)
    with serving(live) as server, closing(server.connect()) as begun:
        body = json.dumps(BODY).encode()
        begun.request("POST", "/predict", body[:-1], {"Content-Length": len(body)})
        assert server.call("/health").model == old["checksum"]

        shutil.copytree(runs[1], live, dirs_exist_ok=True)
        wait_for(lambda: server.call("/health").json["id"] == new["checksum"])
        begun.send(body[-1:])
        early, late = begun.getresponse(), server.call("/predict", BODY)
        assert (early.headers["X-Textnn-Model"], json.load(early)["results"][0]["label"]) == (old["checksum"], "food")
        assert (late.model, late.json["results"][0]["label"]) == (new["checksum"], "FOOD")
        assert figure(server, "textnn_reloads_total", outcome="ok") == 1
        trained = datetime.fromisoformat(new["trained"]).timestamp()
        assert figure(server, "textnn_model_trained_timestamp_seconds") == trained
    assert server.log == f"Now serving model {new['checksum']} from {live}\n"


def test_logs_and_metrics_hold_no_callers_text(runs, serving):
    with serving(runs[0], prelude=FAILING_MODEL, may_fail=True) as server:
        failed = server.call("/predict", {"texts": ["secret"]})
        assert (failed.status, failed.model) == (500, manifest_of(runs[0])["checksum"])
        assert server.call("/secret?secret").status == 404
        assert server.call("/predict", {"secret": 1}).status == 422
        with socket.create_connection(("127.0.0.1", server.port), timeout=20) as caller:
            caller.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
            assert caller.recv(12) == b"HTTP/1.1 200"
            caller.sendall(b"secret\r\n")  # which is no chunk
            while caller.recv(1000):
                pass
        assert figure(server, "textnn_requests_total", route="other", status="404") == 1
        assert figure(server, "textnn_requests_total", route="/predict", status="500") == 1
        assert "secret" not in server.call("/metrics").text
    assert "in respond" in server.log
    assert "\nKeyError\n" in server.log
    assert "secret" not in server.log


@on_posix
def test_workers_add_up_their_metrics_and_all_follow_the_run(runs, serving, tmp_path):
    live = shutil.copytree(runs[0], tmp_path / "live")
    with serving(live, "--workers", 2, "--allow-host", "proxy.example") as server:
        wait_for(lambda: len(workers_of(server)) == 2)
        for worker in workers_of(server):  # while one is stopped, the other takes the connection
            worker.suspend()
            try:
                assert server.call("/predict", {"texts": ["a", "b", "c"]}).status == 200
            finally:
                worker.resume()
        assert figure(server, "textnn_requests_total", route="/predict", status="200") == 2
        assert figure(server, "textnn_request_duration_seconds_count", route="/predict") == 2
        assert figure(server, "textnn_results_total", route="/predict") == 6

        shutil.copytree(runs[1], live, dirs_exist_ok=True)
        wait_for(lambda: figure(server, "textnn_reloads_total", outcome="ok") == 2)
        with closing(server.connect()) as caller:
            caller.request("POST", "/predict", json.dumps(BODY), {"Host": "proxy.example"})
            assert json.load(caller.getresponse())["results"][0]["label"] == "FOOD"


@on_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_worker_outlives_the_command(runs, serving, tmp_path, name):
    with serving(runs[0], "--workers", 2, env={"TMPDIR": str(tmp_path)}) as server:
        wait_for(lambda: len(list(tmp_path.glob("textnn-metrics-*/histogram_*"))) == 2)
        children = psutil.Process(server.process.pid).children()
        send = os.killpg if name == "SIGINT" else os.kill  # Ctrl-C reaches the whole group
        send(server.process.pid, getattr(signal, name))
        try:
            wait_for(lambda: all(map(has_ended, children)))
        finally:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    assert list(tmp_path.glob("textnn-metrics-*")) == []


def test_workers_run_the_users_code(runs, serving, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text("import os, pathlib\npathlib.Path(__file__).with_name(f'{os.getpid()}.ran').touch()\n")
    with serving(runs[0], "--workers", 2, before=["--code", code]) as server:
        wait_for(lambda: len(list(tmp_path.glob("*.ran"))) == 3)
        assert server.call("/predict", BODY).status == 200


def test_a_bad_run_is_refused_before_any_worker_starts(cli):
    cli("serve", "missing", "--port", 0, "--workers", 2).refused("no such run folder")
