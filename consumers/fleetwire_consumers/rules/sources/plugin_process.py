"""Runs a source plugin in a process of its own, and starts it again when it fails."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.actions.redaction import (
    CallRedactor,
    VariableRedactor,
)
from fleetwire_consumers.rules.rulebook.sources.filters import Event, FilterFailed
from fleetwire_consumers.rules.rulebook.sources.plugin import PluginCall
from fleetwire_consumers.rules.sources import plugin_host
from fleetwire_consumers.rules.sources.inbox import Inbox, NotStored
from fleetwire_consumers.rules.sources.loose_json import read_loose_json
from fleetwire_runtime.backoff import Backoff
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES, Malformed

log = get_logger(__name__)

SOUND_SECONDS = 5.0
"""A plugin that has failed counts as a problem until it has run again for so long."""
_LAST_TURN_SECONDS = 1.0
_LONGEST_START_SECONDS = 30.0
_EVENTS_AT_ONCE = 1000
_LONGEST_LINE = 65_536


class PluginProcess:
    def __init__(self, call: PluginCall, inbox: Inbox) -> None:
        self.ended = False
        self._began_at = math.inf
        self._call, self._inbox = call, inbox
        # It may print any argument, and a connection string does not look like a secret.
        self._redactor = CallRedactor((), VariableRedactor(call.arguments))
        self._failure: str | None = None
        self._sound_at = 0.0
        self._last_said = ""
        self._closing = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._supervise, name=call.name, daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        return self._failure if time.monotonic() < self._sound_at else None

    def has_had_its_turn(self, end: float) -> bool:
        """Since another source ended: a process may start later than the other sources do."""
        began = min(max(self._began_at, end), end + _LONGEST_START_SECONDS)
        return self.ended or bool(self._failure) or time.monotonic() > began + _LAST_TURN_SECONDS

    def close(self) -> None:
        with self._lock:
            self._closing.set()
            if process := self._process:
                _close_input(process)
        self._thread.join(plugin_host.STOP_SECONDS + 1)
        if process and self._thread.is_alive():
            _kill(process)

    def _supervise(self) -> None:
        backoff, name = Backoff(first=0.5, longest=30.0), self._call.name
        while True:
            began = time.monotonic()
            try:
                cause = self._run()
            except OSError as error:
                cause = str(error)
            if self._closing.is_set() or cause is None:
                self.ended = cause is None
                return
            if time.monotonic() - began > SOUND_SECONDS:
                backoff.reset()
            pause = backoff.next()
            self._failure = f"the source {name} failed: {cause}"
            self._sound_at = time.monotonic() + pause + SOUND_SECONDS
            metrics.SOURCE_FAILURES.labels(name).inc()
            log.error("a source failed, and will be started again", source=name, cause=cause)
            self._closing.wait(pause)

    def _run(self) -> str | None:
        """Why it failed, unless its `main` returned."""
        with self._lock:
            if self._closing.is_set():
                return None
            pipe = subprocess.PIPE
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", plugin_host.__name__],
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        assert process.stdout is not None
        self._last_said = ""
        relay = threading.Thread(target=self._relay, args=[process.stderr], daemon=True)
        relay.start()
        file = self._call.file.absolute()
        roots = [str(each.parent) for each in file.parents if each.name == "ansible_collections"]
        call = plugin_host.Call(str(file), self._call.arguments, roots)
        self._tell(process, msgspec.json.encode(call, enc_hook=str))
        with process.stdout:
            self._store_all(process, process.stdout)
        status = process.wait()
        _close_input(process)
        _kill(process)  # its own children
        relay.join(1)
        if status < 0:
            return f"it was ended by signal {-status}"
        return (self._last_said or f"it exited with {status}") if status else None

    def _store_all(self, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        """An empty line ends the events of one `put`."""
        events: list[Event] = []
        for line in _lines(output, MAX_RECORD_BYTES):
            if line != b"":
                events += self._read(line)
            if line == b"" or len(events) >= _EVENTS_AT_ONCE:
                is_stored, events = self._store(events), []
                if line == b"" and is_stored:
                    self._began_at = min(self._began_at, time.monotonic())
                    self._tell(process, b"")

    def _read(self, line: bytes | None) -> list[Event]:
        try:
            if line is None:
                raise Malformed(f"it is larger than the limit of {MAX_RECORD_BYTES:,} bytes")
            if not isinstance(event := read_loose_json(line), dict):
                raise Malformed("it is not a map")
        except Malformed as error:
            self._pass_over(error)
            return []
        return [event]

    def _store(self, events: list[Event]) -> bool:
        while not self._closing.is_set():
            try:
                self._inbox.put(events).result()
                return True
            except FilterFailed as error:
                if len(events) > 1:
                    return all(self._store([each]) for each in events)
                self._pass_over(error)
                return True
            except NotStored:
                self._closing.wait(0.5)
        return False

    def _pass_over(self, error: Exception) -> None:
        log.warning("an event was passed over", source=self._call.name, cause=str(error))

    def _tell(self, process: subprocess.Popen[bytes], line: bytes) -> None:
        assert process.stdin is not None
        with suppress(OSError, ValueError):  # it has ended, or is being closed
            process.stdin.write(line + b"\n")
            process.stdin.flush()

    def _relay(self, printed: IO[bytes]) -> None:
        with printed:
            for line in _lines(printed, _LONGEST_LINE):
                if line and line.strip():
                    self._last_said = self._redactor.excerpt(line.decode(errors="replace"))
                    log.info("a source says", source=self._call.name, text=self._last_said)


def _lines(stream: IO[bytes], longest: int) -> Iterator[bytes | None]:
    """None stands for one that is too long, or was cut off."""
    is_whole = True
    for part in iter(partial(stream.readline, longest + 1), b""):
        if part.endswith(b"\n"):
            yield part[:-1] if is_whole else None
        is_whole = part.endswith(b"\n")


def _close_input(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    with suppress(OSError):
        process.stdin.close()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
