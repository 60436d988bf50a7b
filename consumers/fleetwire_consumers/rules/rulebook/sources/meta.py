"""An event's `meta`, and the time at which it happened."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fleetwire_consumers.rules.conditions.values import getter
from fleetwire_consumers.rules.rulebook.sources.filters import Event
from fleetwire_schemas.cloudevent import format_time

LATEST_TIME = 2e11
"""In the year 8307, so that a deadline after it is still a date."""

source_name_of = getter(("meta", "source", "name"))

_TIMES = (getter(("body", "createdAt")), getter(("meta", "headers", "ce_time")))


def with_meta(event: Event, source: dict[str, str], now: float, uuid: str) -> Event:
    """What the event already has is kept."""
    own = event.get("meta")
    added: Event = {"source": source, "received_at": timestamp(now), "uuid": uuid}
    if isinstance(own, dict):
        added |= own
        if isinstance(its := own.get("source"), dict):
            added["source"] = source | its
    return {**event, "meta": added}


@lru_cache(maxsize=16)  # the events of a batch share their times, and formatting is slow
def timestamp(seconds: float) -> str:
    return format_time(datetime.fromtimestamp(seconds, UTC))


def event_time(event: Event, arrived: float, skew: float = 0.0) -> float:
    """`skew` is by how much the clock that stamped it is ahead."""
    for get in _TIMES:
        if seconds := seconds_of(get(event)):
            return seconds - skew
    return arrived


def seconds_of(text: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(text.upper())
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (AttributeError, ValueError, OverflowError):
        return None
    # Go writes a time that was never set as the year 1.
    return seconds if 0 < seconds < LATEST_TIME else None
