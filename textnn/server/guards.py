"""Whose requests are refused: those of other sites' pages, and those that come when too many are under way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv6Address, ip_address

from starlette.datastructures import Headers
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from textnn.runtime.errors import TextnnError
from textnn.server.settings import Settings

MOST_REQUESTS = 512  # each may hold a body
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def guarded(app: ASGIApp, settings: Settings, address: str) -> ASGIApp:
    """The app behind every check, for a server that listens on this IP address."""
    app = _OriginCheck(_RequestLimit(app), settings.allowed_hosts)
    if not ip_address(address).is_loopback:
        return app
    # A page can point its own name at 127.0.0.1 (DNS rebinding), and then only the Host gives it away.
    names = [*_LOOPBACK_NAMES, in_url(address), in_url(settings.host), *settings.allowed_hosts]
    return TrustedHostMiddleware(app, names, www_redirect=False)


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def allowed_host(name: str) -> str:
    """A value of `--allow-host`, as a Host header would spell it."""
    with suppress(ValueError):
        return f"[{IPv6Address(name.strip('[]'))}]"
    if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name, re.ASCII):
        raise TextnnError(
            f"--allow-host is {name!r}. Give a name with no scheme or port, such as example.com or *.example.com."
        )
    return name.lower()


class _OriginCheck:
    """A browser sends another site's POST without asking first, so CORS headers alone would not keep it out."""

    def __init__(self, app: ASGIApp, allowed_hosts: Sequence[str]) -> None:
        self._app = app
        self._patterns = [name.replace("[", "[[]") for name in allowed_hosts]  # an IPv6 bracket is no wildcard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self._is_foreign(Headers(scope=scope)):
            detail = "the request comes from another site's page. Name its host with --allow-host."
            await JSONResponse({"detail": detail}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _is_foreign(self, headers: Headers) -> bool:
        origin = headers.get("origin")
        if origin is None:
            return False
        if origin == "null":  # a file or a sandboxed frame, unless the browser says that it is the server's own page
            return headers.get("sec-fetch-site") != "same-origin"
        authority = origin.lower().partition("://")[2]
        if authority and authority == headers.get("host", "").lower():
            return False
        name = re.sub(r":\d+$", "", authority)
        return not any(fnmatchcase(name, pattern) for pattern in self._patterns)


class _RequestLimit:
    """uvicorn's own limit counts silent connections too, so that they could shut everyone out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._under_way = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if self._under_way >= MOST_REQUESTS:
            detail = f"{MOST_REQUESTS} requests are under way. Try again in a moment."
            await JSONResponse({"detail": detail}, 503)(scope, receive, send)
            return
        self._under_way += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._under_way -= 1
