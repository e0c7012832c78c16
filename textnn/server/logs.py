"""The server's log, on standard error. It holds no caller's text."""

import logging
import traceback
from typing import Any

from textnn.runtime.progress import printable


class _Formatter(logging.Formatter):
    """An exception's message may quote a request, so a traceback has only its frames and the exception's type."""

    def format(self, record: logging.LogRecord) -> str:
        summary = record.getMessage().partition("\n")[0]  # on further lines, asyncio shows the objects involved
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        line = printable(level + summary)
        if not record.exc_info or record.exc_info[0] is None:
            return line
        kind, _, frames = record.exc_info
        return f"{line}\nTraceback (most recent call last):\n{''.join(traceback.format_tb(frames))}{kind.__name__}"


LOG_CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"without_text": {"()": _Formatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "without_text"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"textnn.server": {"level": "INFO"}},
}
