"""SiteConfig's ClusterInstance: the request from which a zero-touch install's objects are made."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import (
    Conditions,
    Json,
    Metadata,
    RawCondition,
    Shape,
    Time,
    kept_labels,
)
from fleetwire_exporter.kinds.clusters.agent_cluster_install import AgentClusterInstall
from fleetwire_exporter.kinds.clusters.companion import (
    Companion,
    InstallConditions,
    failure_of,
    install_state,
)
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.resources.values import clean_word
from fleetwire_schemas.state import Condition, InstallerState

_STEPS = (
    "ClusterInstanceValidated",
    "RenderedTemplates",
    "RenderedTemplatesValidated",
    "RenderedTemplatesApplied",
)
_MIRRORED = ("RequirementsMet", "Completed", "Failed", "Stopped")
_FAILURES = ("Failed", "TimedOut")


class _Request(Shape):
    generation: str | None = None
    request_start_time: Time | None = None


class _Reinstall(_Request):
    conditions: list[RawCondition] | None = None
    observed_generation: str | None = None
    history: list[_Request] | None = None


class _Paused(Shape):
    reason: str | None = None
    time_set: Time | None = None


class _Spec(Shape):
    cluster_name: str | None = None
    platform_type: str | None = None
    extra_labels: dict[str, dict[str, str] | None] | None = None
    reinstall: _Request | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    deployment_conditions: list[RawCondition] | None = None
    reinstall: _Reinstall | None = None
    paused: _Paused | None = None


class _Object(Shape):
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class ClusterInstance(Companion):
    name = "ClusterInstance"
    group = "siteconfig.open-cluster-management.io"
    version = "v1alpha1"
    plural = "clusterinstances"
    page_objects = 50
    yields_to = (*Companion.yields_to, AgentClusterInstall().resource)

    def reduce(self, metadata: Metadata, raw: Json) -> InstallerState:
        instance = _decode(raw)
        spec, status = instance.spec or _Spec(), instance.status or _Status()
        reinstall_at, reinstalling = _reinstall(spec, status.reinstall or _Reinstall())
        # Until the new ClusterDeployment is there, these are still about the old one.
        mirrored = Conditions(_since(reinstall_at, status.deployment_conditions))
        provisioned = Conditions(_since(reinstall_at, status.conditions))["Provisioned"]
        # `Provisioned` is in progress while it waits for hosts, and after it is cancelled.
        standard = InstallConditions(*(mirrored[f"ClusterInstall{each}"] for each in _MIRRORED))
        state = install_state(metadata, spec.cluster_name, spec.platform_type, standard)
        gave_up = failure_of(provisioned) if provisioned.reason == "Failed" else None
        stage, conditions = standard.completed, Conditions(status.conditions)
        steps = [*(conditions[each] for each in _STEPS), reinstalling]
        return replace(
            state,
            role="request",
            labels=_labels(metadata, spec),
            reinstall_at=reinstall_at,
            installed=state.installed or provisioned.true,
            installed_at=state.installed_at or provisioned.time_of("True"),
            stage=stage.reduced(with_message=False) if stage.status == "False" else None,
            gave_up=state.gave_up or gave_up,
            blockers=state.blockers | _blockers(steps, status.paused),
        )


def _reinstall(spec: _Spec, status: _Reinstall) -> tuple[datetime | None, RawCondition]:
    """When the latest was asked for, and how that request stands if it is still open."""
    processed = Conditions(status.conditions)["ReinstallRequestProcessed"]
    earlier = [each.request_start_time for each in status.history or ()]
    if spec.reinstall and spec.reinstall.generation != status.observed_generation:
        asked = status.request_start_time or processed.last_transition_time
        return max(filter(None, (asked, *earlier)), default=None), processed
    done = status.request_start_time if processed.true else None
    return max(filter(None, (done, *earlier)), default=None), RawCondition()


def _since(start: datetime | None, conditions: list[RawCondition] | None) -> list[RawCondition]:
    return [
        each
        for each in conditions or ()
        if start is None or (each.last_probe_time or each.last_transition_time or start) >= start
    ]


def _blockers(steps: Iterable[RawCondition], paused: _Paused | None) -> dict[str, Condition]:
    failed = {
        each.type: replace(each.reduced(), reason=f"{each.type}{each.reason}")
        for each in steps
        if each.reason in _FAILURES
    }
    if failed or paused is None:  # the controller pauses it for a failure, which is one blocker
        return failed
    message = clean_message(paused.reason or "")
    return {
        "Paused": Condition(status="True", reason="Paused", message=message, since=paused.time_set)
    }


def _labels(metadata: Metadata, spec: _Spec) -> dict[str, str]:
    """With those that its ManagedCluster is to have, so that a selector finds it already."""
    planned = (spec.extra_labels or {}).get("ManagedCluster") or {}
    labels = {clean_word(name): clean_word(value) for name, value in planned.items()}
    return kept_labels(replace(metadata, labels=labels | (metadata.labels or {})))
