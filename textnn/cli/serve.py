"""`textnn serve`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from textnn.cli.options import Fallback, Reject, RunPath, Threshold
from textnn.runtime.errors import missing_extra


def serve(
    context: Context,
    path: RunPath,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. There is no login.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8000,
    workers: Annotated[int, Option(min=1, metavar="N", help="How many processes answer.")] = 1,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also accept this name as a Host or an Origin. Repeatable.")
    ] = None,
    threshold: Threshold = None,
    reject: Reject = None,
    fallback: Fallback = None,
) -> None:
    """Answer HTTP requests with a model, and show a page for trying it.

    When the run in the folder is replaced, the new model takes over.

    \b
      textnn serve runs/reviews
      curl localhost:8000/predict -d '{"texts": ["a great film"], "top_k": 2}'
    """
    try:
        from textnn.server import guards, process
        from textnn.server.settings import Settings
    except ModuleNotFoundError:
        raise missing_extra("serve", "serve") from None

    settings = Settings(
        run=path.absolute(),  # `.` would move with a folder that is renamed
        host=host,
        port=port,
        workers=workers,
        allowed_hosts=tuple(map(guards.allowed_host, allow_host or [])),
        threshold=threshold,
        reject=reject,
        fallback=fallback and fallback.absolute(),
        code=tuple(map(Path, context.find_root().params["code"] or [])),
    )
    process.serve(settings)
