"""How far in time each topic of a stream has been read, and so which timers may ring."""

import time
from collections.abc import Callable, Collection

from fleetwire_consumers.toolkit.records import Partition, Record
from fleetwire_consumers.toolkit.stream import Stream

RECOVERY_SECONDS = 15.0
"""When a topic is back, its exporter needs some time to send what it has held meanwhile."""

_SECONDS_BETWEEN_FETCHES = 0.2
_UNLISTED = ""
"""Stands for the topics that do not exist yet."""


class Watermarks:
    def __init__(self, stream: Stream, ever: dict[str, float], *, same_topics: bool) -> None:
        """`ever` is kept up to date with the furthest that each topic was read, in any run.

        Without `same_topics`, one that it lacks need not be new: it may not have been wanted.
        """
        if not same_topics:
            ever.pop(_UNLISTED, None)
        self._stream = stream
        self._ever = ever
        self._times: dict[str, float] = {}
        self._held: dict[str, float] = {}
        self._fetched_at = 0.0

    @property
    def topics(self) -> Collection[str]:
        return self._times.keys()

    def update(self) -> None:
        """Once what the stream has handed out is committed."""
        now, listed_at = time.monotonic(), self._stream.listed_at
        self._held |= dict.fromkeys(self._stream.unreadable, now + RECOVERY_SECONDS)
        self._held = {topic: until for topic, until in self._held.items() if now < until}
        self._times = {
            topic: min(read, self._times.get(topic, 0.0)) if topic in self._held else read
            for topic, read in self._stream.read_up_to().items()
        }
        ever = {topic: max(read, self.unread_since(topic)) for topic, read in self._times.items()}
        self._ever.clear()
        self._ever.update(ever | {_UNLISTED: listed_at})

    def unread_since(self, topic: str) -> float:
        """A record that has not been read yet reached Kafka after this time."""
        return self._ever.get(topic, self._ever.get(_UNLISTED, 0.0))

    def written_after(self, record: Record) -> float:
        """Of one that is being read."""
        starts = self._stream.starts
        start = starts.known.get(Partition(record.topic, record.partition))
        is_later = start is not None and record.offset >= start.offset
        return max(self.unread_since(record.topic), starts.began_at if is_later else 0.0)

    def fetch_end_offsets(self, wanted: float) -> None:
        """Unless Kafka was asked for them since `wanted`."""
        now = time.time()
        if self._fetched_at < wanted and now - self._fetched_at > _SECONDS_BETWEEN_FETCHES:
            self._stream.snapshot_end_offsets()
            self._fetched_at = now

    def of(self, matters: Callable[[str], bool], *, only_readable: bool = False) -> float:
        """The time before which every record of the topics that matter has been read."""
        times = {topic: read for topic, read in self._times.items() if matters(topic)}
        if only_readable:
            times = {t: read for t, read in times.items() if t not in self._held} or times
        of_none = self._stream.listed_at if self._stream.problem else time.time()
        return min(times.values(), default=of_none)
