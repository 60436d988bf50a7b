"""The broker's clock, as far as the stamps on our own records reveal it."""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_STAMP_SECONDS = 0.001
_DRIFT = 0.0005  # the most that NTP slews a clock by
_PRECISE_SECONDS = 1.0
_TRIES = 3


class ClockSample(NamedTuple):
    """The broker stamped a record between two moments, which are by `time.monotonic`."""

    sent: float
    stamp: float
    acknowledged: float


class _Bounds(NamedTuple):
    """Of the broker's clock less our monotonic one, which no step of our wall clock moves."""

    least: float
    most: float
    at: float


class BrokerClock:
    """A slow commit only widens the bounds, and of all within them we believe the least skew."""

    def __init__(self) -> None:
        self._bounds: _Bounds | None = None
        self._lead = wall_lead()
        self._vague_readings = 0

    def note(self, reading: ClockSample) -> None:
        least = reading.stamp - reading.acknowledged
        most = reading.stamp - reading.sent + _STAMP_SECONDS
        if known := self._bounds:
            drift = _DRIFT * (reading.acknowledged - known.at)
            both = max(least, known.least - drift), min(most, known.most + drift)
            if both[0] <= both[1]:  # or else the broker's clock has stepped
                least, most = both
        self._vague_readings = self._vague_readings + 1 if most - least > _PRECISE_SECONDS else 0
        self._bounds, self._lead = _Bounds(least, most, reading.acknowledged), wall_lead()

    def forget(self) -> None:
        self._bounds = None

    @property
    def in_doubt(self) -> bool:
        """Whether another reading is worth its wait.

        A machine that was suspended looks just like one whose clock has stepped ahead.
        """
        stepped = abs(wall_lead() - self._lead) > _PRECISE_SECONDS
        return self._bounds is not None and (stepped or 0 < self._vague_readings < _TRIES)

    def skew(self, lead: float | None = None) -> float | None:
        """Seconds by which we are ahead, or were when `wall_lead` gave `lead`. None: unknown."""
        if (bounds := self._bounds) is None:
            return None
        lead = wall_lead() if lead is None else lead
        return round(lead - min(max(lead, bounds.least), bounds.most), 3)

    def now(self) -> datetime:
        """By the broker's clock, or by ours while that is unknown. Any thread may ask."""
        return self.corrected(datetime.now(UTC))

    def corrected(self, ours: datetime) -> datetime:
        return ours - timedelta(seconds=self.skew() or 0)


def wall_lead() -> float:
    """Changes when this machine's clock is set."""
    return time.time() - time.monotonic()
