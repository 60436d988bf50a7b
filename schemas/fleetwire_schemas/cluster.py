"""One cluster, joined from its ManagedCluster and the objects that install it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from fleetwire_schemas.ids import as_uuid
from fleetwire_schemas.ledger import ObjectKey
from fleetwire_schemas.state import ClusterPart, ClusterState, InstallerState
from fleetwire_schemas.vocabulary import Phase

RESTORE_LABEL = "velero.io/restore-name"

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
_ROLES = ("installer", "request", "agent")
_HIVES = "ClusterDeployment."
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


def leading_installer(name: str, installers: Mapping[ObjectKey, InstallerState]) -> ObjectKey:
    """Of the objects that install `name`, the one that stands for the install."""

    def rank(key: ObjectKey) -> tuple[object, ...]:
        role, hives = _ROLES.index(installers[key].role), key.resource.startswith(_HIVES)
        return role, key.namespace != name, key.namespace, not hives, key

    return min(installers, key=rank)


def join_installers(
    name: str, installers: Mapping[ObjectKey, InstallerState]
) -> InstallerState | None:
    """The leading one, with the blockers and the progress that only its companions show."""
    if len(installers) < 2:
        return next(iter(installers.values()), None)
    place = leading_installer(name, installers)
    joined = installers[place]
    if joined.installed:
        return joined
    for key, other in sorted(installers.items()):
        is_ours = other.role == "request" or key.namespace == place.namespace
        is_over = other.installed or other.deleting_at or predates_reinstall(other, joined)
        if other.role != joined.role and other.role != "installer" and is_ours and not is_over:
            joined = _with_companion(joined, other)
    return joined


def predates_reinstall(state: InstallerState, request: InstallerState) -> bool:
    """Whether it belongs to the install that the request has asked to replace."""
    times = filter(None, (state.created_at, state.started_at, state.installed_at))
    asked = request.reinstall_at
    return state.role != "request" and asked is not None and min(times, default=asked) < asked


def _with_companion(lead: InstallerState, other: InstallerState) -> InstallerState:
    lead = replace(lead, blockers=other.blockers | lead.blockers)
    if other.role != "agent":
        return lead
    if lead.role == "request" and lead.phase is Phase.PENDING and other.started_at:
        lead = replace(lead, phase=other.phase, since=other.since, started_at=other.started_at)
    if other.stage:
        return replace(lead, stage=other.stage, percent=other.percent, waiting_for=None)
    return replace(lead, percent=other.percent, waiting_for=lead.waiting_for or other.waiting_for)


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
