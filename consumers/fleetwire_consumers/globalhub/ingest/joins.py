"""Derives clusters, installs and policies from a hub's objects, whatever order they came in."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from fleetwire_consumers.globalhub.db import values
from fleetwire_consumers.globalhub.db.clock import corrected
from fleetwire_consumers.globalhub.db.hubs import Hub
from fleetwire_consumers.globalhub.db.objects import read_state
from fleetwire_consumers.globalhub.db.tables import clusters, installs, objects, policies
from fleetwire_consumers.storage import bulk
from fleetwire_schemas.cluster import Cluster, choose_installer, join_cluster
from fleetwire_schemas.state import ClusterState, InstallerState, PolicyState
from fleetwire_schemas.vocabulary import Phase

_NOT_INSTALLED = (Phase.PENDING, Phase.PROVISIONING, Phase.PROVISION_FAILED)


def refresh(connection: sa.Connection, hub: Hub, names: Collection[str] | None) -> None:
    """Makes the rows of these names again; with None, all of the hub's."""

    def named(table: sa.Table) -> sa.ColumnElement[bool]:
        name = table.c.name
        wanted = name.is_not(None) if names is None else bulk.among(connection, name, names)
        return wanted & (table.c.hub == hub.name)

    managed: dict[str, ClusterState] = {}
    installers: dict[str, dict[str, InstallerState]] = defaultdict(dict)
    roots: dict[tuple[str, str], PolicyState] = {}
    query = sa.select(*objects.c["key", "namespace", "name", "state"]).where(named(objects))
    rows = connection.execute(query.filter_by(generation=hub.shown_generation))
    keys: dict[tuple[str, str], str] = {}
    for key, namespace, name, stored in sorted(rows):
        match state := read_state(stored):
            case ClusterState():
                managed[name] = state
            case InstallerState():
                installers[name][namespace] = state
                keys[namespace, name] = key
            case PolicyState():
                roots[namespace, name] = state
    joined = {
        name: join_cluster(managed.get(name), choose_installer(name, installers[name]))
        for name in managed.keys() | installers.keys()
    }
    unfinished = [
        _install(hub, keys[namespace, name], namespace, name, state)
        for name, by_namespace in installers.items()
        for namespace, state in by_namespace.items()
        if state.phase in _NOT_INSTALLED and state is choose_installer(name, by_namespace)
    ]
    for table in (clusters, installs, policies):
        connection.execute(table.delete().where(named(table)))
    bulk.insert_new(connection, clusters, [_cluster(hub, *each) for each in joined.items()])
    bulk.insert_new(connection, installs, unfinished)
    bulk.insert_new(connection, policies, [_policy(hub, *key, roots[key]) for key in roots])


def _cluster(hub: Hub, name: str, cluster: Cluster) -> dict[str, Any]:
    return {
        "hub": hub.name,
        "name": name,
        "cluster_id": cluster.cluster_id,
        "phase": cluster.phase.value,
        "since": corrected(hub.clock, cluster.since),
        "cloud": cluster.cloud,
        "region": cluster.region,
        "version": cluster.version,
        "labels": cluster.labels,
    }


def _install(
    hub: Hub, key: str, namespace: str, name: str, installer: InstallerState
) -> dict[str, Any]:
    kind, own_name = key.partition("/")[0].partition(".")[0], key.rpartition("/")[2]
    failure = installer.gave_up or installer.failure
    began = installer.started_at or installer.released_at or installer.created_at
    counts_from = began and began + timedelta(seconds=installer.held_seconds)
    blockers = [
        {"type": condition, "reason": each.reason, "message": each.message}
        for condition, each in sorted(installer.blockers.items())
    ]
    return {
        "hub": hub.name,
        "name": name,
        "object": {"kind": kind, "namespace": namespace, "name": own_name, "uid": installer.uid},
        "phase": installer.phase.value,
        "platform": installer.platform,
        "created_at": corrected(hub.clock, installer.created_at),
        "started_at": corrected(hub.clock, installer.started_at),
        "counts_from": None if installer.held else corrected(hub.clock, counts_from),
        "gave_up_at": installer.gave_up
        and corrected(hub.clock, installer.gave_up.at or installer.since),
        "attempt": min(max(installer.attempt, 0), values.MAX_NUMBER),
        "stage": installer.waiting_for or (installer.stage and installer.stage.reason),
        "blockers": blockers,
        "failure_reason": failure and failure.reason,
        "failure_message": failure and values.text(failure.message),
    }


def _policy(hub: Hub, namespace: str, name: str, policy: PolicyState) -> dict[str, Any]:
    return {
        "hub": hub.name,
        "namespace": namespace,
        "name": name,
        "policy_id": policy.uid,
        "disabled": policy.disabled,
        "severity": policy.severity,
        "remediation_action": policy.remediation_action,
        "standards": policy.standards,
        "categories": policy.categories,
        "controls": policy.controls,
    }
