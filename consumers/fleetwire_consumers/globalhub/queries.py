"""Questions to the global hub. The answers are the public rows, in a stable order."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.filters import (
    Condition,
    Filters,
    labelled,
    not_before,
    one_of,
    policy_is,
)
from fleetwire_consumers.globalhub.tables import clusters, events, hubs, objects, policies
from fleetwire_schemas.vocabulary import Compliance

Row = dict[str, Any]

_COUNT_OF_VERDICT = {
    Compliance.COMPLIANT: "compliant",
    Compliance.NON_COMPLIANT: "nonCompliant",
    Compliance.PENDING: "pending",
    Compliance.UNKNOWN: "unknown",
}
_POLICY_LISTS = ("standards", "categories", "controls")
_PUBLISHED_ORDER = ("created_second", "published_ms", "hub", "partition_number", "record_offset")


@dataclass(frozen=True, slots=True)
class Answer:
    columns: list[str]
    rows: list[Row]


def list_hubs(connection: sa.Connection, filters: Filters) -> Answer:
    degraded = hubs.c.problem.is_not(None)
    never_heard = sa.case((hubs.c.last_seen.is_(None), "no heartbeat has arrived"))
    query = _select(
        name=hubs.c.name,
        status=sa.case((_stale(filters), "stale"), (degraded, "degraded"), else_="live"),
        inSync=hubs.c.in_sync,
        lastSeen=hubs.c.last_seen,
        clusters=_count_of_hub(clusters),
        policies=_count_of_hub(policies),
        repairing=hubs.c.generation != hubs.c.shown_generation,
        unreadRecords=hubs.c.unread_count,
        watchers=hubs.c.watchers,
        problem=sa.func.coalesce(hubs.c.problem, never_heard),
    ).where(hubs.c.forgotten_at.is_(None), one_of(hubs.c.name, filters.hubs))
    return _answer(connection, query.order_by(hubs.c.name), filters)


def list_clusters(connection: sa.Connection, filters: Filters) -> Answer:
    query = (
        _select(
            hub=clusters.c.hub,
            name=clusters.c.name,
            clusterId=clusters.c.cluster_id,
            phase=clusters.c.phase,
            since=clusters.c.since,
            cloud=clusters.c.cloud,
            region=clusters.c.region,
            version=clusters.c.version,
            labels=clusters.c.labels,
            stale=_stale(filters),
        )
        .join_from(clusters, hubs, hubs.c.name == clusters.c.hub)
        .where(
            one_of(clusters.c.hub, filters.hubs),
            one_of(clusters.c.name, filters.clusters),
            one_of(clusters.c.phase, filters.phases),
            not_before(clusters.c.since, filters.since),
            labelled(filters.selector, _current_label),
        )
    )
    return _answer(connection, query.order_by(clusters.c.hub, clusters.c.name), filters)


def list_compliance(connection: sa.Connection, filters: Filters) -> Answer:
    query = _select(
        hub=objects.c.hub,
        cluster=objects.c.cluster,
        policyNamespace=objects.c.policy_namespace,
        policyName=objects.c.policy_name,
        policyId=policies.c.policy_id,
        compliance=objects.c.compliance,
        severity=policies.c.severity,
        message=objects.c.message,
        since=objects.c.since,
        stale=_stale(filters),
    )
    root = _is_policy(objects.c.hub, objects.c.policy_namespace, objects.c.policy_name)
    query = (
        _of_replicas(query, filters)
        .outerjoin(policies, root)
        .where(
            one_of(objects.c.compliance, filters.verdicts),
            not_before(objects.c.since, filters.since),
            policy_is(objects.c.policy_namespace, objects.c.policy_name, filters.policies),
        )
        .order_by(*objects.c["hub", "cluster", "policy_namespace", "policy_name", "key"])
    )
    return _answer(connection, query, filters)


def list_policies(connection: sa.Connection, filters: Filters) -> Answer:
    """A filter on clusters narrows the counts, and leaves out policies that reach none of them."""
    identity = objects.c["hub", "policy_namespace", "policy_name"]
    replicas = _of_replicas(sa.select(*identity, objects.c.compliance, sa.func.count()), filters)
    verdicts = replicas.group_by(*identity, objects.c.compliance)
    if not (filters.selector or filters.clusters):
        # A root with no replicas is listed, and so are replicas whose root has not come yet.
        roots = sa.select(*policies.primary_key, sa.null(), sa.literal(0))
        both = sa.union_all(verdicts, roots).subquery()
    else:
        both = verdicts.subquery()
    hub, namespace, name, verdict, number = both.c
    counts = {
        column: sa.cast(sa.func.sum(sa.case((verdict == word.value, number), else_=0)), sa.Integer)
        for word, column in _COUNT_OF_VERDICT.items()
    }
    grouped = _select(hub=hub, namespace=namespace, name=name, **counts).where(
        one_of(hub, filters.hubs), policy_is(namespace, name, filters.policies)
    )
    if filters.verdicts:
        grouped = grouped.having(sa.func.count().filter(verdict.in_(filters.verdicts)) > 0)
    counted = grouped.group_by(hub, namespace, name).subquery()
    key = counted.c["hub", "namespace", "name"]
    query = (
        _select(
            hub=counted.c.hub,
            namespace=counted.c.namespace,
            name=counted.c.name,
            policyId=policies.c.policy_id,
            severity=policies.c.severity,
            remediationAction=policies.c.remediation_action,
            disabled=policies.c.disabled,
            **{column: _or_empty(policies.c[column]) for column in _POLICY_LISTS},
            **{column: counted.c[column] for column in counts},
            stale=_stale(filters),
        )
        .join_from(counted, hubs, hubs.c.name == counted.c.hub)
        .outerjoin(policies, _is_policy(*key))
    )
    return _answer(connection, query.order_by(*key), filters)


def list_events(connection: sa.Connection, filters: Filters) -> Answer:
    """The newest `limit`, oldest first."""
    reasons = [reason.lower() for reason in filters.reasons]
    query = (
        _select(
            id=events.c.id,
            hub=events.c.hub,
            type=events.c.type,
            reason=events.c.reason,
            transition=events.c.transition,
            cluster=events.c.cluster,
            policyNamespace=events.c.policy_namespace,
            policyName=events.c.policy_name,
            message=events.c.message,
            createdAt=events.c.created_at,
            body=events.c.body,
        )
        .where(
            one_of(events.c.hub, filters.hubs),
            one_of(events.c.cluster, filters.clusters),
            one_of(events.c.compliance, filters.verdicts),
            one_of(sa.func.lower(events.c.reason), reasons)
            | one_of(sa.func.lower(events.c.transition), reasons),
            policy_is(events.c.policy_namespace, events.c.policy_name, filters.policies),
        )
        .order_by(*(events.c[column].desc() for column in _PUBLISHED_ORDER))
    )
    if filters.since:  # the second is what has an index
        query = query.where(events.c.created_second >= int(filters.since.timestamp()))
    if filters.selector:
        query = query.outerjoin_from(events, clusters, _is_cluster(events)).where(
            events.c.cluster.is_not(None), labelled(filters.selector, _event_label(connection))
        )
    answer = _answer(connection, query, filters)
    answer.rows.reverse()
    for row in answer.rows:
        row["body"] = json.loads(row["body"])
    return answer


LISTS = {
    "hubs": list_hubs,
    "clusters": list_clusters,
    "policies": list_policies,
    "compliance": list_compliance,
    "events": list_events,
}


def _select(**columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(column.label(name) for name, column in columns.items()))


def _answer(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], filters: Filters
) -> Answer:
    result = connection.execute(query.limit(filters.limit))
    columns = list(map(str, result.keys()))
    return Answer(columns, [dict(zip(columns, row, strict=True)) for row in result.all()])


def _stale(filters: Filters) -> Condition:
    return hubs.c.fresh_at.is_(None) | (hubs.c.fresh_at < datetime.now(UTC) - filters.stale_after)


def _count_of_hub(table: sa.Table) -> sa.ColumnElement[int]:
    return sa.select(sa.func.count()).where(table.c.hub == hubs.c.name).scalar_subquery()


def _or_empty(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.func.coalesce(column, sa.literal([], column.type))


def _is_cluster(table: sa.Table) -> Condition:
    return (clusters.c.hub == table.c.hub) & (clusters.c.name == table.c.cluster)


def _is_policy(*key: sa.ColumnElement[str]) -> Condition:
    return sa.and_(*(ours == its for ours, its in zip(policies.primary_key, key, strict=True)))


def _of_replicas(
    query: sa.Select[*tuple[Any, ...]], filters: Filters
) -> sa.Select[*tuple[Any, ...]]:
    shown = (hubs.c.name == objects.c.hub) & (hubs.c.shown_generation == objects.c.generation)
    query = query.join_from(objects, hubs, shown)
    if filters.selector:
        query = query.outerjoin(clusters, _is_cluster(objects))
    return query.where(
        objects.c.policy_name.is_not(None),
        one_of(objects.c.hub, filters.hubs),
        one_of(objects.c.cluster, filters.clusters),
        labelled(filters.selector, _current_label),
    )


def _current_label(key: str) -> sa.ColumnElement[Any]:
    value: sa.ColumnElement[Any] = clusters.c.labels[key].as_string()
    return value


def _event_label(connection: sa.Connection) -> Callable[[str], sa.ColumnElement[Any]]:
    """The cluster's label; once the cluster is gone, the one that the event recorded."""
    as_json = sa.cast if connection.dialect.name == "postgresql" else sa.type_coerce
    body = as_json(events.c.body, sa.JSON)

    def label(key: str) -> sa.ColumnElement[Any]:
        recorded = [body[field, key].as_string() for field in ("labels", "clusterLabels")]
        gone = clusters.c.name.is_(None)
        return sa.case((gone, sa.func.coalesce(*recorded)), else_=_current_label(key))

    return label
