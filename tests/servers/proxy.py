"""A TCP proxy on loopback that fails on request."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any, Self

from tests.servers.ports import LOOPBACK, reserve_port


class FaultProxy:
    """Forwards `address` to a loopback port. A fault is in force when its call returns."""

    def __init__(self, target_port: int) -> None:
        self._target_port = target_port
        self._cleanup = ExitStack()
        self.port = reserve_port(until=self._cleanup)
        self.address = f"{LOOPBACK}:{self.port}"
        self._delay = 0.0
        self._dropping_replies = False
        self._flowing = asyncio.Event()
        self._listener: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.heal()

    def cut(self) -> None:
        """Close every connection and refuse new ones."""
        self._call(self._cut())

    def go_silent(self) -> None:
        """Keep sockets open and accept new ones, but hold back everything, even a close."""
        self._call(self._go_silent())

    def drop_replies(self) -> None:
        """Let requests through and discard what the server answers."""
        self._dropping_replies = True

    def delay(self, seconds: float) -> None:
        """Hold each chunk this long, in both directions."""
        self._delay = seconds

    def heal(self) -> None:
        """End every fault. What silence held back is delivered."""
        self._call(self._heal())

    def close(self) -> None:
        if not self._loop.is_closed():
            self.cut()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, change: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(change, self._loop).result()

    async def _cut(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _go_silent(self) -> None:
        self._flowing.clear()

    async def _heal(self) -> None:
        if self._dropping_replies:
            # A stream with a hole in it is something TCP never delivers.
            await self._cut()
        self._delay = 0.0
        self._dropping_replies = False
        self._flowing.set()
        if not self._listener:
            self._listener = await asyncio.start_server(self._serve, LOOPBACK, self.port)

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        connection = asyncio.current_task()
        self._connections.add(connection)
        with ExitStack() as ending, suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            ending.callback(self._connections.discard, connection)
            ending.callback(client.transport.abort)
            if not self._listener:  # accepted just before a cut
                return
            await self._flowing.wait()
            replies, server = await asyncio.open_connection(LOOPBACK, self._target_port)
            ending.callback(server.transport.abort)
            async with asyncio.TaskGroup() as pumps:
                pumps.create_task(self._pump(requests, server, is_reply=False))
                pumps.create_task(self._pump(replies, client, is_reply=True))

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, *, is_reply: bool
    ) -> None:
        sink.transport.set_write_buffer_limits(0)  # so that a drained chunk survives an abort
        try:
            while chunk := await source.read(1 << 16):
                await asyncio.sleep(self._delay)
                await self._flowing.wait()
                if not (is_reply and self._dropping_replies):
                    sink.write(chunk)
                    await sink.drain()
        except OSError:
            await self._flowing.wait()
            raise
        await self._flowing.wait()
        sink.write_eof()
