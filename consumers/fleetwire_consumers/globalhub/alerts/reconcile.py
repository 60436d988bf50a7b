"""Opens and resolves alerts. Each step commits together with its event in the outbox."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts import actions, checks, storms
from fleetwire_consumers.globalhub.alerts.announcements import announce
from fleetwire_consumers.globalhub.alerts.open_alerts import OpenAlerts
from fleetwire_consumers.globalhub.alerts.silencing import mark_silenced
from fleetwire_consumers.globalhub.db import hubs, kv_store, locks
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.tables import alerts
from fleetwire_consumers.globalhub.queries.identities import is_copy
from fleetwire_consumers.globalhub.queries.lives import cluster_by_name
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_schemas.alerts import AlertName


def reconcile(
    connection: sa.Connection, caught_up: Mapping[str, datetime], settings: JobSettings
) -> None:
    """`caught_up` has the hubs to judge, each with its time. A forgotten hub's alerts resolve."""
    locks.lock_jobs(connection)
    now = max([datetime.fromtimestamp(time.time(), UTC), *caught_up.values()])
    known = hubs.load_all(connection)
    by_time: dict[datetime, list[Hub]] = defaultdict(list)  # most hubs share one
    for hub in known:
        if hub.name in caught_up or hub.forgotten_at:
            by_time[caught_up.get(hub.name, now)].append(hub)
    judged = {hub.name: at for at, some in by_time.items() for hub in some}
    judged_until = _note_judged(connection, judged, known)

    _follow_clusters(connection)
    current = OpenAlerts(connection)
    for at, some in sorted(by_time.items()):
        _judge_hubs(connection, current, some, at, settings)
    breaches = storms.of_policies(connection, current, judged, judged_until, now, settings.storms)
    current.settle(breaches, now, lambda alert: alert.name == AlertName.POLICY_STORM)
    current.settle(actions.find(connection), now, lambda alert: alert.name in actions.ALERTS)
    mark_silenced(connection, current, judged_until, now)
    storms.mark_members(current)
    announce(connection, current, now, publish=bool(settings.alerts_topic))
    if current.save():
        kv_store.count_up(connection, kv_store.ALERT_CHANGES)


def _judge_hubs(
    connection: sa.Connection,
    current: OpenAlerts,
    some: Collection[Hub],
    at: datetime,
    settings: JobSettings,
) -> None:
    names, storm = {hub.name for hub in some}, AlertName.CLUSTERS_UNAVAILABLE
    found = checks.find(connection, [hub for hub in some if not hub.forgotten_at], at, settings)
    current.settle(found, at, lambda alert: alert.hub in names and alert.name != storm)
    outages = storms.of_outages(connection, current, names, settings.storms)
    current.settle(outages, at, lambda alert: alert.hub in names and alert.name == storm)


def _note_judged(
    connection: sa.Connection, judged: Mapping[str, datetime], known: Collection[Hub]
) -> dict[str, float]:
    """Returns, by hub, the time as of which any process last judged it. 0 if none has."""
    stored = kv_store.read(connection, kv_store.JUDGED_UNTIL, {})
    times = {hub.name: stored.get(hub.name, 0) for hub in known}
    times |= {name: at.timestamp() for name, at in judged.items()}
    if times != stored:
        kv_store.write(connection, kv_store.JUDGED_UNTIL, times)
    return times


def _follow_clusters(connection: sa.Connection) -> None:
    """An open alert goes with its cluster, to the hub on which that counts."""
    left_behind = alerts.c.resolved_at.is_(None) & is_copy(alerts.c.hub, alerts.c.cluster)
    for alert in connection.execute(sa.select(alerts).where(left_behind)).all():
        cluster = cluster_by_name(connection, alert.hub, alert.cluster)
        if cluster and (home := cluster.home):
            first = alert.opened_on or [alert.hub, alert.cluster]
            moved = {"hub": home.hub, "cluster": home.name, "opened_on": first}
            connection.execute(alerts.update().filter_by(id=alert.id), moved)
