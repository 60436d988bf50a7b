"""The pieces that several questions are built from."""

import math
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.tables import clusters, events, hubs, objects, policies
from fleetwire_consumers.globalhub.queries.filters import (
    GO_GRACE,
    Condition,
    Filters,
    labelled,
    one_of,
    policy_is,
)
from fleetwire_schemas.vocabulary import Compliance, Phase

Column = sa.ColumnElement[Any]
Query = sa.Select[*tuple[Any, ...]]

COUNT_OF_VERDICT = {
    Compliance.COMPLIANT.value: "compliant",
    Compliance.NON_COMPLIANT.value: "nonCompliant",
    Compliance.PENDING.value: "pending",
    Compliance.UNKNOWN.value: "unknown",
}

_AWAY = (Phase.UNAVAILABLE, Phase.HIBERNATING, Phase.PENDING, Phase.IMPORTING)
UNREACHABLE = clusters.c.phase.in_([phase.value for phase in _AWAY])
"""We only have what the cluster said last: as also while it has yet to rejoin a restored hub."""

_owner = hubs.alias("owner")
_repairing = sa.exists().where(_owner.c.generation != _owner.c.shown_generation)
_shown = sa.select(_owner.c.shown_generation).where(_owner.c.name == objects.c.hub)
# Only a repair makes a hidden copy. Asking that once spares a look at its hub for every row.
SHOWN_REPLICA = objects.c.policy_name.is_not(None) & (
    ~_repairing | (objects.c.generation == _shown.scalar_subquery())
)


class Second(sa.TypeDecorator[datetime]):
    """Reads a number of seconds since 1970 as a time."""

    impl = sa.BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, _: sa.Dialect) -> int | None:
        return None if value is None else second_of(value)

    def process_result_value(self, value: Any, _: sa.Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


def second_of(moment: datetime) -> int:
    return math.floor(moment.timestamp())


def select(**columns: Column) -> Query:
    return sa.select(*(column.label(name) for name, column in columns.items()))


def total(number: Column, where: Condition | None = None) -> Column:
    summed = sa.func.sum(number)
    counted = summed if where is None else summed.filter(where)
    return sa.cast(sa.func.coalesce(counted, 0), sa.Integer)


def totals_by_verdict(verdict: Column, number: Column) -> dict[str, Column]:
    return {name: total(number, verdict == word) for word, name in COUNT_OF_VERDICT.items()}


def hub_is_stale(filters: Filters) -> Condition:
    """For a query that has `hubs`."""
    horizon = datetime.now(UTC) - filters.stale_after
    no_grace = hubs.c.go_agent.is_(None) | (hubs.c.fresh_at < horizon - GO_GRACE)
    return hubs.c.fresh_at.is_(None) | ((hubs.c.fresh_at < horizon) & no_grace)


def stale_hubs(filters: Filters) -> Query:
    return sa.select(hubs.c.name).where(hub_is_stale(filters)).correlate(None)


def stale(hub: Column, filters: Filters) -> Condition:
    return hub.in_(stale_hubs(filters))


def unreachable(table: sa.FromClause) -> Condition:
    return sa.exists().where(is_cluster(table), UNREACHABLE).correlate_except(clusters)


def is_cluster(table: sa.FromClause) -> Condition:
    return (clusters.c.hub == table.c.hub) & (clusters.c.name == table.c.cluster)


def is_policy(table: sa.FromClause) -> Condition:
    key = table.c["hub", "policy_namespace", "policy_name"]
    return sa.and_(*(ours == its for ours, its in zip(policies.primary_key, key, strict=True)))


def current_label(key: str) -> Column:
    value: Column = clusters.c.labels[key].as_string()
    return value


def on_clusters(table: sa.FromClause, filters: Filters) -> Condition:
    """The filters on hubs, clusters and labels."""
    named = one_of(table.c.hub, filters.hubs) & one_of(table.c.cluster, filters.clusters)
    return named & with_labels(table.c.hub, table.c.cluster, filters)


def with_labels(hub: Column, cluster: Column, filters: Filters) -> Condition:
    """A cluster that we do not know has no labels."""
    if not filters.selector:
        return sa.true()
    matches = labelled(filters.selector, current_label)
    # Subqueries, so that the labels are read once for a cluster, not once for each of its rows.
    if filters.selector.matches({}):
        others = sa.select(clusters.c.hub + "/" + clusters.c.name).where(~matches)
        return (hub + "/" + cluster).not_in(others.correlate(None))
    return sa.tuple_(hub, cluster).in_(
        sa.select(*clusters.primary_key).where(matches).correlate(None)
    )


def of_replicas(table: sa.FromClause, filters: Filters) -> Condition:
    """The filters on hubs, clusters, labels and policies."""
    named = policy_is(table.c.policy_namespace, table.c.policy_name, filters.policies)
    return on_clusters(table, filters) & named


def of_policy(table: sa.FromClause, column: str) -> Column:
    """A subquery, unlike a join, is run only for the rows of the page."""
    return sa.select(policies.c[column]).where(is_policy(table)).scalar_subquery()


def event_body(connection: sa.Connection) -> Column:
    as_json = sa.cast if connection.dialect.name == "postgresql" else sa.type_coerce
    return as_json(events.c.body, sa.JSON)
