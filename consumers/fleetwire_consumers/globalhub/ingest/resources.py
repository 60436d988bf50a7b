"""Derives `resources` and their members from a hub's objects of every other kind."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.globalhub.db.clock import corrected
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.objects import read_state
from fleetwire_consumers.globalhub.db.tables import members, objects, resources
from fleetwire_consumers.storage import bulk
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ResourceState

# Where several tell of one application on one cluster, the first wins.
_APPLICATION_KINDS = (
    "MulticlusterApplicationSetReport.apps.open-cluster-management.io",
    "Application.argoproj.io",
    "SubscriptionReport.apps.open-cluster-management.io",
    "Subscription.apps.open-cluster-management.io",
)


def refresh(connection: sa.Connection, hub: Hub, keys: Collection[str] | None) -> None:
    """Makes the rows of these keys again; with None, all of the hub's."""

    def wanted(table: sa.Table) -> sa.ColumnElement[bool]:
        ours = table.c.hub == hub.name
        return ours if keys is None else ours & bulk.among(connection, table.c.key, keys)

    query = sa.select(*objects.c["key", "state"]).filter_by(generation=hub.shown_generation)
    whole, parts = [], []
    for key, stored in connection.execute(query.where(wanted(objects), objects.c.state != "")):
        # A key that no hub could have made is stored as its digest, which names no kind.
        if isinstance(state := read_state(stored), ResourceState) and "/" in key:
            parsed = ObjectKey.parse(key)
            shared = {"key": key, "hub": hub.name, "namespace": values.name(parsed.namespace)}
            whole.append(shared | _resource(hub, parsed, state))
            parts += [shared | member for member in _members(parsed, state)]
    for table, rows in ((resources, whole), (members, parts)):
        connection.execute(table.delete().where(wanted(table)))
        bulk.insert_new(connection, table, rows)


def _resource(hub: Hub, key: ObjectKey, state: ResourceState) -> dict[str, Any]:
    return {
        "api_version": values.name(state.api_version),
        "kind": values.name(key.resource.partition(".")[0]),
        "name": values.name(key.name),
        "cluster": values.name(state.cluster),
        "status": values.name(state.status),
        "healthy": state.healthy,
        "message": values.text(state.message),
        "since": corrected(hub.clock, state.since),
        "labels": state.labels,
        "fields": state.fields,
        "members": state.members,
    }


def _members(key: ObjectKey, state: ResourceState) -> Iterator[dict[str, Any]]:
    application = precedence = None
    # A cluster's own report lists its applications, each of which has a report too.
    if key.resource in _APPLICATION_KINDS and state.fields.get("reportType") != "Cluster":
        application = _word(state.fields, "application") or values.name(key.name)
        precedence = _APPLICATION_KINDS.index(key.resource)
    itself = {**state.fields, "status": state.status, "healthy": state.healthy}
    alone = {state.cluster or "": itself} if state.cluster or application else {}
    for cluster, facts in (state.members or alone).items():
        healthy = facts.get("healthy")
        yield {
            "cluster": values.name(cluster),
            "application": application,
            "precedence": precedence,
            "healthy": healthy if isinstance(healthy, bool) else None,
            **{field: _word(facts, field) for field in ("status", "sync", "health", "revision")},
        }


def _word(facts: Mapping[str, Any], field: str) -> str | None:
    return None if facts.get(field) is None else values.name(str(facts[field]))
