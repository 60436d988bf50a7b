"""What the global hub reports, beside what every consumer does."""

import math
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from fleetwire_consumers.globalhub.hubs import Hub
from fleetwire_schemas.events import Event
from fleetwire_schemas.vocabulary import KNOWN_REASONS, POLICY_REMOVED, Compliance

EVENTS = Counter("fleetwire_hub_events", "Events read, repeats included.", ["hub", "reason"])
REPAIRS = Counter("fleetwire_hub_repairs", "Replays begun to bring a hub in sync.", ["hub"])
_LAST_SEEN = Gauge(
    "fleetwire_hub_last_seen_timestamp_seconds", "The latest heartbeat's time, or 0.", ["hub"]
)
_IN_SYNC = Gauge("fleetwire_hub_in_sync", "1 or 0; NaN until first compared.", ["hub"])
_DEGRADED = Gauge("fleetwire_hub_degraded", "1 while the exporter reports a problem.", ["hub"])
_UNREAD = Gauge("fleetwire_hub_unread_records", "Live state records that were set aside.", ["hub"])

_KNOWN_WORDS = frozenset([*KNOWN_REASONS, *Compliance, POLICY_REMOVED])


def reason_label(event: Event) -> str:
    """Only known words, so that a hub cannot make the series endless."""
    word = event.transition or event.reason
    return word if word in _KNOWN_WORDS else "Other"


def describe(hubs: Iterable[Hub]) -> None:
    for hub in hubs:
        readings = {
            _LAST_SEEN: hub.fresh_at.timestamp() if hub.fresh_at else 0,
            _IN_SYNC: math.nan if hub.in_sync is None else hub.in_sync,
            _DEGRADED: hub.problem is not None,
            _UNREAD: hub.unread_count,
        }
        for gauge, reading in readings.items():
            if hub.forgotten_at is None:
                gauge.labels(hub.name).set(reading)
            else:
                gauge.remove(hub.name)
