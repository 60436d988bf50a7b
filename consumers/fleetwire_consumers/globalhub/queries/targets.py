"""The clusters that `rules trigger` can pick, each as the fields of an event about it."""

import json

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import tables
from fleetwire_consumers.globalhub.db.tables import stays
from fleetwire_consumers.globalhub.queries.answer import Row
from fleetwire_consumers.globalhub.queries.filters import Filters
from fleetwire_consumers.globalhub.queries.firings import on_its_cluster
from fleetwire_consumers.globalhub.queries.listings import LISTS
from fleetwire_consumers.rules.store.tables import firings
from fleetwire_schemas.vocabulary import Phase

_MANAGED_CLUSTER = {"apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster"}
_FACTS = ("clusterId", "cloud", "region", "version")
_LEAVING = (Phase.DETACHING, Phase.DEPROVISIONING)
_NOT_IN_SERVICE = ("Provision", "Deprovision", "Detach", "ImportFailed", "ClusterRetired")
"""How those reasons begin that say that a cluster has not joined, or has left."""


def pick(connection: sa.Connection, filters: Filters) -> list[Row]:
    """Those in service: by the inventory, or in a runner's own database by its firings."""
    return (_in_the_inventory if tables.exist(connection) else _in_firings)(connection, filters)


def _in_the_inventory(connection: sa.Connection, filters: Filters) -> list[Row]:
    present = sa.select(*stays.c["hub", "name", "uid"]).filter_by(left_at=None)
    present = present.where(stays.c.joined_at.is_not(None))
    uids = {(hub, name): uid for hub, name, uid in connection.execute(present)}
    return [
        _target(row["hub"], row["name"], row["labels"], row, uids[row["hub"], row["name"]])
        for row in LISTS["clusters"].answer(connection, filters).rows
        if (row["hub"], row["name"]) in uids and row["phase"] not in _LEAVING
    ]


def _in_firings(connection: sa.Connection, filters: Filters) -> list[Row]:
    known = sa.select(sa.func.max(firings.c.id)).where(firings.c.triggered_by.is_(None))
    latest = known.group_by(firings.c.hub, firings.c.cluster).correlate(None)
    query = sa.select(firings).where(
        firings.c.id.in_(latest), firings.c.hub.is_not(None), firings.c.cluster.is_not(None)
    )
    query = on_its_cluster(connection, query, firings, filters)
    found = []
    for row in connection.execute(query.order_by(firings.c.hub, firings.c.cluster)):
        bodies = (event.get("body") for event in json.loads(row.events).values())
        its = [it for it in bodies if isinstance(it, dict) and it.get("clusterName") == row.cluster]
        body = its[-1] if its else {}
        match body:
            case {"reason": str(reason)} if reason.startswith(_NOT_IN_SERVICE):
                continue
            case {"object": {"kind": "ManagedCluster", "uid": str(uid)}}:
                found.append(_target(row.hub, row.cluster, row.labels or {}, body, uid))
            case _:
                found.append(_target(row.hub, row.cluster, row.labels or {}, body, None))
    return found


def _target(hub: str, name: str, labels: dict[str, str], facts: Row, uid: str | None) -> Row:
    return {
        "leafHubName": hub,
        "clusterName": name,
        "clusterLabels": labels,
        "labels": labels,
        **{each: facts.get(each) for each in _FACTS},
        "object": {**_MANAGED_CLUSTER, "namespace": None, "name": name, "uid": uid}
        if uid
        else None,
    }
