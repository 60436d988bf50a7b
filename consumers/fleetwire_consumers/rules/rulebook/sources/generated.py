"""The sources that make their own events: `generic` and `range`."""

import itertools
import json
import os
import random
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from fleetwire_consumers.rules.conditions.values import as_list
from fleetwire_consumers.rules.rulebook.document import Document
from fleetwire_consumers.rules.rulebook.schema import Keys, Wait
from fleetwire_consumers.rules.rulebook.sources.base import EventSource
from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_schemas.cloudevent import MAX_RECORD_BYTES

Script = Iterator[Event | float | str]
"""Events, the seconds to wait between them, and lines to print."""


class GeneratedSource(EventSource):
    def script(self) -> Script:
        """Raises `Failure` at once if the arguments are wrong."""
        raise NotImplementedError

    def _check_arguments(self) -> None:
        self.script()


class _RangeKeys(Keys):
    limit: int
    delay: Wait = 0


class RangeSource(GeneratedSource):
    keys = _RangeKeys

    def script(self) -> Script:
        keys = self.read(_RangeKeys)
        return (each for i in range(keys.limit) for each in ({"i": i}, keys.delay))


class _GenericKeys(Keys):
    payload: Any = None
    payload_file: Path | None = None
    final_payload: Event | None = None
    display: bool = False
    create_index: str = ""
    randomize: bool = False
    timestamp: bool = False
    time_format: Literal["local", "iso8601", "epoch"] = "local"
    blob_size: int = Field(0, ge=0, le=MAX_RECORD_BYTES)
    loop_count: int = 1
    """Below 0: for ever."""
    repeat_count: int = Field(1, ge=0)
    check_env_vars: dict[str, str] | None = None
    startup_delay: Wait = 0
    event_delay: Wait = 0
    repeat_delay: Wait = 0
    loop_delay: Wait = 0
    shutdown_after: Wait = 0


class GenericSource(GeneratedSource):
    keys = _GenericKeys

    def script(self) -> Script:
        keys = self.read(_GenericKeys)
        for name, value in (keys.check_env_vars or {}).items():
            if os.environ.get(name) != value:
                raise self.arguments["check_env_vars"].error(f"{name} is not set to that value")
        payload = keys.payload
        if keys.payload_file:
            beside = self.arguments.path.parent / keys.payload_file
            payload = Document.read(beside if beside.exists() else keys.payload_file).data
        events = [each for each in as_list(payload) if each]
        if payload is None or not all(isinstance(each, dict) for each in events):
            raise self.arguments.error("the payload must be a map, or a list of maps")
        return _generic(keys, events)


def _generic(keys: _GenericKeys, events: list[Event]) -> Script:
    numbers = itertools.count()
    yield keys.startup_delay
    for loop in itertools.count() if keys.loop_count < 0 else range(keys.loop_count):
        yield keys.loop_delay if loop else 0.0
        for event in random.sample(events, len(events)) if keys.randomize else events:
            for _ in range(keys.repeat_count):
                yield from _posted(keys, next(numbers), event)
                yield keys.repeat_delay
            yield keys.event_delay
    if keys.final_payload:
        yield from _posted(keys, next(numbers), keys.final_payload)
    yield keys.shutdown_after


def _posted(keys: _GenericKeys, number: int, payload: Event) -> Script:
    event = _extras(keys, number) | payload
    if keys.display:
        yield json.dumps(event)
    yield event


def _extras(keys: _GenericKeys, number: int) -> Event:
    extras: Event = {keys.create_index: number} if keys.create_index else {}
    if keys.blob_size:
        extras["blob"] = "x" * keys.blob_size
    if keys.timestamp:
        now = datetime.now().astimezone()
        local = now.replace(tzinfo=None)
        forms = {"local": str(local), "iso8601": local.isoformat(), "epoch": int(now.timestamp())}
        extras["timestamp"] = forms[keys.time_format]
    return extras
