"""Lets a thread that blocks see an `async` handler's work through."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager

Finish = Callable[[Awaitable[object]], object]


@contextmanager
def in_own_loop() -> Iterator[Finish]:
    """One loop for all handlers, which is made only when the first needs it."""
    with closing(asyncio.Runner()) as runner:
        yield lambda result: runner.run(_awaited(result))


def in_this_loop() -> Finish:
    """To be called from another thread."""
    loop = asyncio.get_running_loop()
    return lambda result: asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()


async def _awaited(result: Awaitable[object]) -> object:
    return await result
