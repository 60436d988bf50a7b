"""Keeps the number of replicas with each verdict, by policy and by cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.objects import SHOWN_REPLICA
from fleetwire_consumers.globalhub.db.tables import cluster_counts, objects, policy_counts, touched
from fleetwire_consumers.globalhub.ingest.changes import Identity
from fleetwire_consumers.storage import bulk

Move = tuple[Identity, str, int]
"""A replica, a verdict, and 1 if it gained that or -1 if it lost it."""

CLUSTERS_AT_A_TIME = 100


def move(connection: sa.Connection, hub: Hub, moves: Collection[Move]) -> None:
    """Counts by policy change at once. All else is only noted, for the background."""
    if moves:
        change: dict[tuple[str | None, ...], int] = defaultdict(int)
        for replica, verdict, by in moves:
            change[hub.name, replica.policy_namespace, replica.policy_name, verdict] += by
        bulk.add(connection, policy_counts, "replicas", change)
        connection.execute(policy_counts.delete().filter_by(hub=hub.name, replicas=0))
        _touch(connection, hub, {replica.cluster or "" for replica, _, _ in moves})


def recount_policies(connection: sa.Connection, hub: Hub) -> None:
    """After any of the hub's replicas may have changed."""
    _recount(connection, policy_counts, lambda table: table.c.hub == hub.name)
    present = sa.select(objects.c.cluster).where(SHOWN_REPLICA, objects.c.hub == hub.name)
    counted = sa.select(cluster_counts.c.cluster).filter_by(hub=hub.name)
    _touch(connection, hub, connection.scalars(present.union(counted)).all())


def recount_clusters(connection: sa.Connection, hub: str, names: Collection[str]) -> None:
    _recount(
        connection,
        cluster_counts,
        lambda table: (table.c.hub == hub) & bulk.among(connection, table.c.cluster, names),
    )


def _recount(
    connection: sa.Connection, table: sa.Table, within: Callable[[sa.Table], sa.ColumnElement[bool]]
) -> None:
    key = [objects.c[column.name] for column in table.primary_key]
    counted = sa.select(*key, sa.func.count()).where(SHOWN_REPLICA, within(objects)).group_by(*key)
    connection.execute(table.delete().where(within(table)))
    connection.execute(table.insert().from_select(list(table.c), counted))


def _touch(connection: sa.Connection, hub: Hub, clusters: Collection[str]) -> None:
    names = sorted(clusters)
    rows = [
        {"hub": hub.name, "clusters": names[start : start + CLUSTERS_AT_A_TIME]}
        for start in range(0, len(names), CLUSTERS_AT_A_TIME)
    ]
    bulk.insert_new(connection, touched, rows)
