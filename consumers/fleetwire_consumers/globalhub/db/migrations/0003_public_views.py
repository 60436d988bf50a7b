"""The SQL views that docs/reports.md promises. A later revision may only add to them."""

from alembic import op

revision = "0003"
down_revision = "0002"

_POSTGRESQL = {
    "minute_ago": "now() - interval '60 seconds'",
    "hour": "to_timestamp(hour)",
    "cloud": "e.body::json ->> 'cloud'",
    "duration": "(e.body::json #>> '{provision,durationSeconds}')::numeric",
    "failure": "e.body::json #>> '{provision,failureReason}'",
}
_SQLITE = {
    "minute_ago": "datetime('now', '-60 seconds')",
    "hour": "datetime(hour, 'unixepoch')",
    "cloud": "json_extract(e.body, '$.cloud')",
    "duration": "json_extract(e.body, '$.provision.durationSeconds')",
    "failure": "json_extract(e.body, '$.provision.failureReason')",
}
_STALE = "(h.fresh_at IS NULL OR h.fresh_at < {minute_ago})"
_UNREACHABLE = "coalesce(c.phase IN ('Unavailable', 'Hibernating'), false)"

_VIEWS = {
    "fleet_hubs": f"""
        SELECT h.name AS hub,
            CASE WHEN {_STALE} THEN 'stale' WHEN h.problem IS NOT NULL THEN 'degraded'
                ELSE 'live' END AS status,
            h.in_sync, h.last_seen, h.problem
        FROM hubs h WHERE h.forgotten_at IS NULL""",
    "fleet_clusters": f"""
        SELECT c.hub, c.name AS cluster, c.cluster_id, c.phase, c.since, c.cloud, c.region,
            c.version, c.labels, {_STALE} AS stale
        FROM clusters c JOIN hubs h ON h.name = c.hub""",
    "fleet_installs": f"""
        SELECT i.hub, i.name AS cluster, i.phase, c.cloud, i.platform, i.created_at, i.started_at,
            i.attempt, i.stage, i.blockers, i.failure_reason, i.failure_message, {_STALE} AS stale
        FROM installs i JOIN hubs h ON h.name = i.hub
        JOIN clusters c ON c.hub = i.hub AND c.name = i.name""",
    "fleet_install_results": """
        SELECT e.hub, e.cluster, e.reason, e.created_at, e.created_second, {cloud} AS cloud,
            {duration} AS duration_seconds, {failure} AS failure_reason, e.message
        FROM events e WHERE e.policy_name IS NULL
            AND e.type LIKE '%.event.managedcluster'
            AND e.reason IN ('ProvisionCompleted', 'ProvisionAttemptFailed', 'ProvisionFailed')""",
    "fleet_policies": """
        SELECT hub, namespace AS policy_namespace, name AS policy_name, policy_id, severity,
            remediation_action, disabled, standards, categories, controls
        FROM policies""",
    "fleet_compliance": f"""
        SELECT o.hub, o.cluster, o.policy_namespace, o.policy_name, o.compliance, o.message,
            o.since, {_STALE} AS stale, {_UNREACHABLE} AS unreachable
        FROM objects o JOIN hubs h ON h.name = o.hub AND h.shown_generation = o.generation
        LEFT JOIN clusters c ON c.hub = o.hub AND c.name = o.cluster
        WHERE o.policy_name IS NOT NULL""",
    "fleet_compliance_by_cluster": f"""
        SELECT n.hub, n.cluster, n.compliance, n.replicas, {_STALE} AS stale,
            {_UNREACHABLE} AS unreachable
        FROM cluster_counts n JOIN hubs h ON h.name = n.hub
        LEFT JOIN clusters c ON c.hub = n.hub AND c.name = n.cluster""",
    "fleet_compliance_by_hour": """
        SELECT {hour} AS hour, hub, compliance, replicas AS change
        FROM verdict_hours WHERE hour > 0
        UNION ALL
        SELECT NULL, hub, compliance, replicas FROM verdict_hours WHERE hour <= 0""",
    "fleet_events": """
        SELECT id, hub, type, reason, transition, cluster, policy_namespace, policy_name,
            compliance, message, created_at, created_second, body
        FROM events""",
    "fleet_alerts": """
        SELECT id, name AS alert, severity, hub, cluster, policy_namespace, policy_name, message,
            since, opened_at, resolved_at
        FROM alerts""",
    "fleet_resources": f"""
        SELECT r.hub, r.api_version, r.kind, nullif(r.namespace, '') AS namespace, r.name,
            r.cluster, r.status, r.healthy, r.message, r.since, r.fields, r.members,
            {_STALE} AS stale
        FROM resources r JOIN hubs h ON h.name = r.hub""",
}


def upgrade() -> None:
    words = _POSTGRESQL if op.get_bind().dialect.name == "postgresql" else _SQLITE
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query.format(**words)}")
