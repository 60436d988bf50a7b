"""Compliance as it is now.

Most answers hold *counts*: compliant, nonCompliant, pending and unknown, which are only of replicas
that are fresh; `notFresh`, the rest, on a stale hub or an unreachable cluster; and `total`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.objects import SHOWN_REPLICA
from fleetwire_consumers.globalhub.db.tables import (
    cluster_counts,
    clusters,
    objects,
    policies,
    policy_counts,
)
from fleetwire_consumers.globalhub.queries import past
from fleetwire_consumers.globalhub.queries.answer import Answer, Row
from fleetwire_consumers.globalhub.queries.columns import (
    COUNT_OF_VERDICT,
    of_policy,
    select_as,
    sum_of,
    totals_by_verdict,
)
from fleetwire_consumers.globalhub.queries.conditions import (
    NO_COPY,
    UNREACHABLE,
    Column,
    Query,
    counts,
    is_cluster,
    is_policy,
    is_stale,
    is_unreachable,
    not_before,
    of_replicas,
    on_clusters,
    one_of,
    policy_is,
    stale_hubs,
)
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.identities import copies
from fleetwire_consumers.globalhub.queries.labels import label_in, labelled
from fleetwire_consumers.globalhub.queries.paging import page
from fleetwire_runtime.errors import UsageError

COUNTS = (*COUNT_OF_VERDICT.values(), "notFresh", "total")
DIMENSIONS = {
    "standard": "standards",
    "category": "categories",
    "control": "controls",
    "severity": "severity",
    "hub": "hub",
}

_POLICY = ("hub", "policy_namespace", "policy_name")
_POLICY_LISTS = ("standards", "categories", "controls")


def list_compliance(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, cluster, policyNamespace, policyName, policyId, compliance, severity, message, since,
    stale (its hub is), unreachable (its cluster is Unavailable or Hibernating).

    With `as_of`, see `past.list_as_of`.
    """
    if filters.as_of:
        return past.list_as_of(connection, filters, filters.as_of)
    query = (
        select_as(
            hub=objects.c.hub,
            cluster=objects.c.cluster,
            policyNamespace=objects.c.policy_namespace,
            policyName=objects.c.policy_name,
            policyId=of_policy(objects, "policy_id"),
            compliance=objects.c.compliance,
            severity=of_policy(objects, "severity"),
            message=objects.c.message,
            since=objects.c.since,
            stale=is_stale(objects.c.hub, filters),
            unreachable=is_unreachable(objects),
        )
        .where(of_replicas(objects, filters), SHOWN_REPLICA, counts(objects))
        .where(one_of(objects.c.compliance, filters.verdicts))
        .where(not_before(objects.c.since, filters.since))
    )
    key = list(objects.c["hub", "cluster", "policy_namespace", "policy_name", "key"])
    return page(connection, query, filters, key=key, search=[key[1], key[3]])


def list_policies(connection: sa.Connection, filters: Filters) -> Answer:
    """hub, namespace, name, policyId, severity, remediationAction, disabled, standards, categories,
    controls, compliant, nonCompliant, pending, unknown, unreachable, stale.

    The verdicts are the last known ones, of which `unreachable` are on unreachable clusters.
    A filter on clusters narrows the counts, and leaves out policies that reach none of them.
    """
    parts = _counted(filters)
    if not (filters.selector or filters.clusters):
        # A root with no replicas is listed, and so are replicas whose root has not come yet.
        parts.append(sa.select(*policies.primary_key, sa.null(), sa.literal(0), sa.literal(0)))
    hub, namespace, name, verdict, number, away = sa.union_all(*parts).subquery().c
    sums = {**totals_by_verdict(verdict, number), "unreachable": sum_of(away)}
    grouped = select_as(hub=hub, policy_namespace=namespace, policy_name=name, **sums).where(
        one_of(hub, filters.hubs), policy_is(namespace, name, filters.policies)
    )
    if filters.verdicts:
        grouped = grouped.having(sum_of(number, verdict.in_(filters.verdicts)) > 0)
    counted = grouped.group_by(hub, namespace, name).subquery()
    query = select_as(
        hub=counted.c.hub,
        namespace=counted.c.policy_namespace,
        name=counted.c.policy_name,
        policyId=policies.c.policy_id,
        severity=policies.c.severity,
        remediationAction=policies.c.remediation_action,
        disabled=policies.c.disabled,
        **{column: _or_empty(policies.c[column]) for column in _POLICY_LISTS},
        **{column: counted.c[column] for column in sums},
        stale=is_stale(counted.c.hub, filters),
    ).outerjoin_from(counted, policies, is_policy(counted))
    key = list(counted.c[_POLICY])
    return page(connection, query, filters, key=key, search=key[1:])


def by_policy(connection: sa.Connection, filters: Filters) -> list[Row]:
    """hub, namespace, name, severity, standards, categories, controls and the counts.

    `summary`, `breakdown` and `worst_policies` are sums of these, so ask once for a page.
    With `policies=["namespace/name"]` it is one policy across hubs.
    """
    found: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    stale = set(connection.scalars(stale_hubs(filters)))
    for hub, namespace, name, verdict, number, away in connection.execute(
        sa.union_all(*_counted(filters))
    ):
        fresh = 0 if hub in stale else number - away
        found[hub, namespace, name].update(_counts(verdict, number, fresh))
    query = sa.select(*policies.primary_key, *policies.c["severity", *_POLICY_LISTS])
    roots = {tuple(row[:3]): row[3:] for row in connection.execute(query)}
    columns = ("hub", "namespace", "name", "severity", *_POLICY_LISTS)
    return [
        dict(zip(columns, (*key, *roots.get(key, (None, [], [], []))), strict=True))
        | summary([its])
        for key, its in sorted(found.items())
        if its["total"]
    ]


def by_cluster(connection: sa.Connection, filters: Filters) -> list[Row]:
    """hub, cluster, phase, labels, stale, unreachable, violations (last known, fresh or not) and
    the counts, of all its policies. They may be a second or two behind."""
    sums = totals_by_verdict(cluster_counts.c.compliance, cluster_counts.c.replicas)
    counted = select_as(hub=cluster_counts.c.hub, cluster=cluster_counts.c.cluster, **sums)
    wanted = on_clusters(cluster_counts, filters) & counts(cluster_counts)
    table = counted.where(wanted).group_by("hub", "cluster").subquery()
    query = sa.select(
        *clusters.c["phase", "labels"], is_stale(table.c.hub, filters), UNREACHABLE, table
    ).outerjoin_from(table, clusters, is_cluster(table))
    rows = []
    for phase, labels, stale, away, hub, cluster, *numbers in connection.execute(query):
        known = dict(zip(sums, numbers, strict=True))
        total = sum(numbers)
        rows.append(
            {"hub": hub, "cluster": cluster, "phase": phase, "labels": labels or {}}
            | {"stale": stale, "unreachable": bool(away), "violations": known["nonCompliant"]}
            | (dict.fromkeys(known, 0) if stale or away else known)
            | {"notFresh": total if stale or away else 0, "total": total}
        )
    return rows


def totals(connection: sa.Connection, filters: Filters) -> Row:
    """The counts of all replicas on the chosen hubs and clusters."""
    # The clusters' own counts are far fewer rows than their replicas.
    return summary((by_cluster if filters.selector else by_policy)(connection, filters))


def summary(rows: Sequence[Row]) -> Row:
    """The counts of these rows of `by_policy` or `by_cluster`, together."""
    return {name: sum(row[name] for row in rows) for name in COUNTS}


def breakdown(policy_rows: Iterable[Row], dimension: str) -> list[Row]:
    """`value` and the counts, worst first, by one of `DIMENSIONS`. None stands for no value."""
    if dimension not in DIMENSIONS:
        raise UsageError(f"cannot break down by {dimension!r}, only by {', '.join(DIMENSIONS)}")

    def values(row: Row) -> Iterable[Any]:
        value = row[DIMENSIONS[dimension]]
        return set(value or [None]) if isinstance(value, list) else [value]

    return _grouped(policy_rows, values)


def by_label(cluster_rows: Iterable[Row], key: str) -> list[Row]:
    """Like `breakdown`, by the value of one label in rows of `by_cluster`."""
    return _grouped(cluster_rows, lambda row: [row["labels"].get(key)])


def worst_policies(policy_rows: Sequence[Row], limit: int = 10) -> list[Row]:
    """namespace, name, severity and the counts over all hubs, for those with fresh violations."""
    severities = {(row["namespace"], row["name"]): row["severity"] for row in policy_rows}
    worst = []
    for row in _grouped(policy_rows, lambda row: [(row["namespace"], row["name"])])[:limit]:
        if row["nonCompliant"]:
            key = row.pop("value")
            worst.append({"namespace": key[0], "name": key[1], "severity": severities[key], **row})
    return worst


def worst_clusters(cluster_rows: Iterable[Row], limit: int = 10) -> list[Row]:
    """The rows of `by_cluster` with the most fresh violations."""
    violating = [row for row in cluster_rows if row["nonCompliant"]]
    violating.sort(key=lambda row: (-row["nonCompliant"], row["hub"], row["cluster"]))
    return violating[:limit]


def _grouped(rows: Iterable[Row], values: Callable[[Row], Iterable[Any]]) -> list[Row]:
    groups = defaultdict(list)
    for row in rows:
        for value in values(row):
            groups[value].append(row)
    summed = [{"value": value, **summary(group)} for value, group in groups.items()]
    return sorted(summed, key=lambda row: (-row["nonCompliant"], str(row["value"])))


def _counts(verdict: str, number: int, fresh: int) -> dict[str, int]:
    return {COUNT_OF_VERDICT[verdict]: fresh, "notFresh": number - fresh, "total": number}


def _counted(filters: Filters) -> list[Query]:
    """Rows to be summed: hub, namespace, name, verdict, replicas, those that are unreachable."""
    key, none, number = objects.c[*_POLICY, "compliance"], sa.literal(0), sa.func.count()
    place = sa.tuple_(objects.c.hub, objects.c.cluster)
    wanted = SHOWN_REPLICA & of_replicas(objects, filters)
    if filters.selector or filters.clusters:
        known = [sa.select(*key, number, none).where(wanted, counts(objects)).group_by(*key)]
    else:  # ingest keeps these counts, which spare reading every replica
        kept = sa.select(policy_counts, none).where(
            one_of(policy_counts.c.hub, filters.hubs),
            policy_is(
                policy_counts.c.policy_namespace, policy_counts.c.policy_name, filters.policies
            ),
        )
        of_copies = sa.select(*key, -number, none).where(wanted, place.in_(copies()))
        known = [kept, of_copies.group_by(*key)]
    away = sa.select(*clusters.primary_key).where(
        UNREACHABLE, labelled(filters.selector, label_in(clusters)), NO_COPY
    )
    ours = SHOWN_REPLICA & of_replicas(objects, replace(filters, selector=None))
    return [*known, sa.select(*key, none, number).where(ours, place.in_(away)).group_by(*key)]


def _or_empty(column: Column) -> Column:
    return sa.func.coalesce(column, sa.literal([], column.type))
