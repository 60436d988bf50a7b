"""Makes the objects of a bundle from our reduced state."""

from datetime import datetime
from typing import Any

import msgspec

from fleetwire_schemas.addresses import API_CLAIM, CONSOLE_CLAIM
from fleetwire_schemas.cloudevent import format_time
from fleetwire_schemas.cluster import Cluster
from fleetwire_schemas.go import objects as go
from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.state import ClusterState, Condition, PolicyState

Json = dict[str, Any]

_MANAGED_BY = "global-hub.open-cluster-management.io/managed-by"


def managed_cluster(
    hub: str, name: str, cluster: Cluster, managed: ClusterState | None, claim: str
) -> Json:
    claims = {
        go.ID_CLAIM: claim,
        go.OPENSHIFT_CLAIM: managed and managed.openshift_version,
        go.PLATFORM_CLAIM: cluster.cloud,
        go.REGION_CLAIM: cluster.region,
        go.OPENSHIFT_ID_CLAIM: managed and managed.openshift_id,
        CONSOLE_CLAIM: managed and managed.console_url,
        API_CLAIM: managed and managed.api_url,
    }
    joined = msgspec.json.encode(msgspec.to_builtins(cluster) | {"labels": {}}).decode()
    queried = (managed.annotations or {}) if managed else {}
    metadata = {
        "name": name,
        "labels": cluster.labels,
        "annotations": {**queried, _MANAGED_BY: hub, go.JOINED_CLUSTER: joined},
    }
    status: Json = {"clusterClaims": [{"name": n, "value": it} for n, it in claims.items() if it]}
    if managed:
        metadata["uid"] = managed.uid
        metadata |= _times(creationTimestamp=managed.created_at)
        metadata |= _times(deletionTimestamp=managed.detaching_at)
        status["conditions"] = _conditions(managed)
        if managed.version and not managed.openshift_version:
            status["version"] = {"kubernetes": managed.version}
    return {
        "apiVersion": "cluster.open-cluster-management.io/v1",
        "kind": "ManagedCluster",
        "metadata": metadata,
        "spec": {"hubAcceptsClient": bool(managed and managed.joined)},
        "status": status,
    }


def policy(namespace: str, name: str, state: PolicyState) -> Json:
    annotations = {
        go.POLICY_PREFIX + field: ", ".join(items)
        for field in go.POLICY_LISTS
        if (items := getattr(state, field))
    }
    spec: Json = {"disabled": state.disabled, "policy-templates": []}
    if state.remediation_action:
        spec["remediationAction"] = state.remediation_action
    if state.severity:
        definition = {"metadata": {"name": name}, "spec": {"severity": state.severity}}
        spec["policy-templates"] = [{"objectDefinition": definition}]
    metadata: Json = {"name": name, "namespace": namespace, "uid": as_uuid(state.uid)}
    if state.details:
        metadata["labels"] = state.details.labels
        if state.details.description:
            annotations[go.DESCRIPTION] = state.details.description
    return {
        "apiVersion": go.POLICY_PREFIX + "v1",
        "kind": "Policy",
        "metadata": metadata | {"annotations": annotations},
        "spec": spec,
        "status": {},
    }


def _conditions(managed: ClusterState) -> list[Json]:
    joined = Condition(status="True", reason=go.JOINED, since=managed.joined_at)
    conditions = {
        go.JOINED: joined if managed.joined else None,
        go.IMPORTED: managed.importing,
        go.AVAILABLE: managed.availability,
    }
    return [
        {"type": kind, "status": each.status, "reason": each.reason, "message": each.message}
        | _times(lastTransitionTime=each.since)
        for kind, each in conditions.items()
        if each
    ]


def _times(**times: datetime | None) -> Json:
    return {name: format_time(moment) for name, moment in times.items() if moment}
