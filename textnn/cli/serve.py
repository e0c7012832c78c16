"""`textnn serve`."""

import socket
from typing import Annotated

from typer import Option

from textnn.cli.options import RunPath
from textnn.runtime import progress
from textnn.runtime.errors import TextnnError, missing_extra

_MOST_CONNECTIONS = 512  # each may hold a request's body; any more are answered 503


def serve(
    path: RunPath,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. There is no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
) -> None:
    """Answer HTTP requests with a model, and show a page for trying it.

    \b
      textnn serve runs/reviews
      curl localhost:8000/predict -d '{"texts": ["a great film"], "top_k": 2}'
    """
    try:
        import uvicorn

        from textnn.server import create_app
    except ModuleNotFoundError:
        raise missing_extra("serve", "serve") from None

    from textnn.runs.format import load_run

    app = create_app(load_run(path))
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # Without its protocol, asyncio would leave Nagle's algorithm on, and each answer would wait 40 ms.
        listener = socket.socket(family, kind, protocol, socket.create_server(address[:2], family=family).detach())
    except OSError as error:
        raise TextnnError(f"can't listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    shown = f"[{host}]" if ":" in host else host
    progress.note(f"Serving {path} at http://{shown}:{listener.getsockname()[1]}/ until Ctrl-C")
    # h11 puts a limit on the headers, and httptools none.
    config = uvicorn.Config(app, http="h11", log_level="warning", access_log=False, limit_concurrency=_MOST_CONNECTIONS)
    uvicorn.Server(config).run([listener])
