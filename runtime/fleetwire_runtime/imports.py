"""Keeps libraries from loading extras that we never use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# structlog and Alembic's Mako load these if they can, to colour tracebacks: 9 MiB and 0.1 s.
_UNUSED = ("pygments", "rich.console", "rich.pretty")


@contextmanager
def without_extras() -> Iterator[None]:
    """What the block imports takes them for absent. For a command's start, before any thread."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
