"""One cluster, joined from its ManagedCluster and its installer object."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.state import ClusterPart, ClusterState, InstallerState
from fleetwire_schemas.vocabulary import Phase

# The first of these that either object is in wins. Hibernation explains an outage, and a
# ManagedCluster may be "importing" for the whole of its install.
_PRECEDENCE = (
    Phase.DEPROVISIONING,
    Phase.DETACHING,
    Phase.HIBERNATING,
    Phase.AVAILABLE,
    Phase.UNAVAILABLE,
    Phase.PROVISION_FAILED,
    Phase.PROVISIONING,
    Phase.IMPORTING,
    Phase.PROVISIONED,
    Phase.PENDING,
)
_MAX_WORD_CHARS = 256
_PLACEHOLDERS = {"", "auto-detect", "unknown", "none", "none-platform"}
# Hive, cluster claims and ACM's label each spell a platform their own way. Ours is the label's.
_CLOUDS = {
    "aws": "Amazon",
    "amazon": "Amazon",
    "gcp": "Google",
    "google": "Google",
    "azure": "Azure",
    "ibm": "IBM",
    "ibmcloud": "IBM",
    "openstack": "OpenStack",
    "vsphere": "VSphere",
    "nutanix": "Nutanix",
    "baremetal": "BareMetal",
    "agent-baremetal": "BareMetal",
}


@dataclass(frozen=True, slots=True)
class Cluster:
    cluster_id: str
    phase: Phase
    since: datetime | None
    cloud: str | None
    region: str | None
    version: str | None
    labels: dict[str, str]
    id_claim: str | None = None
    """What the cluster gives as its id, if `cluster_id` had to be made from it."""


def first_known(*values: str | None) -> str | None:
    known = (each for each in values if each and each.lower() not in _PLACEHOLDERS)
    return next((each[:_MAX_WORD_CHARS] for each in known), None)


def cloud_of(*spellings: str | None) -> str | None:
    cloud = first_known(*spellings)
    return cloud and _CLOUDS.get(cloud.lower(), cloud)


def choose_installer(
    name: str, by_namespace: Mapping[str, InstallerState]
) -> InstallerState | None:
    """Of the installers called `name`, the one in the cluster's own namespace, else the first."""
    if not by_namespace:
        return None
    return by_namespace.get(name) or by_namespace[min(by_namespace)]


def join_cluster(managed: ClusterState | None, installer: InstallerState | None) -> Cluster:
    """At least one of the two must be there."""
    parts: list[ClusterPart] = [part for part in (managed, installer) if part]
    leading = min(parts, key=lambda part: _PRECEDENCE.index(part.phase))
    # A Kubernetes version is the last resort: it is all that plain OCM reports.
    versions = [managed and managed.openshift_version, installer and installer.version]
    versions.append(managed and managed.version)
    claim = managed.cluster_id if managed else None
    cluster_id = as_uuid(claim) if claim else parts[0].uid
    return Cluster(
        cluster_id=cluster_id,
        phase=leading.phase,
        since=leading.since,
        cloud=next((part.cloud for part in parts if part.cloud), None),
        region=next((part.region for part in parts if part.region), None),
        version=next((version for version in versions if isinstance(version, str)), None),
        labels=parts[0].labels,
        id_claim=None if claim == cluster_id else claim,
    )
