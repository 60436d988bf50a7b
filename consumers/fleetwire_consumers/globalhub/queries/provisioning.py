"""Installs: those under way, how long they take, and why they fail."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import kv_store
from fleetwire_consumers.globalhub.db.tables import clusters, events, hubs, installs
from fleetwire_consumers.globalhub.queries.answer import Answer, Row
from fleetwire_consumers.globalhub.queries.columns import event_body, select_as
from fleetwire_consumers.globalhub.queries.conditions import is_stale
from fleetwire_consumers.globalhub.queries.events import PUBLISHED_ORDER, narrowed
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.fleet import wanted_clusters
from fleetwire_consumers.globalhub.queries.paging import page
from fleetwire_consumers.globalhub.queries.thresholds import Thresholds
from fleetwire_schemas.events import ClusterEvent
from fleetwire_schemas.vocabulary import ClusterReason, Phase

RECENT = timedelta(days=30)
FAILURES = (ClusterReason.PROVISION_ATTEMPT_FAILED, ClusterReason.PROVISION_FAILED)

OF_CLUSTER = (clusters.c.hub == installs.c.hub) & (clusters.c.name == installs.c.name)


def list_installs(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, name, phase (Pending, Provisioning, or ProvisionFailed if it may still recover), cloud,
    platform, region, version, labels, createdAt, startedAt (null while Pending), attempt (from 0),
    stage, percent, blockers (each type, reason and message), failureReason and failureMessage (of
    the last failed attempt), stale, elapsedSeconds (less any holds, and null during one),
    overdueAfterSeconds, overdue, usualSeconds.

    The installs under way. `usualSeconds` is the cloud's median over 30 days, or null.
    """
    answer = under_way(connection, filters, datetime.now(UTC))
    recent = durations(connection, Filters()) if answer.rows else []
    usual = {row["cloud"]: row["p50"] for row in recent}
    for row in answer.rows:
        row["usualSeconds"] = usual.get(row["cloud"] or "Other")
    answer.columns.append("usualSeconds")
    return answer


def under_way(connection: sa.Connection, filters: Filters, now: datetime) -> Answer:
    """`list_installs` with no `usualSeconds`. A silent hub's install is overdue only if it was so
    at the hub's last heartbeat."""
    query = select_as(
        hub=installs.c.hub,
        name=installs.c.name,
        phase=installs.c.phase,
        cloud=clusters.c.cloud,
        platform=installs.c.platform,
        **{name: clusters.c[name] for name in ("region", "version", "labels")},
        createdAt=installs.c.created_at,
        startedAt=installs.c.started_at,
        **{name: installs.c[name] for name in ("attempt", "stage", "percent", "blockers")},
        failureReason=installs.c.failure_reason,
        failureMessage=installs.c.failure_message,
        stale=is_stale(installs.c.hub, filters),
        countsFrom=installs.c.counts_from,
    ).join_from(installs, clusters, OF_CLUSTER)
    query = query.where(installs.c.gave_up_at.is_(None), wanted_clusters(filters))
    answer = page(connection, query, filters, key=[*installs.primary_key], search=[installs.c.name])
    limits = thresholds(connection)
    heard = dict(connection.execute(sa.select(hubs.c.name, hubs.c.fresh_at)).all())
    for row in answer.rows:
        limit = limits.of([row["cloud"], row["platform"]], row["labels"])
        began = row.pop("countsFrom")
        known_until = (heard[row["hub"]] or now) if row["stale"] else now
        # An install that has not begun, and that nothing blocks, may be waiting on purpose.
        counts = began and (row["phase"] == Phase.PROVISIONING or row["blockers"])
        row["elapsedSeconds"] = began and max(int((now - began).total_seconds()), 0)
        row["overdueAfterSeconds"] = int(limit.total_seconds())
        row["overdue"] = bool(counts and known_until - began > limit)
    answer.columns.remove("countsFrom")
    answer.sortable.remove("countsFrom")
    answer.columns.extend(["elapsedSeconds", "overdueAfterSeconds", "overdue"])
    return answer


def thresholds(connection: sa.Connection) -> Thresholds:
    return Thresholds.parse(kv_store.read(connection, kv_store.OVERDUE, []))


def durations(connection: sa.Connection, filters: Filters) -> list[Row]:
    """cloud, count, p50, p90, p95, p99, max: the seconds that completed installs took.

    The first row, whose `cloud` is None, is of all; an unknown cloud is `Other`. There are no
    rows with no installs. The range is `since` (30 days ago) to `until`.
    """
    body = event_body(connection)
    query = sa.select(body["cloud"].as_string(), body["provision", "durationSeconds"].as_float())
    completed = _recent(filters, [ClusterReason.PROVISION_COMPLETED])
    by_cloud = defaultdict(list)
    ours = query.where(events.c.type == ClusterEvent.event_type)
    for cloud, seconds in connection.execute(narrowed(connection, ours, completed)):
        if seconds is not None:
            by_cloud[cloud or "Other"].append(int(seconds))
    everything = [seconds for each in by_cloud.values() for seconds in each]
    groups = [(None, everything), *sorted(by_cloud.items())] if everything else []
    return [{"cloud": cloud, **_percentiles(sorted(seconds))} for cloud, seconds in groups]


def failure_causes(connection: sa.Connection, filters: Filters) -> list[Row]:
    """cause, attempts (that failed), gaveUp (installs), clusters (each hub and name, the latest
    first), lastAt, message (the latest). The commonest first, in the range of `durations`."""
    by_cause = defaultdict(list)
    for step in reversed(cluster_events(connection, _recent(filters, FAILURES))):
        by_cause[step["provision"].get("failureReason") or "Unknown"].append(step)
    rows = []
    for cause, steps in by_cause.items():
        gave_up = sum(step["reason"] == ClusterReason.PROVISION_FAILED for step in steps)
        names = dict.fromkeys((step["hub"], step["cluster"]) for step in steps)
        rows.append(
            {"cause": cause, "attempts": len(steps) - gave_up, "gaveUp": gave_up}
            | {"clusters": [{"hub": hub, "name": name} for hub, name in names]}
            | {"lastAt": steps[0]["createdAt"], "message": steps[0]["message"]}
        )
    return sorted(rows, key=lambda row: (-row["attempts"] - row["gaveUp"], row["cause"]))


def cluster_events(connection: sa.Connection, filters: Filters, brief: bool = False) -> list[Row]:
    """hub, cluster, reason, createdAt, message, uid (of a ManagedCluster that came or went) and,
    unless `brief`, cloud, version, labels and provision, for which each body must be parsed.
    Oldest first."""
    came_or_went = events.c.reason.in_([ClusterReason.IMPORTED.value, ClusterReason.DETACHED.value])
    query = select_as(
        **{name: events.c[name] for name in ("hub", "cluster", "reason", "message")},
        createdAt=events.c.created_at,
        uid=sa.case((came_or_went, event_body(connection)["object", "uid"].as_string())),
        body=sa.null() if brief else events.c.body,
    )
    query = narrowed(connection, query.where(events.c.type == ClusterEvent.event_type), filters)
    rows = []
    for row in map(dict, connection.execute(query.order_by(*PUBLISHED_ORDER)).mappings()):
        text = row.pop("body")
        if not brief:
            body = json.loads(text)
            row |= {name: body.get(name) for name in ("cloud", "version")}
            row |= {name: body.get(name) or {} for name in ("labels", "provision")}
        rows.append(row)
    return rows


def _recent(filters: Filters, reasons: Iterable[str]) -> Filters:
    since = filters.since or (filters.until or datetime.now(UTC)) - RECENT
    return replace(filters, reasons=list(reasons), since=since)


def _percentiles(ordered: Sequence[int]) -> Row:
    """By nearest rank, so each is a time that some install took."""
    ranks = {f"p{n}": ordered[math.ceil(len(ordered) * n / 100) - 1] for n in (50, 90, 95, 99)}
    return {"count": len(ordered), **ranks, "max": ordered[-1]}
