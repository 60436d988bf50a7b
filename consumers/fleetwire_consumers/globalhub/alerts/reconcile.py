"""Opens and resolves alerts. Each step commits together with its event in the outbox."""

import json
import uuid
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts.checks import Subject, Symptom, find
from fleetwire_consumers.globalhub.db import hubs, locks, values
from fleetwire_consumers.globalhub.db.tables import alerts, outbox
from fleetwire_consumers.globalhub.identity import labels
from fleetwire_consumers.globalhub.queries.identities import is_copy
from fleetwire_consumers.globalhub.queries.lives import cluster_by_name
from fleetwire_consumers.globalhub.settings import JobSettings
from fleetwire_consumers.storage import bulk
from fleetwire_schemas.alerts import RESOLVED_REASON, AlertEvent

_IDS = uuid.UUID("6f1c7d0e-5b0a-4c55-9d43-0e1a7a1e27f5")

Alert = Mapping[Any, Any]
"""A row of `alerts`."""


def reconcile(
    connection: sa.Connection, names: Collection[str], now: datetime, settings: JobSettings
) -> None:
    """`names` are the hubs that were caught up at `now`. A forgotten hub's alerts resolve too."""
    locks.lock_jobs(connection)
    _follow_clusters(connection)
    known = hubs.load_all(connection)
    evaluated = [hub for hub in known if hub.name in names and hub.forgotten_at is None]
    forgotten = [hub.name for hub in known if hub.forgotten_at]
    found = {each.subject: each for each in find(connection, evaluated, now, settings)}
    is_open = alerts.c.resolved_at.is_(None) & alerts.c.hub.in_([*names, *forgotten])
    over = []
    for alert in connection.execute(sa.select(alerts).where(is_open).order_by("id")).mappings():
        subject = Subject(*(alert[name] for name in Subject._fields))
        symptom = found.get(subject)
        if symptom and symptom.details.get("installer") == alert["details"].get("installer"):
            del found[subject]
        else:
            over.append({**alert, "resolved_at": max(now, alert["opened_at"])})
    opened = [_new(connection, symptom, now) for symptom in found.values() if symptom.opens]
    bulk.upsert(connection, alerts, [*over, *opened])
    if settings.alerts_topic and (over or opened):
        connection.execute(
            outbox.insert(), [_announcement(connection, each) for each in (*over, *opened)]
        )


def _follow_clusters(connection: sa.Connection) -> None:
    """An open alert goes with its cluster, to the hub on which that counts."""
    left_behind = alerts.c.resolved_at.is_(None) & is_copy(alerts.c.hub, alerts.c.cluster)
    for alert in connection.execute(sa.select(alerts).where(left_behind)).all():
        cluster = cluster_by_name(connection, alert.hub, alert.cluster)
        if cluster and (home := cluster.home):
            first = alert.opened_on or [alert.hub, alert.cluster]
            moved = {"hub": home.hub, "cluster": home.name, "opened_on": first}
            connection.execute(alerts.update().filter_by(id=alert.id), moved)


def _new(connection: sa.Connection, symptom: Symptom, now: datetime) -> Alert:
    """The id follows from the trouble itself, so a new database gives an alert the same one."""
    since = symptom.since or now
    seed = json.dumps(
        [*symptom.subject, since.timestamp(), symptom.details.get("installer")], sort_keys=True
    )
    identity = uuid.uuid5(_IDS, seed)
    while connection.scalar(sa.select(alerts.c.id).filter_by(id=str(identity))):
        identity = uuid.uuid5(identity, "again")
    return {
        "id": str(identity),
        **symptom.subject._asdict(),
        "name": str(symptom.subject.name),
        "severity": symptom.severity,
        "message": values.text(symptom.message),
        "since": since,
        "opened_at": now,
        "resolved_at": None,
        "details": symptom.details,
        "opened_on": None,
    }


def _announcement(connection: sa.Connection, alert: Alert) -> dict[str, str]:
    """Both events of an alert name one hub, since their readers pair them by it."""
    hub, cluster = alert["opened_on"] or (alert["hub"], alert["cluster"])
    its_labels = cluster and labels.last_known(connection, alert["hub"], alert["cluster"])
    resolved = alert["resolved_at"] is not None
    body = AlertEvent(
        leaf_hub_name=hub,
        cluster_name=cluster,
        cluster_labels=alert["details"].get("labels") if its_labels is None else its_labels,
        reason=RESOLVED_REASON if resolved else alert["name"],
        created_at=alert["resolved_at"] or alert["opened_at"],
        alert=alert["name"],
        alert_id=alert["id"],
        status="resolved" if resolved else "open",
        details=alert["details"],
        **{name: alert[name] for name in ("message", "severity", "since", "opened_at")},
        **{name: alert[name] for name in ("policy_namespace", "policy_name")},
    )
    identity = uuid.uuid5(uuid.UUID(alert["id"]), body.status)
    return {"id": str(identity), "type": body.event_type, "body": body.model_dump_json()}
