"""An alert as Alertmanager takes it. The labels are its identity there, so they never change."""

import re
from datetime import datetime, timedelta
from typing import Any

from fleetwire_consumers.globalhub.alerts.open_alerts import Alert
from fleetwire_schemas.cloudevent import format_time

ID_LABEL = "alert_id"
LIFE = timedelta(hours=25)
"""After its last sending. Nothing looks mended because `serve` is down, or runs once a day."""

_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_]")


def firing(alert: Alert, storm: str, now: datetime) -> dict[str, Any]:
    """`storm` is the id of the one in which it is sent, or empty."""
    # One that began earlier skips `group_wait`, and could page before its storm inhibits it.
    start = now if storm else min(alert.opened_at, now)
    return _payload(alert, storm, start, now + LIFE)


def ended(alert: Alert, storm: str, at: datetime) -> dict[str, Any]:
    """If the alert is still open, its summary says why it ends here."""
    end = min(alert.resolved_at or at, at)
    payload = _payload(alert, storm, min(alert.opened_at, end), end)
    if not alert.resolved_at:
        why = "in a storm" if alert.storm else "told by itself"
        why = "silenced" if alert.silence else why
        payload["annotations"]["summary"] = f"Not mended, but now {why}: {alert.message}"
    return payload


def _payload(alert: Alert, storm: str, start: datetime, end: datetime) -> dict[str, Any]:
    return {
        "labels": _labels(alert, storm),
        "annotations": _annotations(alert),
        "startsAt": format_time(start),
        "endsAt": format_time(end),
    }


def _labels(alert: Alert, storm: str) -> dict[str, str]:
    hub, cluster = alert.first_place
    at_opening = sorted((alert.details.get("labels") or {}).items())
    labels = {
        "alertname": alert.name,
        ID_LABEL: alert.id,
        "origin": "fleetwire",
        "severity": "info" if storm else alert.severity,  # the storm pages for its members
        "storm": storm,
        "hub": hub,
        "cluster": cluster,
        "policy_namespace": alert.policy_namespace,
        "policy_name": alert.policy_name,
        **{name: alert.details.get(name) for name in ("runner", "rule", "action")},
        **{f"label_{_NOT_IN_A_NAME.sub('_', key)}": value for key, value in at_opening},
    }
    return {name: value for name, value in labels.items() if value}


def _annotations(alert: Alert) -> dict[str, str]:
    count, named = alert.details.get("count"), alert.details.get("clusters", ())
    more = f" and {count - len(named):,} more" if named and count and count > len(named) else ""
    annotations = {
        "summary": alert.message,
        "since": format_time(alert.since),
        "count": None if count is None else str(count),
        "clusters": ", ".join(f"{each['hub']}/{each['name']}" for each in named) + more,
        "edit": (alert.details.get("edit") or {}).get("message"),
        "acknowledged_by": alert.acknowledged_by,
        "acknowledged_at": alert.acknowledged_at and format_time(alert.acknowledged_at),
        "acknowledged_reason": alert.acknowledged_reason,
    }
    return {name: value for name, value in annotations.items() if value}
