"""Runs the demo's parts side by side. One that dies ends them all."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from fleetwire_runtime.errors import Failure
from fleetwire_runtime.logs import get_logger
from fleetwire_runtime.probes import Problems
from fleetwire_runtime.threads import in_background

log = get_logger(__name__)

Part = Callable[[threading.Event], None]
"""Works until the event is set."""

_PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.02


class Parts:
    def __init__(self, stop: threading.Event) -> None:
        """A part that dies sets `stop`."""
        self._stop = stop
        self._errors: list[Exception] = []

    @contextmanager
    def running(self, parts: Mapping[str, Part]) -> Iterator[None]:
        """Leaving the block stops these parts, and raises the first error that any part has had."""
        done = threading.Event()
        guarded = {name: partial(self._guard, name, part, done) for name, part in parts.items()}
        with in_background(guarded, done, _PATIENCE_SECONDS) as threads:
            yield
        self._errors += [Failure(f"{it.name} does not stop") for it in threads if it.is_alive()]
        if self._errors:
            raise self._errors[0]

    def wait_out(self, problems: Problems) -> None:
        """Until there are none, or a part has died."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (left := problems()) and not self._errors:
            if time.monotonic() > deadline:
                raise Failure(f"the demo is stuck: {left[0]}")
            time.sleep(_POLL_SECONDS)

    def _guard(self, name: str, part: Part, done: threading.Event) -> None:
        try:
            part(done)
            if done.is_set():
                return
            self._errors.append(Failure(f"{name} has ended by itself"))
        except (BrokenPipeError, ModuleNotFoundError) as expected:  # by the command line
            self._errors.append(expected)
        except Exception as error:
            log.debug("a part has died", part=name, exc_info=True)
            cause = str(error) if isinstance(error, Failure) else repr(error)
            self._errors.append(Failure(f"{name} has failed: {cause}"))
        self._stop.set()
