"""The routes, and the middleware around them."""

import re
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import textnn
from textnn.server import schemas
from textnn.server.endpoint import Endpoint
from textnn.server.follow import Follower
from textnn.server.guards import guarded
from textnn.server.metrics import CONTENT_TYPE, Metrics, MetricsMiddleware
from textnn.server.model import TASK_NAMES, ServedModel
from textnn.server.schemas import Results, Task
from textnn.server.settings import Settings

_CLASSIFIER = {"/predict": Endpoint(schemas.PredictBody, Results[schemas.Prediction], ServedModel.predict)}
_LANGUAGE_MODEL = {
    "/score": Endpoint(schemas.ScoreBody, Results[schemas.Score], ServedModel.score),
    "/sample": Endpoint(schemas.SampleBody, Results[schemas.Sample], ServedModel.sample),
    "/next_words": Endpoint(schemas.NextWordsBody, Results[schemas.NextWord], ServedModel.next_words),
}
_MODEL_HEADER = {"X-Textnn-Model": {"description": "The id of the model that answered.", "schema": {"type": "string"}}}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"headers": _MODEL_HEADER},
    "default": {"model": schemas.Error, "description": "An error.", "headers": _MODEL_HEADER},
}


def create_app(settings: Settings, address: str, task: Task | None = None) -> ASGIApp:
    """The whole server of one process that listens on this IP address. With `task`, the run must be of that task."""
    metrics = Metrics(is_shared=settings.workers > 1)
    follower = Follower(settings, metrics, task)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with follower.following():
            yield

    # FastAPI's own documentation pages load scripts from the network.
    api = FastAPI(title="textnn", version=textnn.__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    api.add_exception_handler(Exception, _internal_error)
    _add_model_routes(api, follower.model.task)
    _add_status_routes(api, metrics)
    _add_page(api)

    # These stand outside FastAPI, so that refusals and internal errors are counted and name the model too.
    routes = {route.path for route in api.routes if hasattr(route, "path")}
    app = MetricsMiddleware(guarded(api, settings, address), metrics, routes)
    return _OneModel(app, follower)


class _OneModel:
    """Gives a request the model that is in use when it begins, as `scope["model"]`, and names that in the answer."""

    def __init__(self, app: ASGIApp, follower: Follower) -> None:
        self._app, self._follower = app, follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        scope["model"] = self._follower.model
        header = b"x-textnn-model", scope["model"].id.encode()

        async def name_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], header]
            await send(message)

        try:
            await self._app(scope, receive, name_and_send)
        finally:
            del scope["model"]  # the scope outlives the request, and would keep a replaced model in memory


def _add_model_routes(api: FastAPI, task: Task) -> None:
    endpoints, others = (_LANGUAGE_MODEL, _CLASSIFIER) if task == "lm" else (_CLASSIFIER, _LANGUAGE_MODEL)
    for path, endpoint in endpoints.items():
        api.add_route(path, endpoint.respond, ["POST"])  # a plain route answers sooner; the next only describes it
        body = {"required": True, "content": {"application/json": {"schema": endpoint.takes.model_json_schema()}}}
        api.add_api_route(
            path,
            endpoint.respond,
            methods=["POST"],
            name=path[1:],
            response_model=endpoint.gives,
            responses=_RESPONSES,
            openapi_extra={"requestBody": body},
        )

    async def not_this_model(request: Request) -> None:
        advice = f"Use {' or '.join(endpoints)}."
        raise HTTPException(404, f"this run is {TASK_NAMES[task]}, and has no {request.url.path}. {advice}")

    for path in others:
        api.post(path, include_in_schema=False)(not_this_model)


def _add_status_routes(api: FastAPI, metrics: Metrics) -> None:
    @api.get("/health", responses=_RESPONSES)
    async def health(request: Request) -> schemas.Health:
        return request.scope["model"].health()

    @api.get("/metrics", name="metrics", response_class=PlainTextResponse)
    def exposition() -> Response:
        """In the text format of Prometheus."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE)


def _add_page(api: FastAPI) -> None:
    """The browser runs the page's own script and no other, and calls only this server."""
    page = Path(__file__).with_name("page.html").read_text("utf-8")
    (script,) = re.findall(r"(?s)<script>(.*)</script>", page)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"

    @api.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": policy})


async def _internal_error(request: Request, error: Exception) -> Response:
    """uvicorn then logs the error and closes the connection."""
    return JSONResponse({"detail": "the server failed. Its log says where."}, 500, {"Connection": "close"})
