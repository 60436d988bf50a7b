"""Puts the times that hubs have stamped on this runner's clock.

An exporter says how far its hub's clock is from the broker's. Where none does, an event's
`ce_time` is held against the span in which its record must have reached Kafka.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from fleetwire_consumers.rules import metrics
from fleetwire_consumers.rules.rulebook.sources.meta import seconds_of
from fleetwire_consumers.toolkit.records import Record
from fleetwire_runtime.logs import get_logger
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS as NOTICEABLE
from fleetwire_schemas.clock import SKEW_ATTRIBUTE, skew_of

log = get_logger(__name__)

_NARROW_SECONDS = 2 * NOTICEABLE
"""An arrival that is known this closely measures a clock. A wider span only sets bounds."""


class Skew(msgspec.Struct):
    """Seconds by which a clock is ahead."""

    seconds: float = 0.0
    measured: bool = False
    doubted: tuple[float, float] | None = None
    """A reading that was behind, as one late batch would be too: its time, and its skew."""

    def bound(self, reading: float, earliest: float, latest: float, *, doubt: bool = False) -> None:
        """The clock showed `reading` at some time from `earliest` to `latest`."""
        least, most = reading - latest, reading - earliest
        narrow = most - least <= _NARROW_SECONDS
        if not least - NOTICEABLE < self.seconds < most + NOTICEABLE:
            found = least if narrow or self.seconds < least else most
            if doubt and self.measured and found < self.seconds and not self._again(reading, found):
                return
            self.seconds = 0.0 if abs(found) < NOTICEABLE else float(round(found))
        self.measured |= narrow
        self.doubted = None

    def _again(self, reading: float, found: float) -> bool:
        """Late records come all at once. A clock that was set back stays behind."""
        if self.doubted and abs(found - self.doubted[1]) < NOTICEABLE:
            return reading - self.doubted[0] > 2 * NOTICEABLE
        self.doubted = reading, found
        return False


class KnownSkews(msgspec.Struct):
    """It is stored in this form."""

    hubs: dict[str, Skew] = {}
    """Against the broker's clock. What an exporter says counts only for the event that says it."""
    broker: Skew = msgspec.field(default_factory=Skew)
    """Against ours."""
    read_up_to: dict[str, dict[str, float]] = {}
    """By consumer and topic. A record that is read later reached Kafka later."""


class ClockReading(NamedTuple):
    arrived: float
    skew: float
    measured: bool


class HubClocks:
    def __init__(self, known: KnownSkews) -> None:
        self.known = known
        self._last: dict[str, tuple[float, bool]] = {}
        self._taken: dict[str, tuple[float, bool]] = {}

    def take_revised(self) -> dict[str, tuple[float, bool]]:
        """Each hub whose skew has changed since the last call, and whether it is measured."""
        revised = dict(self._last.items() - self._taken.items())
        self._taken |= revised
        return revised

    def forget_what_was_revised(self) -> None:
        """It may not have been committed."""
        self._taken.clear()

    def read(
        self,
        record: Record,
        headers: Mapping[str, str],
        hub: str,
        stamp: float,
        span: tuple[float, float] | None,
    ) -> ClockReading:
        """`stamp` is the record's. `span` holds its arrival, and is None for a dead letter."""
        broker = self.known.broker
        if record.stamped_by_broker and span:
            broker.bound(stamp, *span)
        if record.stamped_by_broker:
            span = stamp, stamp
        elif span:
            span = span[0] + broker.seconds, span[1] + broker.seconds
        seen = seconds_of(headers.get("ce_time"))
        skew = self._skew(record, headers, hub, stamp, seen, span)
        total = skew.seconds + broker.seconds
        if hub:
            self._note(hub, total, skew.measured)
        # A writer's stamp is by its own clock, unless a mirror or a proxy has replaced it.
        by_the_hub = seen is None or abs(stamp - seen) <= abs(stamp - seen + skew.seconds)
        if record.stamped_by_broker:
            return ClockReading(stamp - broker.seconds, total, skew.measured)
        return ClockReading(stamp - total if by_the_hub else stamp, total, skew.measured)

    def _skew(
        self,
        record: Record,
        headers: Mapping[str, str],
        hub: str,
        stamp: float,
        seen: float | None,
        span: tuple[float, float] | None,
    ) -> Skew:
        if (reported := reported_skew(headers)) is not None:
            if hub:  # an exporter that says it will also leave it out once there is none
                self.known.hubs[hub] = Skew(measured=True)
            return Skew(reported, measured=True)
        if not hub:
            return Skew()  # the topic may have many writers
        skew = self.known.hubs.setdefault(hub, Skew())
        if span and (seen or not record.stamped_by_broker):
            sent_later = record.stamped_by_broker or stamp - (seen or math.inf) >= NOTICEABLE
            skew.bound(seen or stamp, *span, doubt=sent_later)
        return skew

    def _note(self, hub: str, seconds: float, measured: bool) -> None:
        before = self._last.get(hub)
        if before != (seconds, measured):
            self._last[hub] = seconds, measured
            metrics.CLOCK_SKEW.labels(hub).set(seconds)
            if abs(seconds - (before[0] if before else 0)) >= NOTICEABLE:
                log.info("allowing for a hub's clock", hub=hub, seconds_ahead=seconds)


def reported_skew(headers: Mapping[str, str]) -> float | None:
    text = headers.get(f"ce_{SKEW_ATTRIBUTE}")
    return None if text is None else skew_of({SKEW_ATTRIBUTE: text})
