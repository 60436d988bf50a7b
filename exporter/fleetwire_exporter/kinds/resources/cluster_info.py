"""ManagedClusterInfo: whether an OpenShift cluster's upgrade is under way, available or failed."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import DiffContext, Json, Metadata, Shape, word
from fleetwire_exporter.kinds.resources.reading import Reading, Signal
from fleetwire_exporter.kinds.resources.resource import Observed, ResourceKind
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ResourceReason as Reason
from fleetwire_schemas.vocabulary import UpgradeStatus

MAX_UPDATES = 20

_UNKNOWN = "Unknown"
_HEALTH = {UpgradeStatus.UPGRADING: None, UpgradeStatus.FAILED: False}


class _Release(Shape):
    version: str | None = None


class _OpenShift(Shape):
    version: str | None = None
    desired_version: str | None = None
    desired: _Release | None = None
    upgrade_failed: bool | None = None
    available_updates: list[str] | None = None
    version_available_updates: list[_Release] | None = None


class _Distribution(Shape):
    ocp: _OpenShift | None = None


class _Status(Shape):
    distribution_info: _Distribution | None = None


class _Named(Shape):
    name: str


class _Object(Shape):
    metadata: _Named
    api_version: str | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class ManagedClusterInfo(ResourceKind):
    name = "ManagedClusterInfo"
    group = "internal.open-cluster-management.io"
    version = "v1beta1"
    plural = "managedclusterinfos"
    page_objects = 50

    def reduce(self, metadata: Metadata, raw: Json) -> Observed | None:
        """Its nodes are skipped unparsed. Its labels copy the cluster's, and change as often."""
        return super().reduce(replace(metadata, labels=None), msgspec.json.encode(_decode(raw)))

    def read(self, found: dict[str, Any]) -> Reading:
        info = msgspec.convert(found, _Object)
        distribution = (info.status or _Status()).distribution_info or _Distribution()
        name, ocp = info.metadata.name, distribution.ocp or _OpenShift()
        # A cluster has no version until its install is complete, which is no upgrade.
        if not ocp.version:
            return Reading(status=_UNKNOWN, cluster=name)
        desired = ocp.desired_version or (ocp.desired or _Release()).version or ocp.version
        updates, step = _updates(ocp), f"from {ocp.version} to {desired}"
        status = UpgradeStatus.AVAILABLE if updates else UpgradeStatus.UP_TO_DATE
        signals = []
        if desired != ocp.version:
            status, message = UpgradeStatus.UPGRADING, f"{name} is upgrading {step}"
            signals.append(Signal(Reason.CLUSTER_UPGRADE_STARTED, message, key=desired))
        if ocp.upgrade_failed:
            status, message = UpgradeStatus.FAILED, f"The upgrade of {name} {step} is failing"
            signals.append(
                Signal(Reason.CLUSTER_UPGRADE_FAILED, message, key=desired, warning=True)
            )
        return Reading(
            status=status.value,
            healthy=_HEALTH.get(status, True),
            message=signals[-1].message if signals else "",
            cluster=name,
            fields={
                "version": word(ocp.version),
                "desiredVersion": word(desired),
                "availableUpdates": updates,
            },
            signals=signals,
        )

    def diff(
        self, name: str, before: ResourceState | None, observed: Observed, context: DiffContext
    ) -> tuple[ResourceState, Sequence[Transition]]:
        # The agent blanks the distribution whenever it cannot read the cluster's ClusterVersion.
        if observed.state.status == _UNKNOWN and before and self.wrote(before):
            return before, ()
        return super().diff(name, before, observed, context)


def _updates(ocp: _OpenShift) -> list[str]:
    """The newest first. The cluster gives them in no fixed order."""
    listed = [each.version for each in ocp.version_available_updates or ()]
    versions = {word(each) for each in (*listed, *(ocp.available_updates or ())) if each}
    return sorted(versions, key=_age, reverse=True)[:MAX_UPDATES]


def _age(version: str) -> tuple[list[int], bool, str]:
    release, _, candidate = version.partition("-")
    return [int(each) for each in re.findall(r"[0-9]+", release)], not candidate, version
