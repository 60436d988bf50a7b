"""Alerts and fleet events, as `serve` publishes them."""

import uuid
from datetime import UTC, datetime

from fleetwire_schemas.alerts import RESOLVED_REASON, AlertEvent
from fleetwire_schemas.events import Event
from fleetwire_schemas.fleet import FleetEvent


def fleet_event(hub, cluster="edge-1", reason="ClusterAdded", **fields):
    usual = {"cluster_id": f"id-of-{cluster}", "cluster_labels": {}}
    return _event(FleetEvent, hub, cluster, reason=reason, **usual | fields)


def alert_event(hub, cluster="edge-1", alert="ClusterUnavailable", status="open", **fields):
    now = datetime.now(UTC)
    usual = {
        "alert_id": f"{alert}-{cluster}",
        "severity": "warning",
        "since": now,
        "opened_at": now,
    }
    reason = alert if status == "open" else RESOLVED_REASON
    return _event(
        AlertEvent, hub, cluster, reason=reason, alert=alert, status=status, **usual | fields
    )


def _event(model, hub, cluster, **fields):
    now = datetime.now(UTC)
    body = model(leaf_hub_name=hub, cluster_name=cluster, **{"created_at": now} | fields)
    return Event(str(uuid.uuid4()), hub, cluster or hub, now, body)
