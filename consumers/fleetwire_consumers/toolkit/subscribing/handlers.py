"""`Handlers`: functions that are called for the events that they ask for."""

import asyncio
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TypeVar, Unpack

from fleetwire_consumers.toolkit.subscribing.event_loop import in_own_loop, in_this_loop
from fleetwire_consumers.toolkit.subscribing.handler_loop import RunOptions, consume
from fleetwire_consumers.toolkit.subscribing.routes import (
    HandlerRoute,
    Kind,
    RouteFilter,
    filter_of,
)
from fleetwire_runtime.errors import UsageError
from fleetwire_schemas.events import Event

Handler = TypeVar("Handler", bound=Callable[[Event], object])
BatchHandler = TypeVar("BatchHandler", bound=Callable[[list[Event]], object])
_Function = TypeVar("_Function", bound=Callable[..., object])


class Handlers:
    """Plain or `async` functions. Each event goes to all that ask for it, one after another.

    A handler raises `RetryLater` or `NeverValid` to say what is to happen next. Any other
    exception ends the run, and the event comes again in the next one.
    """

    def __init__(self) -> None:
        self.routes: list[HandlerRoute] = []

    def on(
        self,
        *kinds: Kind,
        hubs: str | Collection[str] | None = None,
        labels: str = "",
        where: Callable[[Event], object] | None = None,
    ) -> Callable[[Handler], Handler]:
        """Decorates a function of one event. With no arguments, it gets every event.

        Args:
            kinds: Reasons or policy transitions, in any case, and classes such as `PolicyEvent`.
            hubs: Only these hubs.
            labels: A selector, such as `env=prod,!canary`, on the cluster's labels.
            where: Any further test.
        """
        return self._adder(filter_of(kinds, hubs, labels, where), None)

    def on_batch(
        self,
        *kinds: Kind,
        size: int = 100,
        hubs: str | Collection[str] | None = None,
        labels: str = "",
        where: Callable[[Event], object] | None = None,
    ) -> Callable[[BatchHandler], BatchHandler]:
        """Like `on`, for a function of a list: up to `size` events that arrived together."""
        if size < 1:
            raise UsageError("a batch's size is 1 at least")
        return self._adder(filter_of(kinds, hubs, labels, where), size)

    def run(self, kafka: str | None = None, **options: Unpack[RunOptions]) -> None:
        """Until `stop` is set, or with `once` until what is there is done.

        The options are those of `subscribe`, and `dead_letters`: the name of a topic.
        """
        with in_own_loop() as finish:
            consume(self.routes, finish, kafka, options)

    async def run_async(self, kafka: str | None = None, **options: Unpack[RunOptions]) -> None:
        """Like `run`. `async` handlers run in this event loop, and plain ones in a thread.

        Cancelling it lets the event in hand finish, and commits.
        """
        loop = asyncio.get_running_loop()
        stop = options["stop"] = options.get("stop") or threading.Event()
        work = loop.run_in_executor(None, consume, self.routes, in_this_loop(), kafka, options)
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            stop.set()
            with suppress(asyncio.CancelledError):  # of the handler, as the loop shuts down
                await work
            raise

    def _adder(
        self, wanted: RouteFilter, batch_size: int | None
    ) -> Callable[[_Function], _Function]:
        def add(handler: _Function) -> _Function:
            self.routes.append(HandlerRoute(wanted, handler, batch_size))
            return handler

        return add
