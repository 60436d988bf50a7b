"""Reduces the whole ManagedClusters and Policies of an agent's bundles to our state records."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from fleetwire_schemas.addresses import API_CLAIM, CONSOLE_CLAIM, first_address
from fleetwire_schemas.cloudevent import Malformed
from fleetwire_schemas.cluster import Cluster, cloud_of, first_known
from fleetwire_schemas.go import wire
from fleetwire_schemas.state import ClusterState, PolicyState
from fleetwire_schemas.vocabulary import Phase

CLUSTER_RESOURCE = "ManagedCluster.cluster.open-cluster-management.io"
POLICY_RESOURCE = "Policy.policy.open-cluster-management.io"
POLICY_PREFIX = "policy.open-cluster-management.io/"
POLICY_LISTS = ("standards", "categories", "controls")
DESCRIPTION = POLICY_PREFIX + "description"
QUERIED_ANNOTATIONS = ("addon.open-cluster-management.io/on-multicluster-hub",)
"""All that the Go dashboards and alerts read of a cluster's. Others can hold whole manifests."""
ID_CLAIM = "id.k8s.io"
OPENSHIFT_ID_CLAIM = "id.openshift.io"
OPENSHIFT_CLAIM = "version.openshift.io"
PLATFORM_CLAIM = "platform.open-cluster-management.io"
REGION_CLAIM = "region.open-cluster-management.io"
AVAILABLE = "ManagedClusterConditionAvailable"
JOINED = "ManagedClusterJoined"
IMPORTED = "ManagedClusterImportSucceeded"
JOINED_CLUSTER = "fleetwire.io/cluster"
"""Our annotation: the cluster as joined with its installer, which no bundle carries."""

_SEVERITIES = ("critical", "high", "medium", "low")


class Reduced(NamedTuple):
    entry: wire.BundleEntry
    state: ClusterState | PolicyState


class _Shape(msgspec.Struct, rename="camel"):
    pass


class _Metadata(_Shape):
    name: str
    namespace: str = ""
    uid: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Condition(_Shape):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None


class _Claim(_Shape):
    name: str = ""
    value: str = ""


class _ClusterStatus(_Shape):
    conditions: list[_Condition] | None = None
    cluster_claims: list[_Claim] | None = None
    version: dict[str, str] | None = None


class _ClientConfig(_Shape):
    url: str | None = None


class _ClusterSpec(_Shape):
    managed_cluster_client_configs: list[_ClientConfig] | None = None


class _Cluster(_Shape):
    metadata: _Metadata
    spec: _ClusterSpec | None = None
    status: _ClusterStatus | None = None


class _PolicySpec(_Shape):
    disabled: bool | None = None
    remediation_action: str | None = None
    templates: list[Any] | None = msgspec.field(default=None, name="policy-templates")


class _Policy(_Shape):
    metadata: _Metadata
    spec: _PolicySpec | None = None


def reduce_cluster(raw: msgspec.Raw) -> Reduced:
    found = wire.decode(raw, _Cluster)
    metadata, status = _checked(found.metadata), found.status or _ClusterStatus()
    claims = {each.name: each.value for each in status.cluster_claims or ()}
    labels = metadata.labels or {}
    if joined := (metadata.annotations or {}).get(JOINED_CLUSTER):
        cluster = wire.decode(joined.encode(), Cluster)
    else:
        versions = claims.get(OPENSHIFT_CLAIM), labels.get("openshiftVersion")
        cluster = Cluster(
            first_known(claims.get(ID_CLAIM), labels.get("clusterID")) or metadata.uid,
            *_phase(metadata, {each.type: each for each in status.conditions or ()}),
            cloud=cloud_of(labels.get("cloud"), claims.get(PLATFORM_CLAIM)),
            region=first_known(claims.get(REGION_CLAIM), labels.get("region")),
            version=first_known(*versions, (status.version or {}).get("kubernetes")),
            labels=labels,
        )
    configs = (found.spec or _ClusterSpec()).managed_cluster_client_configs or ()
    state = ClusterState(
        uid=metadata.uid,
        cluster_id=cluster.cluster_id,
        openshift_id=first_known(claims.get(OPENSHIFT_ID_CLAIM)),
        console_url=first_address(claims.get(CONSOLE_CLAIM)),
        api_url=first_address(*(each.url for each in configs), claims.get(API_CLAIM)),
        phase=cluster.phase,
        since=cluster.since,
        created_at=wire.time_of(metadata.creation_timestamp),
        labels=labels,
        cloud=cluster.cloud,
        region=cluster.region,
        version=cluster.version,
    )
    return Reduced(wire.BundleEntry(claims.get(ID_CLAIM, ""), "", metadata.name), state)


def reduce_policy(raw: msgspec.Raw) -> Reduced:
    found = wire.decode(raw, _Policy)
    metadata, spec = _checked(found.metadata), found.spec or _PolicySpec()
    severities, actions = _said(spec, "severity"), _said(spec, "remediationAction")
    action = "enforce" if "enforce" in actions else min(actions, default=None)
    standards, categories, controls = (
        tuple(filter(None, map(str.strip, text.split(","))))
        for text in ((metadata.annotations or {}).get(POLICY_PREFIX + n, "") for n in POLICY_LISTS)
    )
    state = PolicyState(
        uid=metadata.uid,
        disabled=bool(spec.disabled),
        severity=next((each for each in _SEVERITIES if each in severities), None),
        remediation_action=(spec.remediation_action or "").lower() or action,
        standards=standards,
        categories=categories,
        controls=controls,
    )
    return Reduced(wire.BundleEntry(metadata.uid, metadata.namespace, metadata.name), state)


def is_name(text: str) -> bool:
    return 0 < len(text) <= 253 and "/" not in text and text.isascii() and text.isprintable()


def _checked(metadata: _Metadata) -> _Metadata:
    if not is_name(metadata.name) or not is_name(metadata.namespace or "-"):
        raise Malformed(f"{metadata.name[:100]!r}, or its namespace, is no Kubernetes name")
    return metadata


def _said(spec: _PolicySpec, field: str) -> set[str]:
    """By the templates, whose insides no schema checks."""
    words = set()
    for template in spec.templates or ():
        match template:
            case {"objectDefinition": {"spec": dict(inner)}} if isinstance(inner.get(field), str):
                words.add(inner[field].lower())
    return words - {""}


def _phase(metadata: _Metadata, conditions: dict[str, _Condition]) -> tuple[Phase, datetime | None]:
    importing, available = conditions.get(IMPORTED), conditions.get(AVAILABLE)
    joined = conditions.get(JOINED, _Condition()).status == "True"
    if metadata.deletion_timestamp or (importing and importing.reason.endswith("Detaching")):
        return Phase.DETACHING, wire.time_of(metadata.deletion_timestamp)
    if available and available.status == "True":
        return Phase.AVAILABLE, wire.time_of(available.last_transition_time)
    # A cluster is also Unknown while it waits for its agent to join.
    if available and (joined or not conditions.keys() & {JOINED, IMPORTED}):
        return Phase.UNAVAILABLE, wire.time_of(available.last_transition_time)
    if joined or (importing and not importing.reason.endswith("WaitForImporting")):
        return Phase.IMPORTING, None
    return Phase.PENDING, wire.time_of(metadata.creation_timestamp)
