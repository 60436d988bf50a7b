"""Logs go to stderr: readable on a terminal, JSON otherwise."""

import logging
import os
import sys
from typing import Any

import structlog
from structlog.stdlib import BoundLogger, ProcessorFormatter
from structlog.typing import Processor

# These log whole URLs, which can hold a secret, or retries that we report ourselves.
_QUIETED = ("alembic", "httpcore", "httpx", "urllib3")


class _Readable(dict[str, Any]):
    """What a handler that knows nothing of structlog prints."""

    def __str__(self) -> str:
        details = (f"{name}={value!r}" for name, value in self.items() if name != "event")
        return " ".join([str(self["event"]), *details])


def get_logger(name: str) -> BoundLogger:
    """Logs through `logging`, so a program that imports us keeps control of its own output."""
    processors: list[Processor] = [
        structlog.stdlib.filter_by_level,
        lambda _logger, _method, fields: _Readable(fields),
        ProcessorFormatter.wrap_for_formatter,
    ]
    return BoundLogger(logging.getLogger(name), processors, {})


def configure_logging(level: str = "info") -> None:
    renderers: list[Processor]
    if sys.stderr.isatty():
        renderers = [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(
                colors=not os.environ.get("NO_COLOR"),
                repr_native_str=True,  # text from a hub must not steer the terminal
                exception_formatter=structlog.dev.plain_traceback,  # locals can hold secrets
            ),
        ]
    else:
        renderers = [
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(default=str),
        ]
    common = [structlog.processors.add_log_level, ProcessorFormatter.remove_processors_meta]
    handler = logging.StreamHandler()
    handler.setFormatter(ProcessorFormatter(processors=[*common, *renderers]))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for name in _QUIETED:
        logging.getLogger(name).setLevel(logging.ERROR)
