"""Cluster API's Cluster. Its phase `Provisioned` means only that the infrastructure is there."""

from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import Conditions, Json, Metadata, RawCondition, Shape, word
from fleetwire_exporter.kinds.clusters.reconciling import ReconcilingInstaller, common_state
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_schemas.cluster import RESTORE_LABEL, cloud_of, first_known
from fleetwire_schemas.state import InstallerState, InstallFailure

_SETTLING = timedelta(hours=1)
_LONGEST_INSTALL = timedelta(days=1)


class _Reference(Shape):
    kind: str = ""


class _Topology(Shape):
    version: str | None = None


class _Endpoint(Shape):
    host: str = ""


class _Spec(Shape):
    paused: bool | None = None
    control_plane_endpoint: _Endpoint | None = None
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


class _Metadata(Shape):
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None


class _Object(Shape):
    metadata: _Metadata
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
        ready_before = _ready_before_an_outage(conditions, status)
        installed = ready.true or ready_before is not None
        installed_at = ready_before or (ready.last_transition_time if ready.true else None)
        begun = ready.true or status.phase in ("Provisioning", "Provisioned", "Failed")
        paused = bool(spec.paused) or "cluster.x-k8s.io/paused" in (
            cluster.metadata.annotations or {}
        )
        # `clusterctl move` makes a paused copy, finalizers and all. Like a restore, with no status.
        copied = RESTORE_LABEL in (metadata.labels or {}) or (
            paused and bool(cluster.metadata.finalizers)
        )
        has_endpoint = bool((spec.control_plane_endpoint or _Endpoint()).host)
        long_after = _is_later(ready, conditions["ControlPlaneInitialized"], _LONGEST_INSTALL)
        platform = _platform(spec)
        return replace(
            common_state(metadata, conditions, installed=installed, installed_at=installed_at),
            api_version=word(cluster.api_version) or None,
            platform=platform,
            cloud=cloud_of(platform),
            version=first_known((spec.topology or _Topology()).version),
            started_at=metadata.creation_timestamp if begun and not ready_before else None,
            gave_up=_failure(status) if status.phase == "Failed" and not installed else None,
            held=paused,
            held_since=conditions["Paused"].time_of("True"),
            released_at=conditions["Paused"].time_of("False"),
            looks_adopted=long_after or (copied and has_endpoint and not status.phase),
        )


def _ready_before_an_outage(conditions: Conditions, status: _Status) -> datetime | None:
    """When a cluster had come up, if it is certain that it has been down since."""
    available, initialized = conditions["Available"], conditions["ControlPlaneInitialized"]
    # Unlike the older `Ready`, this one's time moves only with its status.
    if available.status == "False" and _is_later(available, initialized, _SETTLING):
        return initialized.last_transition_time
    older = Conditions(status.conditions)
    control_plane = older["ControlPlaneReady"]
    if _is_later(older["InfrastructureReady"], control_plane, _SETTLING):
        return control_plane.last_transition_time
    return None


def _is_later(changed: RawCondition, reached: RawCondition, margin: timedelta) -> bool:
    since, at = reached.time_of("True"), changed.last_transition_time
    return since is not None and at is not None and at - since > margin


def _platform(spec: _Spec) -> str | None:
    """Providers name their kinds `AWSCluster`, `AzureManagedCluster` and so on."""
    kind = (spec.infrastructure_ref or _Reference()).kind
    return first_known(kind.removesuffix("Cluster").removesuffix("Managed"))


def _failure(status: _Status) -> InstallFailure:
    report = (status.deprecated or _Deprecated()).v1beta1 or status
    return InstallFailure(
        reason=word(report.failure_reason or "UnknownError"),
        message=clean_message(report.failure_message or ""),
    )
