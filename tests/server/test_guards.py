import socket
from contextlib import ExitStack, suppress

import pytest

pytest.importorskip("fastapi")

from textnn.server.guards import allowed_host

BODY = {"texts": ["soup"]}
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
LOOPBACK, ANYWHERE = "127.0.0.1", "0.0.0.0"


@pytest.mark.parametrize(
    ("address", "allowed", "host", "origin", "status"),
    [
        (LOOPBACK, [], "localhost:8000", None, 200),
        (LOOPBACK, [], "localhost:8000", "http://localhost:8000", 200),
        (LOOPBACK, [], "127.0.0.1:8000", "http://127.0.0.1:8000", 200),
        ("::1", [], "[::1]:8000", "http://[::1]:8000", 200),
        ("127.0.0.2", [], "127.0.0.2:8000", None, 200),
        (LOOPBACK, [], "other.example", None, 400),
        ("::1", [], "other.example:8000", "http://other.example:8000", 400),
        (LOOPBACK, [], "localhost.other.example", None, 400),
        (LOOPBACK, [], "localhost:8000", "https://other.example", 403),
        (LOOPBACK, [], "localhost:8000", "http://localhost:3000", 403),
        (LOOPBACK, [], "localhost:8000", "null", 403),
        (LOOPBACK, [], "localhost:8000", "", 403),
        (ANYWHERE, [], "box.example:8000", "http://box.example:8000", 200),
        (ANYWHERE, [], "box.example:8000", "http://other.example", 403),
        # A proxy may pass the Host on, drop its port, or replace it.
        (LOOPBACK, ["Proxy.example"], "proxy.example", "https://proxy.example", 200),
        (LOOPBACK, ["proxy.example"], "proxy.example", "https://proxy.example:8443", 200),
        (LOOPBACK, ["proxy.example"], "127.0.0.1:8000", "https://proxy.example", 200),
        (LOOPBACK, ["proxy.example"], "proxy.example", "https://proxy.example.other.example", 403),
        (LOOPBACK, ["*.proxy.example"], "a.proxy.example", "https://b.proxy.example", 200),
        (LOOPBACK, ["*.proxy.example"], "a.proxy.example", "https://notproxy.example", 403),
        (LOOPBACK, ["2001:db8::1"], "[2001:db8::1]", "https://[2001:db8::1]:8443", 200),
    ],
)
def test_only_known_hosts_and_origins_are_answered(runs, client, address, allowed, host, origin, status):
    server = client(runs[0], address, allowed_hosts=tuple(map(allowed_host, allowed)))
    headers = {"Host": host} if origin is None else {"Host": host, "Origin": origin}
    assert server.post("/predict", json=BODY, headers=headers).status_code == status


def test_a_null_origin_passes_only_from_the_servers_own_page(runs, client):
    server = client(runs[0])
    for site, status in (("same-origin", 200), ("cross-site", 403)):
        headers = {"Origin": "null", "Sec-Fetch-Site": site}
        assert server.post("/predict", json=BODY, headers=headers).status_code == status


def test_an_allowed_host_is_a_bare_name(runs, cli):
    for name in ("https://proxy.example", "proxy.example:8443", "a*b", ""):
        cli("serve", runs[0], "--allow-host", name).refused("--allow-host", "no scheme or port")


def connected(server, stack):
    return stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=20))


def wait_until_closed(caller):
    with suppress(ConnectionResetError):
        while caller.recv(1 << 16):
            pass


def test_silent_connections_shut_no_one_out(runs, serving):
    with serving(runs[0]) as server, ExitStack() as stack:
        server.call("/health")
        for _ in range(600):
            connected(server, stack)
        assert server.call("/predict", BODY).status == 200


def test_every_wait_for_a_caller_ends(runs, serving):
    prelude = "from textnn.server import connections as c; c.IDLE_SECONDS, c.TRANSFER_SECONDS = 0.5, 1.5"
    with serving(runs[0], prelude=prelude) as server, ExitStack() as stack:
        server.call("/health")
        silent, slow, idle, bodiless, deaf = (connected(server, stack) for _ in range(5))
        bodiless.sendall(HEAD % 10)
        deaf.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 2000)  # more answers than the buffers hold
        idle.sendall(HEAD % 2 + b"{}")
        assert idle.recv(12) == b"HTTP/1.1 422"
        idle.sendall(b"G")

        slow.sendall(b"GET /health HTTP/1.1\r\nX: ")
        slow.settimeout(0.1)
        with pytest.raises(ConnectionError):
            for _ in range(200):
                slow.sendall(b"a")
                with suppress(TimeoutError):
                    slow.recv(1)

        wait_until_closed(silent)
        wait_until_closed(idle)
        assert bodiless.recv(12) == b"HTTP/1.1 408"
        deaf.settimeout(20)
        with pytest.raises(ConnectionError):
            while True:
                deaf.sendall(b"\r\n" * 100_000)


def test_requests_beyond_the_limit_are_told_to_wait(runs, serving):
    with serving(runs[0], prelude="from textnn.server import guards; guards.MOST_REQUESTS = 1") as server:
        with ExitStack() as stack:
            caller = connected(server, stack)
            caller.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n")
            caller.sendall(b"Expect: 100-continue\r\n\r\n")
            assert caller.recv(100).startswith(b"HTTP/1.1 100")
            refused = server.call("/predict", BODY)
            assert (refused.status, "Try again" in refused.json["detail"]) == (503, True)
            caller.sendall(b"{}")
            assert caller.recv(12) == b"HTTP/1.1 422"
        assert server.call("/predict", BODY).status == 200
