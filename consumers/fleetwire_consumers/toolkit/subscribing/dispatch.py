"""Calls handlers, and acts on what they raise. It knows no broker."""

import inspect
from collections.abc import Callable, Sequence

from fleetwire_consumers.toolkit.subscribing.event_loop import Finish
from fleetwire_consumers.toolkit.subscribing.routes import HandlerRoute
from fleetwire_runtime.backoff import Backoff
from fleetwire_schemas.events import Event


class RetryLater(Exception):
    """The fault may pass. The handler gets the same event again, and later events wait.

    It comes after `seconds`, or else after a wait that grows to 10 s.
    """

    def __init__(self, cause: str = "", *, seconds: float | None = None) -> None:
        super().__init__(cause)
        self.seconds = seconds


class NeverValid(Exception):
    """No second try can help. The event becomes a dead letter, and the next one comes."""


class Dispatcher:
    """An event is finished once `take` and a later `flush` have returned.

    `wait` is given each `RetryLater` and the seconds to wait, and raises to give up.
    """

    def __init__(
        self,
        routes: Sequence[HandlerRoute],
        *,
        finish: Finish,
        wait: Callable[[RetryLater, float], None],
        reject: Callable[[Event, str], None],
    ) -> None:
        self._finish = finish
        self._wait = wait
        self._reject = reject
        self._pending: dict[HandlerRoute, list[Event]] = {route: [] for route in routes}
        self._failure: BaseException | None = None

    def take(self, event: Event) -> None:
        for route, pending in self._pending.items():
            if not route.filter.takes(event):
                continue
            if route.batch_size is None:
                self._deliver(route, [event])
                continue
            pending.append(event)
            if len(pending) >= route.batch_size:
                self._deliver_batch(route)

    def flush(self) -> None:
        """Raises once a batch has failed in `take`, so that its events are never committed."""
        if self._failure is not None:
            raise self._failure
        for route, pending in self._pending.items():
            if pending:
                self._deliver_batch(route)

    def _deliver_batch(self, route: HandlerRoute) -> None:
        try:
            self._deliver(route, self._pending[route])
        except BaseException as failure:
            self._failure = failure
            raise
        self._pending[route].clear()

    def _deliver(self, route: HandlerRoute, events: list[Event]) -> None:
        try:
            self._call_with_retries(route, events)
        except NeverValid as error:
            if len(events) == 1:
                self._reject(events[0], str(error) or "never valid")
                return
            middle = len(events) // 2  # in halves, until the one at fault is alone
            self._deliver(route, events[:middle])
            self._deliver(route, events[middle:])

    def _call_with_retries(self, route: HandlerRoute, events: list[Event]) -> None:
        backoff = Backoff()
        while True:
            try:
                result = route.handler(events[0] if route.batch_size is None else list(events))
                if inspect.isawaitable(result):
                    self._finish(result)
                return
            except RetryLater as fault:
                self._wait(fault, backoff.next() if fault.seconds is None else fault.seconds)
