"""The process in which one source plugin runs.

Its first line of input is the call. It writes a line for each `put`, and reads one back once that
is stored. The end of its input, which a killed runner also causes, tells it to stop.
"""

import asyncio
import json
import logging
import os
import runpy
import signal
import sys
import threading
import time
import traceback
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

STOP_SECONDS = 2.0


class Call(msgspec.Struct):
    file: str
    arguments: dict[str, Any]
    import_path: list[str]


class _Queue:
    """What a plugin uses of an `asyncio.Queue`."""

    maxsize = 0

    def __init__(self, output: BinaryIO, feedback: "asyncio.Queue[Any] | None") -> None:
        self._output = output
        self._feedback = feedback
        self._loop = asyncio.get_running_loop()
        self._unstored: deque[tuple[list[Any], Future[None]]] = deque()
        self._lock = threading.Lock()

    async def put(self, data: Any) -> None:
        await asyncio.wrap_future(self._send(data))

    def put_nowait(self, data: Any) -> None:
        self._send(data)

    def qsize(self) -> int:
        return len(self._unstored)

    def empty(self) -> bool:
        return not self._unstored

    def full(self) -> bool:
        return False

    def note_stored(self) -> None:
        events, stored = self._unstored.popleft()
        if stored.set_running_or_notify_cancel():
            stored.set_result(None)
        for event in events:
            if self._feedback is not None:
                self._loop.call_soon_threadsafe(self._feedback.put_nowait, event)

    def _send(self, data: Any) -> Future[None]:
        events = data if isinstance(data, list) else [data]
        stored: Future[None] = Future()
        plain = msgspec.to_builtins(events, enc_hook=str, str_keys=True)
        lines = "".join(f"{json.dumps(event)}\n" for event in plain).encode()
        with self._lock:
            self._unstored.append((events, stored))
            self._output.write(lines + b"\n")
            self._output.flush()
        return stored


def _follow_the_runner(answers: BinaryIO, queue: _Queue, task: "asyncio.Task[Any]") -> None:
    with suppress(RuntimeError):  # the loop has closed
        for _ in answers:
            queue.note_stored()
        task.get_loop().call_soon_threadsafe(task.cancel)
    time.sleep(STOP_SECONDS)
    os.killpg(0, signal.SIGKILL)


async def _run(call: Call, answers: BinaryIO, output: BinaryIO) -> None:
    feedback = asyncio.Queue[Any]() if call.arguments.get("feedback") else None
    if feedback is not None:
        call.arguments["eda_feedback_queue"] = feedback
    queue, task = _Queue(output, feedback), asyncio.current_task()
    threading.Thread(target=_follow_the_runner, args=(answers, queue, task), daemon=True).start()
    sys.path += call.import_path
    plugin = runpy.run_path(call.file)
    if "main" not in plugin:
        raise TypeError(f"{call.file} needs an `async def main(queue, args)`")
    await queue.put([])  # tells the runner that it has begun
    await plugin["main"](queue, call.arguments)


def _host() -> int:
    # The pipes move aside, so that the plugin and its children may read and print.
    answers, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    call = msgspec.json.decode(answers.readline(), type=Call)
    try:
        asyncio.new_event_loop().run_until_complete(_run(call, answers, output))
    except asyncio.CancelledError:
        os.killpg(0, signal.SIGKILL)  # with whatever it has started
    except BaseException as error:
        # One line, as the runner takes the last for the cause.
        lines = [
            at.lineno
            for at in traceback.extract_tb(error.__traceback__)
            if at.filename == call.file
        ]
        place = f" (line {lines[-1]})" if lines else ""
        print(f"\n{type(error).__name__}:", *f"{error}{place}".split(), file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(_host())  # a plugin's threads would hold up an ordinary exit
