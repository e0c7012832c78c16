"""From a POST request to its answer: reading the body, checking it, and choosing where the model runs."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import HTTPException, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from textnn.runtime.errors import TextnnError
from textnn.server.connections import TRANSFER_SECONDS
from textnn.server.model import Records, ServedModel
from textnn.server.schemas import Body

MOST_BYTES = 1_000_000
_SHORT_BYTES = 4_000
_THREADS = ThreadPoolExecutor(2)  # long requests at a time, which bounds the memory in use


@dataclass
class _Batch:
    texts: list[str] = field(default_factory=list)
    results: Records | None = None


@dataclass
class Endpoint:
    """Short requests are answered on the event loop, since a thread would cost more, and the others in turn."""

    takes: type[Body]
    gives: type[BaseModel]
    answer: Callable[[ServedModel, Any], Records]
    _open: dict[object, _Batch] = field(default_factory=dict, init=False)

    async def respond(self, request: Request) -> Response:
        model: ServedModel = request.scope["model"]
        sent = await _read(request)
        body = _parse(self.takes, sent)
        options = body.options()
        is_plain = (
            options.get("texts") is not None
            and options.keys().isdisjoint({"tags", "rows"})
            and not options.get("explain")
        )
        try:
            if is_plain and len(sent) < _SHORT_BYTES and not model.is_slow:
                results = await self._with_others(model, body)
            else:
                results = await asyncio.wrap_future(_THREADS.submit(self.answer, model, body))
        except TextnnError as error:
            raise HTTPException(422, str(error)) from None
        request.scope["results"] = len(results)
        return Response(json.dumps({"results": results}, default=vars), media_type="application/json")

    async def _with_others(self, model: ServedModel, body: Body) -> Records:
        """Requests that arrive together with the same model and options share one call. None waits for another."""
        options = dict(vars(body))
        texts = options.pop("texts")
        key = model, *options.values()
        batch = self._open.setdefault(key, _Batch())
        first = len(batch.texts)
        batch.texts += texts
        await asyncio.sleep(0)
        if self._open.get(key) is batch:
            del self._open[key]
            with suppress(TextnnError, HTTPException):  # then each is tried alone, and gets its own answer
                batch.results = self.answer(model, body.model_copy(update={"texts": batch.texts}))
        return self.answer(model, body) if batch.results is None else batch.results[first : first + len(texts)]


async def _read(request: Request) -> bytearray:
    """The body, whatever type or length its headers claim."""
    sent = bytearray()
    try:
        async with asyncio.timeout(TRANSFER_SECONDS):
            async for chunk in request.stream():
                sent += chunk
                if len(sent) > MOST_BYTES:
                    raise HTTPException(413, f"the body is over {MOST_BYTES:,} bytes. Send fewer texts at a time.")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the whole body did not arrive within {TRANSFER_SECONDS} s.") from None
    return sent


def _parse(kind: type[Body], sent: bytearray) -> Body:
    try:
        return kind.model_validate_json(sent)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
    where = str(first["loc"][0])[:40] if first["loc"] else "the body"
    where += "".join(f"[{step}]" for step in first["loc"][1:] if isinstance(step, int))
    status = {"json_invalid": 400, "too_long": 413, "string_too_long": 413}.get(first["type"], 422)
    raise HTTPException(status, f"{where}: {first['msg']}. Send a JSON object of {', '.join(kind.model_fields)}.")
