"""Waits for the hubs' answers to tasks."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from fleetwire_consumers.toolkit.tasks.sending import SEND_SECONDS, Sent, TaskSender
from fleetwire_runtime.errors import Unavailable
from fleetwire_runtime.kafka.follower import Follower
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.ledger import NewerFormat, decode_state
from fleetwire_schemas.tasks import Result, Status

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 1.0


class ResultWatch:
    """Make it before sending: it reads the hubs' state topics from where they end now."""

    def __init__(self, sender: TaskSender, hubs: Sequence[str]) -> None:
        self._connection = sender.connection
        self._hubs = {sender.topics.state(hub): hub for hub in hubs}
        self._follower = Follower(sender.connection)
        self._follow(from_beginning=False)
        for topic in self._hubs.keys() - self._follower.at_end.keys():
            if not self._connection.may_see(topic):
                raise Unavailable(f"to wait for results we need Read on the topic {topic}")
        deadline = time.monotonic() + SEND_SECONDS
        while not all(self._follower.at_end.values()):
            self._follower.read(_TICK_SECONDS)
            if time.monotonic() > deadline:
                raise Unavailable("Kafka does not say where the hubs' state topics end")

    def wait(
        self, sent: Sequence[Sent], seconds: float, stop: threading.Event
    ) -> list[Result | None]:
        """The latest word on each. A result under another id is of a task that replaced it."""
        waiting = {(each.hub, each.task.key.encode()): each for each in sent}
        results: dict[tuple[str, bytes], Result | None] = dict.fromkeys(waiting)
        looked_at = began = time.monotonic()
        while waiting and time.monotonic() - began < seconds and not stop.is_set():
            if time.monotonic() - looked_at > _LOOK_SECONDS:
                self._follow(from_beginning=True)
                looked_at = time.monotonic()
            for record in self._follower.read(_TICK_SECONDS):
                key = (self._hubs[record.topic() or ""], record.key() or b"")
                if key not in waiting:
                    continue
                with suppress(Malformed, NewerFormat):
                    result = Result.from_state(decode_state(record.value() or b""))
                    if result.notes.last_offset >= waiting[key].offset:
                        results[key] = result
                        if result.status is not Status.RUNNING:
                            del waiting[key]
        return list(results.values())

    def close(self) -> None:
        self._follower.close()

    def _follow(self, *, from_beginning: bool) -> None:
        """A hub whose exporter has never run has no topic yet."""
        if missing := self._hubs.keys() - self._follower.at_end.keys():
            there = missing & self._connection.metadata().topics.keys()
            self._follower.follow(there, from_beginning=from_beginning)
