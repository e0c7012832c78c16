"""A model behind HTTP: the routes, their limits, and the page at `/`."""

import asyncio
import json
import re
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.requests import ClientDisconnect

import textnn
from textnn.api import model_of
from textnn.runtime.classifier import Classifier
from textnn.runtime.errors import TextnnError
from textnn.runtime.explanation import MOST_SPANS
from textnn.runtime.language_model import LanguageModel
from textnn.runtime.results import records
from textnn.runtime.run import Run

MOST_BYTES = 1_000_000
MOST_TEXTS = 1_000
MOST_PROBABILITIES = 200_000
MOST_EXPLAINED = 10_000_000
"""Characters that `explain` reads: each text once for each of its words, or spans."""
MOST_PROMPT = 2_000
MOST_SAMPLED = 4_000
BODY_SECONDS = 30
_SHORT_BYTES = 4_000

Records = list[dict[str, Any]]
Answer = Callable[[Any], Records]


class _Body(BaseModel, strict=True, extra="forbid"):
    def options(self) -> dict[str, Any]:
        """The fields that the request gave."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class PredictBody(_Body):
    texts: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)]
    top_k: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    explain: bool = False
    tags: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)] | None = None


class ScoreBody(_Body):
    texts: Annotated[list[str], Field(max_length=MOST_TEXTS, fail_fast=True)]
    per_token: bool = False
    spelling: bool = True
    fluency: bool = False
    fast: bool = False


class SampleBody(_Body):
    prompt: Annotated[str, Field(max_length=MOST_PROMPT)] = ""
    n: Annotated[int, Field(ge=1)] = 1
    lines: Annotated[int, Field(ge=1)] = 1
    max_tokens: Annotated[int, Field(ge=1, le=1_000)] = 200
    temperature: Annotated[float, Field(ge=0)] = 1.0
    top_k: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None


class NextWordsBody(_Body):
    prefix: Annotated[str, Field(max_length=MOST_PROMPT)]
    top_k: Annotated[int, Field(ge=1, le=1_000)] = 10
    complete: bool = False
    unknown: bool = True


def create_app(run: Run) -> FastAPI:
    model = model_of(run)
    # FastAPI's own documentation pages load scripts from the network.
    app = FastAPI(title="textnn", version=textnn.__version__, docs_url=None, redoc_url=None)
    turn = asyncio.Semaphore(2)  # long requests at a time, which bounds the memory in use
    slow = any(part.type == "transformer" for part in run.active_parts)
    most_explained = MOST_BYTES if slow else MOST_EXPLAINED  # a transformer reads no more than a full body holds
    routes = _classifier_routes(model, most_explained) if isinstance(model, Classifier) else _language_routes(model)
    for path, (kind, answer) in routes.items():
        schema = {"required": True, "content": {"application/json": {"schema": kind.model_json_schema()}}}
        respond = _Endpoint(kind, answer, turn, 0 if slow else _SHORT_BYTES).respond
        app.add_route(path, respond, ["POST"])  # a plain route answers sooner; the next one only describes it
        app.post(path, name=path[1:], openapi_extra={"requestBody": schema})(respond)

    task = "number" if any(head.kind == "number" for head in run.heads) else "classify" if run.heads else "lm"
    status = {"status": "ok", "task": task, "model": repr(model)}
    page = Path(__file__).with_name("server.html").read_text("utf-8")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return status

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _content_policy(page)})

    async def not_this_model(request: Request) -> None:
        name = "classifier" if run.heads else "language model"
        raise HTTPException(404, f"this run is a {name}, and has no {request.url.path}. Use {' or '.join(routes)}.")

    for path in {"/predict", "/score", "/sample", "/next_words"} - set(routes):
        app.post(path, include_in_schema=False)(not_this_model)
    return app


def _classifier_routes(model: Classifier, most_explained: int) -> dict[str, tuple[type[_Body], Answer]]:
    sizes = [len(head.labels) for head in model._run.heads]

    def predict(body: PredictBody) -> Records:
        if body.top_k is not None:
            each = sum(size if body.top_k == "all" else min(size, body.top_k) for size in sizes)
            _limit(each * len(body.texts), MOST_PROBABILITIES, "probabilities", "Lower top_k, or send fewer texts.")
        if body.explain:
            work = sum(len(text) * min(len(text), MOST_SPANS) for text in body.texts)
            _limit(work, most_explained, "characters to be read by explain", "Send fewer or shorter texts.")
        return records(model.predict_columns(**body.options()))

    return {"/predict": (PredictBody, predict)}


def _language_routes(model: LanguageModel) -> dict[str, tuple[type[_Body], Answer]]:
    def score(body: ScoreBody) -> Records:
        if body.per_token:
            length = sum(map(len, body.texts))
            _limit(length, MOST_PROBABILITIES, "characters to be scored per token", "Send fewer or shorter texts.")
        return list(map(vars, model.score(**body.options())))

    def sample(body: SampleBody) -> Records:
        _limit(body.n * body.max_tokens, MOST_SAMPLED, "tokens", "Lower n or max_tokens.")
        return [{"text": text} for text in model.sample(**body.options())]

    def next_words(body: NextWordsBody) -> Records:
        return [{"text": word, "probability": p} for word, p in model.next_words(**body.options())]

    return {"/score": (ScoreBody, score), "/sample": (SampleBody, sample), "/next_words": (NextWordsBody, next_words)}


def _limit(asked: int, most: int, what: str, advice: str) -> None:
    if asked > most:
        raise HTTPException(413, f"the request asks for {asked:,} {what}, and the limit is {most:,}. {advice}")


@dataclass
class _Batch:
    texts: list[str] = field(default_factory=list)
    results: Records | None = None


class _Endpoint:
    """Short requests are answered on the event loop, since a thread would cost more, and the others in turn."""

    def __init__(self, kind: type[_Body], answer: Answer, turn: asyncio.Semaphore, short_bytes: int) -> None:
        self.kind, self.answer, self.turn, self.short_bytes = kind, answer, turn, short_bytes
        self._open: dict[object, _Batch] = {}

    async def respond(self, request: Request) -> Response:
        sent = await _read(request)
        body = _parse(self.kind, sent)
        options = body.options()
        try:
            if (
                len(sent) < self.short_bytes
                and "texts" in options
                and not (options.get("explain") or "tags" in options)
            ):
                results = await self._with_others(body)
            else:
                async with self.turn:
                    results = await asyncio.to_thread(self.answer, body)
        except TextnnError as error:
            raise HTTPException(422, str(error)) from None
        return Response(json.dumps({"results": results}, default=vars), media_type="application/json")

    async def _with_others(self, body: _Body) -> Records:
        """Requests that arrive together with the same options share one call. None waits for another to come."""
        options = dict(vars(body))
        texts, key = options.pop("texts"), tuple(options.values())
        batch = self._open.setdefault(key, _Batch())
        first = len(batch.texts)
        batch.texts += texts
        await asyncio.sleep(0)
        if self._open.get(key) is batch:
            del self._open[key]
            with suppress(TextnnError, HTTPException):  # then each is tried alone, and gets its own answer
                batch.results = self.answer(body.model_copy(update={"texts": batch.texts}))
        return self.answer(body) if batch.results is None else batch.results[first : first + len(texts)]


async def _read(request: Request) -> bytearray:
    """The body, whatever type or length its headers claim."""
    sent = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                sent += chunk
                if len(sent) > MOST_BYTES:
                    raise HTTPException(413, f"the body is over {MOST_BYTES:,} bytes. Send fewer texts at a time.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the whole body did not arrive within {BODY_SECONDS} s.") from None
    return sent


def _parse(kind: type[_Body], sent: bytearray) -> _Body:
    try:
        return kind.model_validate_json(sent)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
    where = str(first["loc"][0])[:40] if first["loc"] else "the body"
    where += "".join(f"[{step}]" for step in first["loc"][1:] if isinstance(step, int))
    status = {"json_invalid": 400, "too_long": 413, "string_too_long": 413}.get(first["type"], 422)
    raise HTTPException(status, f"{where}: {first['msg']}. Send a JSON object of {', '.join(kind.model_fields)}.")


def _content_policy(page: str) -> str:
    """The browser runs the page's own script and no other, and calls only this server."""
    (script,) = re.findall(r"(?s)<script>(.*)</script>", page)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return f"default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
