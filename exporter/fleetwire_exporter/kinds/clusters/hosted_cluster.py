"""HyperShift's HostedCluster. It is installed once its control plane has been available."""

from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import (
    AnnotatedMetadata,
    Conditions,
    Json,
    Metadata,
    RawCondition,
    Shape,
    Time,
    word,
)
from fleetwire_exporter.kinds.clusters.reconciling import ReconcilingInstaller, common_state
from fleetwire_schemas.cluster import RESTORE_LABEL, cloud_of, first_known
from fleetwire_schemas.state import InstallerState

_HAS_BEEN_AVAILABLE = "hypershift.openshift.io/HasBeenAvailable"
_MANAGED_CLUSTER = "cluster.open-cluster-management.io/managedcluster-name"
_REQUIREMENTS = ("ValidConfiguration", "ValidReleaseImage")


class _Update(Shape):
    state: str = ""
    version: str | None = None
    started_time: Time | None = None
    completion_time: Time | None = None


class _Version(Shape):
    history: list[_Update] | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    version: _Version | None = None


class _Spec(Shape):
    platform: dict[str, Any] | None = None
    paused_until: str | None = None
    cluster_id: str | None = msgspec.field(default=None, name="clusterID")


class _Object(Shape):
    metadata: AnnotatedMetadata
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class HostedCluster(ReconcilingInstaller):
    name = "HostedCluster"
    group = "hypershift.openshift.io"
    version = "v1beta1"
    plural = "hostedclusters"

    def reduce(self, metadata: Metadata, raw: Json) -> InstallerState:
        hosted = _decode(raw)
        status = hosted.status or _Status()
        conditions = Conditions(status.conditions)
        newest_first = (status.version or _Version()).history or []
        completed = [each for each in newest_first if each.state == "Completed"]
        available = conditions["Available"]
        annotations = hosted.metadata.annotations or {}
        cluster = word(annotations.get(_MANAGED_CLUSTER, "").strip())
        been_available = annotations.get(_HAS_BEEN_AVAILABLE) == "true"
        installed = available.true or been_available or bool(completed)
        signs = [available.last_transition_time if available.true else None]
        signs += [each.completion_time for each in completed]
        installed_at = min(filter(None, signs), default=None)
        unmet = [conditions[name] for name in _REQUIREMENTS if conditions[name].status == "False"]
        blockers = {} if installed else {each.type: each.reduced() for each in unmet}
        created = metadata.creation_timestamp
        first_update = newest_first[-1].started_time if newest_first else None
        restored = installed and created and first_update and first_update < created
        begun = (installed or bool(conditions)) and not blockers and not restored
        spec, active = hosted.spec or _Spec(), conditions["ReconciliationActive"]
        # A pause that ends at a set time stays in the spec when it is over.
        paused = active.status == "False" or (bool(spec.paused_until) and not active.true)
        platform, region = _platform(spec.platform or {})
        return replace(
            common_state(metadata, conditions, installed=installed, installed_at=installed_at),
            cluster=cluster if cluster not in ("", metadata.name) else None,
            openshift_id=first_known(spec.cluster_id),
            platform=platform,
            cloud=cloud_of(platform),
            region=region,
            version=first_known(*(each.version for each in [*completed, *newest_first])),
            started_at=created if begun else None,
            blockers=blockers,
            held=paused,
            held_since=active.time_of("False"),
            released_at=active.time_of("True"),
            looks_adopted=been_available
            and (not conditions or RESTORE_LABEL in (metadata.labels or {})),
        )


def _platform(platform: dict[str, Any]) -> tuple[str | None, str | None]:
    name = str(platform.get("type") or "")
    match platform.get(name.lower()):
        case {"region": str(region)} | {"location": str(region)}:
            return first_known(name), first_known(region)
    return first_known(name), None
