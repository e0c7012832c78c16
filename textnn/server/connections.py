"""Time limits on connections. uvicorn's own begins only after a first answer, and any byte cancels it."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

IDLE_SECONDS = 5
"""For the whole of a request's headers, counted from the connection's opening or its last answer."""
TRANSFER_SECONDS = 30
"""For sending a body, and for taking an answer."""
_CHECK_SECONDS = 0.5


class TimedConnection(H11Protocol):
    """It builds on h11, which puts a limit on the size of the headers, where httptools has none."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting_since = self.loop.time()
        self._next_check = self.loop.call_later(_CHECK_SECONDS, self._check)

    def on_response_complete(self) -> None:
        self._waiting_since = self.loop.time()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def _check(self) -> None:
        self._next_check = self.loop.call_later(_CHECK_SECONDS, self._check)
        waited = self.loop.time() - self._waiting_since
        is_idle = self.cycle is None or self.cycle.response_complete
        if self.transport.get_write_buffer_size() and waited > TRANSFER_SECONDS:
            self.transport.abort()  # closing would wait for the caller to read
        elif is_idle and waited > IDLE_SECONDS:
            self.transport.close()
