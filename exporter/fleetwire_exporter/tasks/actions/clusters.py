"""Tells whether deleting an object would take an installed cluster with it."""

from typing import NamedTuple

from fleetwire_exporter.kinds import CLUSTER_DEPLOYMENT, MANAGED_CLUSTER
from fleetwire_exporter.tasks.actions.guards import is_protected
from fleetwire_exporter.tasks.api import Api, Object
from fleetwire_exporter.tasks.outcomes import TaskFailed, TaskRefused
from fleetwire_schemas.tasks import Target


class ClusterKind(NamedTuple):
    kind: str
    group: str
    plural: str


HOLDERS = (
    ClusterKind("ClusterDeployment", "hive.openshift.io", "clusterdeployments"),
    ClusterKind("ClusterPool", "hive.openshift.io", "clusterpools"),
    ClusterKind("ClusterClaim", "hive.openshift.io", "clusterclaims"),
    ClusterKind("HostedCluster", "hypershift.openshift.io", "hostedclusters"),
    ClusterKind("Cluster", "cluster.x-k8s.io", "clusters"),
)
"""Those that a Namespace is searched for. The others lie beside one of these, or in none."""
_KINDS = (
    *HOLDERS,
    ClusterKind("ManagedCluster", MANAGED_CLUSTER.group, MANAGED_CLUSTER.plural),
    ClusterKind("ClusterInstance", "siteconfig.open-cluster-management.io", "clusterinstances"),
    ClusterKind("AgentClusterInstall", "extensions.hive.openshift.io", "agentclusterinstalls"),
    ClusterKind("ImageClusterInstall", "extensions.hive.openshift.io", "imageclusterinstalls"),
)


def may_hold_a_cluster(target: Target) -> bool:
    return target.resource == "Namespace" or _is_a_cluster(target) or _defines_clusters(target)


def cluster_at_stake(api: Api, target: Target, found: Object) -> str | None:
    """Says why the object counts as an installed cluster, if it does."""
    if target.resource == "Namespace":
        return next(filter(None, (_held(api, each, target.name) for each in HOLDERS)), None)
    if _defines_clusters(target):
        return f"every cluster of its kind would go with {target}"
    if _is_a_cluster(target) and _is_installed(target.resource, found):
        return f"{target} stands for an installed cluster"
    return None


def _is_a_cluster(target: Target) -> bool:
    return any((target.kind, target.group) == (each.kind, each.group) for each in _KINDS)


def _defines_clusters(target: Target) -> bool:
    names = [f"{each.plural}.{each.group}" for each in _KINDS]
    return target.kind == "CustomResourceDefinition" and target.name in names


def _is_installed(resource: str, found: Object) -> bool:
    status = found.get("status") or {}
    if resource == CLUSTER_DEPLOYMENT.resource:
        return bool((found.get("spec") or {}).get("installed") or status.get("installedTimestamp"))
    if resource == MANAGED_CLUSTER.resource:
        signs = [(each.get("type"), each.get("status")) for each in status.get("conditions") or ()]
        return ("ManagedClusterJoined", "True") in signs
    return bool(status)  # one of these that is down looks like one that was never up


def _held(api: Api, holder: ClusterKind, namespace: str) -> str | None:
    """In any state: no other guard of theirs would be asked."""
    kind = Target(kind=holder.kind, group=holder.group, namespace=namespace, name="any")
    try:
        listed = api.get(api.locate(kind).collection) or {}
    except TaskFailed as failure:
        if failure.reason == "UnknownKind":
            return None
        return f"{namespace} may hold a cluster, since we cannot list {holder.plural} there"
    found = listed.get("items") or ()
    if protected := next(filter(is_protected, found), None):
        name = protected["metadata"]["name"]
        raise TaskRefused(
            "Protected", f"{name} in {namespace} has Hive's annotation protected-delete"
        )
    return f"the {holder.kind} {found[0]['metadata']['name']} is in {namespace}" if found else None
