"""Keeps the number of replicas with each verdict, by policy and by cluster."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.hubs import Hub
from fleetwire_consumers.globalhub.sql import SHOWN_REPLICA
from fleetwire_consumers.globalhub.tables import cluster_counts, objects, policy_counts, touched
from fleetwire_consumers.storage import bulk
from fleetwire_consumers.storage.database import upsert_into

Verdict = tuple[Any, ...]
"""Cluster, policy namespace, policy name and compliance."""

CLUSTERS_AT_A_TIME = 100


def move(
    connection: sa.Connection, hub: Hub, lost: Collection[Verdict], gained: Collection[Verdict]
) -> None:
    """Counts by policy change at once. All else is only noted, for the background."""
    moved = set(lost) ^ set(gained)
    if moved:
        change = Counter(each[1:] for each in gained)
        change.subtract(Counter(each[1:] for each in lost))
        add(connection, policy_counts, {(hub.name, *key): by for key, by in change.items()})
        connection.execute(policy_counts.delete().filter_by(hub=hub.name, replicas=0))
        _touch(connection, hub, {each[0] for each in moved})


def add(connection: sa.Connection, table: sa.Table, by_key: Mapping[Any, int]) -> None:
    """Adds to the `replicas` of each primary key."""
    columns = [column.name for column in table.primary_key]
    rows = [dict(zip(columns, key, strict=True), replicas=by) for key, by in by_key.items() if by]
    if rows:
        insert = upsert_into(connection, table)
        total = {"replicas": table.c.replicas + insert.excluded.replicas}
        connection.execute(insert.on_conflict_do_update(index_elements=columns, set_=total), rows)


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
