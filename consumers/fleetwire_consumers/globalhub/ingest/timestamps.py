"""Turns a hub's stamps into times on the shared clock, once, as they are stored. No I/O."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from fleetwire_consumers.globalhub.db.clock import ArrivalTime, Clock, shifted
from fleetwire_consumers.toolkit.records import Advance, Partition, Record
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS as NOTICEABLE
from fleetwire_schemas.clock import SKEW_ATTRIBUTE, skew_of
from fleetwire_schemas.cloudevent import Malformed, parse_time

_SKEW_HEADER = f"ce_{SKEW_ATTRIBUTE}"
_SYNC_SECONDS = 60
"""How long a cluster's verdict usually takes, at most, to reach its hub and then the broker."""


class BatchContext:
    """How one batch's records came to us."""

    def __init__(
        self,
        advances: Mapping[Partition, Advance],
        written_after: Mapping[Partition, float],
        *,
        watching: bool,
    ) -> None:
        self.now = time.time()
        self.watching = watching
        """We go on reading, so a hub that lives will soon show it."""
        self._advances = advances
        self._written_after = written_after

    def arrival(self, record: Record) -> ArrivalTime:
        after = self._written_after.get(Partition(record.topic, record.partition), -math.inf)
        stamp = record.timestamp_ms if record.stamped_by_broker else None
        return ArrivalTime(after, self.now, stamp and stamp / 1000)

    def topic_id(self, record: Record) -> str:
        advance = self._advances.get(Partition(record.topic, record.partition))
        return advance.after.topic_id if advance else ""


class SkewCorrector:
    """Of one hub's records in one batch. Nothing happened later than it reached the broker."""

    def __init__(self, clock: Clock, context: BatchContext) -> None:
        self._clock = clock
        self._context = context
        self._is_right = not clock.was_ever_wrong
        self._now_ms = context.now * 1000

    def of_event(self, record: Record, stamp: datetime, of_policy: bool) -> tuple[datetime, int]:
        """When it happened, and the millisecond in which it was published: 0 if not known."""
        headers = dict(record.headers)
        if _SKEW_HEADER not in headers and self._needs_nothing(record, stamp):
            return stamp, record.timestamp_ms or 0
        seen = _time_seen(headers)
        said = _skew_shown(record, headers, seen)
        published = self._reached(record, said)
        # Whoever copies a topic may give its records any timestamp.
        reached = max(published, self._reached(record, said, seen)) if seen else published
        at = self._happened(stamp, reached, said, of_policy)
        return at, round(published * 1000) if record.timestamp_ms else 0

    def of_verdict(self, record: Record, stamp: datetime) -> datetime:
        if self._needs_nothing(record, stamp):
            return stamp
        return self._happened(stamp, self._reached(record, None), None, of_policy=True)

    def published_ms(self, record: Record) -> int:
        """The millisecond in which it reached the broker."""
        return round(self._reached(record, None) * 1000)

    def _needs_nothing(self, record: Record, stamp: datetime) -> bool:
        """Nearly every record's case. Working its time out all the same adds a tenth to ingest."""
        published = record.timestamp_ms or 0
        return self._is_right and stamp.timestamp() * 1000 - 1 <= published <= self._now_ms

    def _reached(self, record: Record, said: float | None, written: float | None = None) -> float:
        """`written` is a stamp from about that time; by default the record's own."""
        now = self._context.now
        if not (written := written or (record.timestamp_ms or 0) / 1000):
            return now
        skew = self._clock.skew_at(written, now) if said is None else said
        return self._context.arrival(record).nearest(written - skew)

    def _happened(
        self, stamp: datetime, reached: float, said: float | None, of_policy: bool
    ) -> datetime:
        seconds = stamp.timestamp()
        skew: float = self._clock.skew_at(seconds, reached)
        # Ours if they agree, so that an event and its state get one time.
        if said is not None and abs(said - (self._clock.skew or 0)) >= NOTICEABLE:
            skew = said if abs(said - skew) >= NOTICEABLE else skew
        # A verdict is stamped by its cluster, whose clock may be right although its hub's is not.
        if of_policy and -NOTICEABLE < reached - seconds < min(_SYNC_SECONDS, abs(skew) / 2):
            skew = 0
        return shifted(stamp, skew, reached)


def _time_seen(headers: Mapping[str, bytes | None]) -> float | None:
    with suppress(Malformed):
        return parse_time((headers.get("ce_time") or b"").decode(errors="replace")).timestamp()
    return None


def _skew_shown(
    record: Record, headers: Mapping[str, bytes | None], seen: float | None
) -> float | None:
    """By the event itself, whose hub's heartbeats another reader may not have come to yet."""
    if said := headers.get(_SKEW_HEADER):
        return skew_of({SKEW_ATTRIBUTE: said.decode(errors="replace")})
    if record.stamped_by_broker and record.timestamp_ms and seen:
        ahead = seen - record.timestamp_ms / 1000
        if ahead > -NOTICEABLE:  # else it may only have been held up
            return round(ahead) if ahead >= NOTICEABLE else 0
    return None
