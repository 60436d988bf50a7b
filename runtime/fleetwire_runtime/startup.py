"""A service gives its servers a moment to come up before it gives up on them."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.logs import get_logger

log = get_logger(__name__)

Result = TypeVar("Result")

PATIENCE_SECONDS = 15.0


def retry_until_up(connect: Callable[[], Result], stop: threading.Event, *, once: bool) -> Result:
    """A wrong address ends in an error, not in a service that waits for ever. `once` tries once.

    The patience counts from the first failure: a server that stalls can make one try outlast it.
    """
    deadline = None
    backoff = Backoff(first=0.5, longest=2.0)
    while True:
        try:
            return connect()
        except Unavailable as fault:
            log.debug("not reachable yet", cause=str(fault))
            deadline = deadline or time.monotonic() + PATIENCE_SECONDS
            if once or time.monotonic() >= deadline or stop.wait(backoff.next()):
                raise
