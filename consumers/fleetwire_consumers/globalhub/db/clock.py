"""What we know of a hub's clock, against the one that we share with the broker. No I/O.

Times are seconds since 1970. A *stamp* is one by the hub's clock.
"""

import math
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from fleetwire_consumers.globalhub.db import values
from fleetwire_schemas.clock import NOTICEABLE_SKEW_SECONDS as NOTICEABLE

SLACK = 10
"""The seconds that a record usually takes, at most, from being stamped to being read."""

_DRIFT = 3
"""A smaller change of the skew is put down to measuring it."""
_MOST_ERAS = 50


class ArrivalTime(NamedTuple):
    """When a record reached the broker."""

    earliest: float
    """We had read all that came before this. Minus infinity for a backlog."""
    latest: float
    """When we read it."""
    by_broker: float | None

    @property
    def bounds(self) -> tuple[float, float]:
        return self[:2] if self.by_broker is None else (self.by_broker, self.by_broker)

    @property
    def is_known(self) -> bool:
        """With no help from its writer's clock."""
        earliest, latest = self.bounds
        return latest - earliest <= SLACK

    def nearest(self, claimed: float) -> float:
        """To the time that its writer claims. Not even the broker's may contradict what we saw."""
        at = claimed if self.by_broker is None else self.by_broker
        return max(min(max(at, self.earliest), self.latest), 0)


class Era(Struct, frozen=True, array_like=True):
    since: float
    skew: int
    """The seconds by which the clock was ahead."""


class Clock(Struct, frozen=True):
    """It is stored, so a field may be added with a default but never renamed."""

    eras: tuple[Era, ...] = ()
    """An object keeps its stamps when the clock is set, so the earlier skews are still needed."""
    guess: Era | None = None
    """A measurement that a delay could explain. It counts only while there is no other."""

    @property
    def in_use(self) -> tuple[Era, ...]:
        return self.eras or ((self.guess,) if self.guess else ())

    @property
    def skew(self) -> int | None:
        return self.in_use[-1].skew if self.in_use else None

    @property
    def was_ever_wrong(self) -> bool:
        return any(era.skew for era in self.in_use)

    def skew_at(self, stamp: float, not_after: float) -> int:
        """That of the latest era which can have given this stamp to a time up to `not_after`."""
        eras = self.in_use
        for era in reversed(eras[1:]):
            if era.since - NOTICEABLE <= stamp - era.skew <= not_after + NOTICEABLE:
                return era.skew
        if len(eras) > 1 and stamp - eras[0].skew > eras[1].since + SLACK:  # it fits none
            return min(eras, key=lambda era: abs(stamp - era.skew - not_after)).skew
        return eras[0].skew if eras else 0

    def told(self, skew: float, since: float) -> Self:
        """After a measurement that is sure. Any change came after `since`."""
        rounded = 0 if abs(skew) < NOTICEABLE else round(skew)
        if self.eras and (rounded == self.skew or abs(skew - self.eras[-1].skew) < _DRIFT):
            return replace(self, guess=None)
        return replace(self, eras=(*self.eras, Era(since, rounded))[-_MOST_ERAS:], guess=None)

    def measured(self, stamp: float, arrival: ArrivalTime, since: float) -> Self:
        """After a heartbeat that does not say what the skew is."""
        earliest, latest = arrival.bounds
        skew = self.skew or 0
        if arrival.is_known and abs(stamp - latest) < NOTICEABLE:
            return self.told(0, since)
        if earliest - SLACK <= stamp - skew <= latest + NOTICEABLE:
            return self.told(skew, since) if arrival.is_known else self
        is_ahead = stamp - skew > latest
        found = stamp - (latest if is_ahead or arrival.is_known else earliest)
        # One that waited out a fault of Kafka's seems to be behind too, but the next does not.
        if self.guess and math.isclose(found, self.guess.skew, abs_tol=SLACK):
            since, is_sure = self.guess.since, arrival.is_known
        else:
            is_sure = arrival.is_known and is_ahead
        return self.told(found, since) if is_sure else replace(self, guess=Era(since, round(found)))


def corrected(clock: Clock, stamp: datetime | None) -> datetime | None:
    """A stamp in a hub's stored state."""
    if (stamp := values.time(stamp)) is None:
        return None
    now = time.time()
    return shifted(stamp, clock.skew_at(stamp.timestamp(), now), now)


def shifted(stamp: datetime, skew: float, not_after: float) -> datetime:
    """By the shared clock, and not after that time."""
    if math.floor(stamp.timestamp() - skew) > not_after:  # within a second, the order is kept
        return datetime.fromtimestamp(math.floor(not_after), UTC)
    with suppress(OverflowError):
        return stamp - timedelta(seconds=skew)
    return stamp
