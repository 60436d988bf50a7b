"""What the global hub reports, beside what every consumer does."""

import math
from collections.abc import Container, Iterable

import sqlalchemy as sa
from prometheus_client import Counter, Gauge

from fleetwire_consumers.globalhub.db.hubs import Hub, load_all
from fleetwire_consumers.globalhub.db.tables import NO_HUB, alerts, outbox
from fleetwire_schemas.alerts import FLEET_WIDE, AlertEvent, AlertName
from fleetwire_schemas.fleet import FleetEvent
from fleetwire_schemas.vocabulary import KNOWN_REASONS, POLICY_REMOVED, Compliance

EVENTS = Counter("fleetwire_hub_events", "Events read, repeats included.", ["hub", "reason"])
REPAIRS = Counter("fleetwire_hub_repairs", "Replays begun to bring a hub in sync.", ["hub"])
_LAST_SEEN = Gauge(
    "fleetwire_hub_last_seen_timestamp_seconds", "When the latest heartbeat came, or 0.", ["hub"]
)
_SKEW = Gauge(
    "fleetwire_hub_clock_skew_seconds", "By how much its clock is ahead; NaN if unknown.", ["hub"]
)
_IN_SYNC = Gauge("fleetwire_hub_in_sync", "1 or 0; NaN until first compared.", ["hub"])
_DEGRADED = Gauge("fleetwire_hub_degraded", "1 while the exporter reports a problem.", ["hub"])
_UNREADABLE = Gauge("fleetwire_hub_unreadable", "1 while a partition holds it up.", ["hub"])
_UNREAD = Gauge("fleetwire_hub_unread_records", "Live state records that were set aside.", ["hub"])
_ALERTS = Gauge("fleetwire_alerts_open", "Alerts that are open.", ["hub", "alert"])
_SILENCED = Gauge("fleetwire_alerts_silenced", "Open alerts that a silence covers.")
_UNSENT = Gauge("fleetwire_alerts_unpublished", "Alert events that wait for Kafka.")
_FLEET_UNSENT = Gauge("fleetwire_fleet_events_unpublished", "Fleet events that wait for Kafka.")
ALERTMANAGER_UP = Gauge(
    "fleetwire_alertmanager_up", "1 if it took what it was last sent.", ["alertmanager"]
)
JOB_FAULTS = Counter("fleetwire_hub_upkeep_faults", "Background jobs that failed.", ["work"])

OF_HUBS_HEALTH = frozenset(
    family.name
    for gauge in (_LAST_SEEN, _SKEW, _IN_SYNC, _DEGRADED, _UNREADABLE)
    for family in gauge.describe()
)
"""They tell nothing of a hub's clusters, so whoever has one of those may see them."""

_KNOWN_WORDS = frozenset([*KNOWN_REASONS, *Compliance, POLICY_REMOVED])


def reason_label(word: str) -> str:
    """Only known words, so that a hub cannot make the series endless."""
    return word if word in _KNOWN_WORDS else "Other"


def describe(hubs: Iterable[Hub], replaced: Container[str]) -> None:
    for hub in hubs:
        readings = {
            _LAST_SEEN: hub.fresh_at.timestamp() if hub.fresh_at else 0,
            _SKEW: math.nan if hub.clock.skew is None else hub.clock.skew,
            _IN_SYNC: math.nan if hub.in_sync is None else hub.in_sync,
            _DEGRADED: hub.problem is not None,
            _UNREADABLE: hub.unreadable is not None,
            _UNREAD: hub.unread_count,
        }
        for gauge, reading in readings.items():
            if hub.forgotten_at is None and hub.name not in replaced:
                gauge.labels(hub.name).set(reading)
            else:
                gauge.remove(hub.name)


def describe_alerts(connection: sa.Connection) -> None:
    query = sa.select(alerts.c.hub, alerts.c.name, sa.func.count()).filter_by(resolved_at=None)
    rows = connection.execute(query.group_by(alerts.c.hub, alerts.c.name))
    counts = {(hub, name): count for hub, name, count in rows}
    of_hubs = [name for name in AlertName if name not in FLEET_WIDE]
    series = [(hub.name, name) for hub in load_all(connection) for name in of_hubs]
    for each in (*series, *((NO_HUB, name) for name in FLEET_WIDE)):
        _ALERTS.labels(*each).set(counts.get(each, 0))
    silenced = sa.select(sa.func.count(alerts.c.silence)).where(alerts.c.resolved_at.is_(None))
    _SILENCED.set(connection.scalar(silenced) or 0)
    by_type = sa.select(outbox.c.type, sa.func.count()).group_by(outbox.c.type)
    waiting = dict(connection.execute(by_type).all())
    _UNSENT.set(waiting.get(AlertEvent.event_type, 0))
    _FLEET_UNSENT.set(waiting.get(FleetEvent.event_type, 0))
