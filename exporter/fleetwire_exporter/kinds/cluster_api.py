"""Cluster API's Cluster. Its phase `Provisioned` means only that the infrastructure is there."""

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import Conditions, Json, Metadata, RawCondition, Shape, word
from fleetwire_exporter.kinds.reconciled import ReconcilingInstaller, common_state
from fleetwire_exporter.messages import clean_message
from fleetwire_schemas.cluster import cloud_of, first_known
from fleetwire_schemas.state import Failure, InstallerState


class _Reference(Shape):
    kind: str = ""


class _Topology(Shape):
    version: str | None = None


class _Spec(Shape):
    infrastructure_ref: _Reference | None = None
    control_plane_ref: _Reference | None = None
    topology: _Topology | None = None


class _Report(Shape):
    conditions: list[RawCondition] | None = None
    failure_reason: str | None = None
    failure_message: str | None = None


class _Deprecated(Shape):
    v1beta1: _Report | None = None


class _Status(_Report):
    """Each version carries the other's fields in a corner."""

    phase: str = ""
    v1beta2: _Report | None = None
    deprecated: _Deprecated | None = None


class _Object(Shape):
    api_version: str = ""
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class ClusterApiCluster(ReconcilingInstaller):
    name = "Cluster"
    group = "cluster.x-k8s.io"
    version = "v1beta2"
    plural = "clusters"

    def reduce(self, metadata: Metadata, raw: Json) -> InstallerState | None:
        cluster = _decode(raw)
        spec, status = cluster.spec or _Spec(), cluster.status or _Status()
        if (spec.control_plane_ref or _Reference()).kind == "HostedControlPlane":
            return None  # HyperShift's own copy of a HostedCluster, under another name
        conditions = Conditions((status.v1beta2 or _Report()).conditions or status.conditions)
        ready = conditions["Available" if "Available" in conditions else "Ready"]
        installed_at = ready.last_transition_time if ready.true else None
        begun = ready.true or status.phase in ("Provisioning", "Provisioned", "Failed")
        platform = _platform(spec)
        return replace(
            common_state(metadata, conditions, installed=ready.true, installed_at=installed_at),
            api_version=word(cluster.api_version) or None,
            platform=platform,
            cloud=cloud_of(platform),
            version=first_known((spec.topology or _Topology()).version),
            started_at=metadata.creation_timestamp if begun else None,
            gave_up=_failure(status) if status.phase == "Failed" and not ready.true else None,
        )


def _platform(spec: _Spec) -> str | None:
    """Providers name their kinds `AWSCluster`, `AzureManagedCluster` and so on."""
    kind = (spec.infrastructure_ref or _Reference()).kind
    return first_known(kind.removesuffix("Cluster").removesuffix("Managed"))


def _failure(status: _Status) -> Failure:
    report = (status.deprecated or _Deprecated()).v1beta1 or status
    return Failure(
        reason=word(report.failure_reason or "UnknownError"),
        message=clean_message(report.failure_message or ""),
    )
