"""Hive's ClusterDeployment, installer-driven or agent-based, reduced to an `InstallerState`."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import (
    AnnotatedMetadata,
    Conditions,
    DiffContext,
    Json,
    Metadata,
    RawCondition,
    Shape,
    Time,
    is_true,
    kept_labels,
    word,
)
from fleetwire_exporter.kinds.clusters.installer import DEPROVISION_STAGES, Installer, torn_down
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_schemas.cluster import cloud_of, first_known
from fleetwire_schemas.state import Condition, InstallerState, InstallFailure, Mark
from fleetwire_schemas.vocabulary import ClusterReason, Phase

_PLATFORM_LABEL_OF_FIELD = {"agentBareMetal": "agent-baremetal", "none": "none-platform"}
_BLOCKING_STATUS = {
    "RequirementsMet": "False",
    "AuthenticationFailure": "True",
    "InstallImagesNotResolved": "True",
    "InstallerImageResolutionFailed": "True",
    "DNSNotReady": "True",
    "InstallLaunchError": "True",
}
_CANCELLED = "InstallationCancelled"
_REQUIREMENTS = "ClusterInstallRequirementsMet"
# The image-based install operator's. Any other reason is a wait, for hosts or for a person.
_FAILED_REQUIREMENTS = (
    "ConfigurationFailed",
    "HostValidationFailed",
    "ImageCreationFailed",
    "HostConfigurationFailed",
)


class _Reference(Shape):
    name: str = ""


class ClusterMetadata(Shape):
    cluster_id: str | None = msgspec.field(default=None, name="clusterID")


class _Spec(Shape):
    cluster_metadata: ClusterMetadata | None = None
    installed: bool | None = None
    platform: dict[str, Any] | None = None
    cluster_install_ref: _Reference | None = None
    preserve_on_delete: bool | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    install_restarts: int | None = None
    provision_ref: _Reference | None = None
    install_started_timestamp: Time | None = None
    installed_timestamp: Time | None = None
    install_version: str | None = None
    power_state: str | None = None


class _Object(Shape):
    metadata: AnnotatedMetadata
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class ClusterDeployment(Installer):
    name = "ClusterDeployment"
    group = "hive.openshift.io"
    version = "v1"
    plural = "clusterdeployments"

    def reduce(self, metadata: Metadata, raw: Json) -> InstallerState:
        deployment = _decode(raw)
        spec, status = deployment.spec or _Spec(), deployment.status or _Status()
        conditions = Conditions(status.conditions)
        labels = metadata.labels or {}
        platform, region = _platform(spec)
        platform = platform or first_known(labels.get("hive.openshift.io/cluster-platform"))
        installed = bool(spec.installed or status.installed_timestamp)
        attempt = max(status.install_restarts or 0, 0)
        running = status.provision_ref is not None
        power_state, power_since = _power(status, conditions) if installed else (None, None)
        waiting = conditions[_REQUIREMENTS]
        stage = conditions["ClusterInstallCompleted"]
        on_hold = stage.reason == "InstallationOnHold"
        return InstallerState(
            uid=metadata.uid,
            phase=Phase.PENDING,
            created_at=metadata.creation_timestamp,
            labels=kept_labels(metadata),
            openshift_id=first_known((spec.cluster_metadata or ClusterMetadata()).cluster_id),
            platform=platform,
            cloud=cloud_of(platform),
            region=first_known(region, labels.get("hive.openshift.io/cluster-region")),
            version=first_known(status.install_version),
            agent_based=spec.cluster_install_ref is not None,
            started_at=status.install_started_timestamp,
            installed=installed,
            installed_at=status.installed_timestamp,
            attempt=attempt,
            attempts_begun=attempt + running,
            stage=stage.reduced(with_message=False) if stage.status == "False" else None,
            failure=_failure(conditions["ProvisionFailed"]),
            gave_up=None if installed else _final_failure(conditions),
            blockers={} if installed else _blockers(conditions),
            waiting_for=word(waiting.reason or "") if waiting.status == "False" else None,
            held=on_hold or _is_paused(deployment),
            held_since=status.install_started_timestamp if on_hold else None,
            released_at=stage.last_probe_time if stage.status == "False" else None,
            power_state=power_state,
            power_since=power_since,
            deprovision=_deprovision(conditions) or _unmarked_teardown(metadata, deployment),
            deleting_at=metadata.deletion_timestamp,
        )

    def diff(
        self,
        name: str,
        before: InstallerState | None,
        observed: InstallerState,
        context: DiffContext,
    ) -> tuple[InstallerState, Sequence[Transition]]:
        if before is not None and before.agent_based:
            before = _knowing(before, observed)
        return super().diff(name, before, observed, context)

    def vanish(self, name: str, before: InstallerState) -> Sequence[Transition]:
        return torn_down(name, before) if before.agent_based else ()


def _knowing(before: InstallerState, observed: InstallerState) -> InstallerState:
    """What rests on signs that we had already is no news, whatever we made of them then."""
    unmet = observed.blockers.get(_REQUIREMENTS)
    if unmet and before.waiting_for == unmet.reason:
        before = replace(before, blockers=before.blockers | {_REQUIREMENTS: unmet})
    if before.deleting_at and observed.deprovision:
        started = {ClusterReason.DEPROVISION_STARTED.value: Mark("once", 0)}
        before = replace(before, announced=started | before.announced)
    return before


def _is_paused(deployment: _Object) -> bool:
    return is_true((deployment.metadata.annotations or {}).get("hive.openshift.io/reconcile-pause"))


def _unmarked_teardown(metadata: Metadata, deployment: _Object) -> Condition | None:
    """Hive leaves it to whatever installed the cluster, and sets no condition."""
    spec, status = deployment.spec or _Spec(), deployment.status or _Status()
    if not (metadata.deletion_timestamp and spec.cluster_install_ref):
        return None
    relocation = (deployment.metadata.annotations or {}).get("hive.openshift.io/relocate", "")
    lives_on = spec.preserve_on_delete or relocation.endswith("/complete")
    if lives_on or not (spec.installed or status.install_started_timestamp):
        return None
    return Condition(status="False", reason="Deprovisioning")


def _platform(spec: _Spec) -> tuple[str | None, str | None]:
    for field, settings in (spec.platform or {}).items():
        if isinstance(settings, dict):
            region = settings.get("region")
            platform = _PLATFORM_LABEL_OF_FIELD.get(field, word(field))
            return platform, region if isinstance(region, str) else None
    return None, None


def _failure(condition: RawCondition) -> InstallFailure | None:
    if not condition.true:
        return None
    return InstallFailure(
        reason=word(condition.reason or "UnknownError"),
        message=clean_message(condition.message or ""),
        at=condition.last_probe_time or condition.last_transition_time,
        first_at=condition.last_transition_time,
    )


def _final_failure(conditions: Conditions) -> InstallFailure | None:
    provisioned, stopped = conditions["Provisioned"], conditions["ProvisionStopped"]
    # Every agent install that succeeds is "stopped" too. `Provisioned` tells them apart, unless
    # this Hive is too old to have it, or a deprovision has overwritten it.
    undecided = provisioned.reason in (None, "Initialized", *DEPROVISION_STAGES)
    stopped_badly = stopped.true and stopped.reason not in ("InstallationCompleted", _CANCELLED)
    if provisioned.reason != "ProvisionStopped" and not (undecided and stopped_badly):
        return None
    causes = (conditions["ProvisionFailed"], conditions["DNSNotReady"], stopped)
    cause = next((each for each in causes if each.true), provisioned)
    return InstallFailure(
        reason=word(cause.reason or "UnknownError"),
        message=clean_message(cause.message or ""),
        at=stopped.last_transition_time if stopped.true else provisioned.last_probe_time,
    )


def _blockers(conditions: Conditions) -> dict[str, Condition]:
    blockers = {
        name: conditions[name].reduced()
        for name, status in _BLOCKING_STATUS.items()
        if conditions[name].status == status
    }
    return blockers | cluster_install_blockers(
        conditions[_REQUIREMENTS], conditions["ProvisionStopped"]
    )


def is_cluster_install_blocker(blocker: Condition) -> bool:
    return blocker.reason in (_CANCELLED, *_FAILED_REQUIREMENTS)


def cluster_install_blockers(unmet: RawCondition, stopped: RawCondition) -> dict[str, Condition]:
    """Those that Hive copies from the object in `clusterInstallRef`."""
    blockers = {}
    if unmet.status == "False" and unmet.reason in _FAILED_REQUIREMENTS:
        # The time of transition stays put from one False reason to the next.
        blockers[unmet.type] = replace(unmet.reduced(), since=unmet.last_probe_time)
    if stopped.true and stopped.reason == _CANCELLED:  # a person's choice, and no failure
        blockers[stopped.type] = stopped.reduced()
    return blockers


def _power(status: _Status, conditions: Conditions) -> tuple[str | None, Time | None]:
    hibernating, ready = conditions["Hibernating"], conditions["Ready"]
    state = first_known(status.power_state)
    if state is None and hibernating.status != "Unknown":  # before Hive had `powerState`
        state = (hibernating.reason or "Hibernating") if hibernating.true else "Running"
    dated = ready if state == "Running" and ready.true else hibernating
    return state, dated.last_transition_time


def _deprovision(conditions: Conditions) -> Condition | None:
    provisioned, launch = conditions["Provisioned"], conditions["DeprovisionLaunchError"]
    if provisioned.reason not in DEPROVISION_STAGES:
        return None
    blocked = provisioned.reason == "DeprovisionFailed" and launch.true
    return Condition(
        status=provisioned.status,
        reason=provisioned.reason or "",
        message=clean_message((launch if blocked else provisioned).message or ""),
        # The time of transition stays put from one False reason to the next.
        since=launch.last_transition_time if blocked else provisioned.last_probe_time,
    )
