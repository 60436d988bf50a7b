"""Logs go to stderr: readable on a terminal, JSON otherwise."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import structlog
from structlog.stdlib import BoundLogger, ProcessorFormatter
from structlog.typing import EventDict, Processor

# These log whole URLs or headers, which can hold a secret, or retries that we report ourselves.
_QUIETED = ("alembic", "botocore", "httpcore", "httpx", "urllib3")


_concealers: list[Callable[[Any], Any]] = []


def conceal_in_logs(conceal: Callable[[Any], Any]) -> None:
    """For secrets that the process learns of as it runs, and that any library might quote."""
    _concealers.append(conceal)


def concealed(value: Any) -> Any:
    for conceal in _concealers:
        value = conceal(value)
    return value


def _conceal_fields(_logger: object, _method: str, fields: EventDict) -> EventDict:
    if not _concealers:
        return fields
    plain = (str, int, float, list, dict, type(None))
    return {k: concealed(v if isinstance(v, plain) else str(v)) for k, v in fields.items()}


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
            structlog.processors.JSONRenderer(default=str),
        ]
    common: list[Processor] = [
        ProcessorFormatter.remove_processors_meta,
        structlog.processors.format_exc_info,
        _conceal_fields,
        structlog.processors.add_log_level,
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(ProcessorFormatter(processors=[*common, *renderers]))
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for name in _QUIETED:
        logging.getLogger(name).setLevel(logging.ERROR)
