"""Puts the events of alerts in the outbox."""

import uuid
from collections.abc import Mapping
from datetime import datetime

import sqlalchemy as sa

from fleetwire_consumers.globalhub.alerts.open_alerts import Alert, OpenAlerts
from fleetwire_consumers.globalhub.db.tables import outbox
from fleetwire_consumers.globalhub.identity import labels
from fleetwire_schemas.alerts import RESOLVED_REASON, AlertEvent


def announce(connection: sa.Connection, current: OpenAlerts, now: datetime, publish: bool) -> None:
    """A silence withholds an opening, and what was never told of does not resolve aloud."""
    opening = [alert for alert in current if not alert.told and alert.silence is None]
    opening.sort(key=lambda alert: not alert.has_members)  # a storm, then its members
    steps = [*(alert for alert in current.resolved if alert.told), *opening]
    if publish and steps:
        known = labels.of_each(connection, {(it.hub, it.cluster) for it in steps if it.cluster})
        events = [
            _event(alert, known.get((alert.hub, alert.cluster or "")), current, now)
            for alert in steps
        ]
        connection.execute(outbox.insert(), events)
    for alert in opening:
        current.change(alert, told=True)


def _event(
    alert: Alert, its_labels: Mapping[str, str] | None, current: OpenAlerts, now: datetime
) -> dict[str, str]:
    hub, cluster = alert.first_place
    body = AlertEvent(
        leaf_hub_name=hub,
        cluster_name=cluster,
        cluster_labels=alert.details.get("labels") if its_labels is None else dict(its_labels),
        reason=RESOLVED_REASON if alert.resolved_at else alert.name,
        created_at=alert.resolved_at or (alert.opened_at if current.is_new(alert) else now),
        alert=alert.name,
        alert_id=alert.id,
        status="resolved" if alert.resolved_at else "open",
        severity=alert.severity,
        message=alert.message,
        policy_namespace=alert.policy_namespace,
        policy_name=alert.policy_name,
        since=alert.since,
        opened_at=alert.opened_at,
        details=alert.details,
        storm=alert.storm,
    )
    identity = uuid.uuid5(uuid.UUID(alert.id), body.status)
    return {"id": str(identity), "type": body.event_type, "body": body.model_dump_json()}
