"""A cluster's life across its hubs, and the fleet's own events."""

from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db.spans import FOREVER
from fleetwire_consumers.globalhub.db.tables import fleet_history, stays
from fleetwire_consumers.globalhub.identity.fleet_cluster import FleetCluster
from fleetwire_consumers.globalhub.identity.stays import Stay
from fleetwire_consumers.globalhub.identity.store import read_clusters
from fleetwire_consumers.globalhub.queries.answer import Answer, Row
from fleetwire_consumers.globalhub.queries.columns import select_as
from fleetwire_consumers.globalhub.queries.conditions import any_case_of, before, not_before, one_of
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.identities import is_one_of, keys_of
from fleetwire_consumers.globalhub.queries.labels import label_in, labelled
from fleetwire_consumers.globalhub.queries.paging import page
from fleetwire_schemas.fleet import FleetReason
from fleetwire_schemas.ids import as_uuid


class Crossings(NamedTuple):
    """The hub and uid of each ManagedCluster that was made, or deleted, for a move."""

    arrivals: set[tuple[str, str | None]]
    departures: set[tuple[str, str | None]]


def fleet_reasons(connection: sa.Connection, filters: Filters) -> list[str]:
    return list(FleetReason)


def list_fleet_events(connection: sa.Connection, filters: Filters) -> Answer:
    """id, reason (ClusterAdded, ClusterMoved or ClusterRetired), hub, cluster, clusterId,
    previousHub, message, createdAt.

    The newest first. A move belongs to both its hubs.
    """
    told = fleet_history.c
    query = select_as(
        **{name: told[name] for name in ("id", "reason", "hub", "cluster")},
        clusterId=told.cluster_id,
        previousHub=told.previous_hub,
        message=told.message,
        createdAt=told.created_at,
    ).where(
        one_of(told.hub, filters.hubs) | one_of(told.previous_hub, filters.hubs),
        is_one_of(told.hub, told.cluster, filters.clusters, lambda stay: stay.c.key == told.stay),
        labelled(filters.selector, label_in(fleet_history)),
        any_case_of(told.reason, filters.reasons),
        not_before(told.created_at, filters.since),
        before(told.created_at, filters.until),
    )
    key = [told.created_at, told.position]
    return page(connection, query, filters, key=key, search=[told.cluster], newest_first=True)


def cluster_by_id(connection: sa.Connection, its_id: str) -> FleetCluster | None:
    return next(iter(read_clusters(connection, keys_of([as_uuid(its_id)]))), None)


def cluster_by_name(connection: sa.Connection, hub: str, name: str) -> FleetCluster | None:
    """The latest that had the name there."""
    stay = stays.alias()
    keys = sa.select(stay.c.cluster_key).filter_by(hub=hub, name=name, ended=FOREVER)
    return next(iter(read_clusters(connection, keys)), None)


def stay_rows(cluster: FleetCluster) -> list[Row]:
    """hub, name, standing, joinedAt, leftAt. The oldest first."""
    return [
        {"hub": stay.hub, "name": stay.name, "standing": _standing(stay)}
        | {"joinedAt": _time(_joined(stay)), "leftAt": _time(stay.left_at)}
        for stay in cluster.stays
    ]


def crossings(connection: sa.Connection) -> Crossings:
    every = stays.alias()
    keys = sa.select(every.c.cluster_key).group_by(every.c.cluster_key)
    travelled = keys.having(sa.func.count(every.c.hub.distinct()) > 1)
    found = Crossings(set(), set())
    for cluster in read_clusters(connection, travelled):
        for stay, came, lived_on in cluster.crossings():
            found.arrivals.update([(stay.hub, stay.uid)] if came else [])
            found.departures.update([(stay.hub, stay.uid)] if lived_on else [])
    return found


def _standing(stay: Stay) -> str:
    return "Left" if stay.left_at else "Copy" if stay.is_copy else "Current"


def _joined(stay: Stay) -> int | None:
    """Of one that we found there, `joined_at` may be no more than when we first looked."""
    return (None if stay.arrived_by else stay.joined_stamp) or stay.joined_at


def _time(second: int | None) -> datetime | None:
    return datetime.fromtimestamp(second, UTC) if second else None
