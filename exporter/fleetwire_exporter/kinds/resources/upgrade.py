"""ClusterGroupUpgrade: a wave of clusters brought in line with some policies."""

from collections.abc import Iterator
from typing import Any

import msgspec

from fleetwire_exporter.kinds.base import Conditions, RawCondition, Shape, Time
from fleetwire_exporter.kinds.resources.reading import Member, Reading, Signal
from fleetwire_exporter.kinds.resources.resource import Observed, ResourceKind
from fleetwire_schemas.state import ResourceState
from fleetwire_schemas.vocabulary import ResourceReason as Reason

COMPLETED, TIMED_OUT = "Completed", "TimedOut"
SCOPE_ANNOTATION = "cgu.openshift.io/event-type"

_CHECKS = ("ClustersSelected", "Validated", "PrecacheSpecValid")
_RESULTS = {"complete": (COMPLETED, True), "timedout": (TIMED_OUT, False)}
_HEALTH = {COMPLETED: True, TIMED_OUT: False, "Failed": False, "Invalid": False}
_PHASES = {COMPLETED: "completed", "InProgress": "running", TIMED_OUT: "failed", "Failed": "failed"}


class _Named(Shape):
    name: str = ""


class _Cluster(_Named):
    state: str = ""
    current_policy: _Named | None = None


class _Progress(Shape):
    started_at: Time | None = None
    completed_at: Time | None = None
    current_batch_remediation_progress: dict[str, Any] | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    clusters: list[_Cluster] | None = None
    remediation_plan: list[list[str] | None] | None = None
    status: _Progress | None = None


class _Spec(Shape):
    clusters: list[str] | None = None
    managed_policies: list[str] | None = None


class _Object(Shape):
    metadata: _Named
    spec: _Spec | None = None
    status: _Status | None = None


class ClusterGroupUpgrade(ResourceKind):
    name = "ClusterGroupUpgrade"
    group = "ran.openshift.io"
    version = "v1alpha1"
    plural = "clustergroupupgrades"

    def read(self, found: dict[str, Any]) -> Reading:
        upgrade = msgspec.convert(found, _Object)
        spec, status = upgrade.spec or _Spec(), upgrade.status or _Status()
        conditions, progress = Conditions(status.conditions), status.status or _Progress()
        word, telling = _standing(conditions)
        members = _members(spec, status)
        return Reading(
            status=word,
            healthy=_HEALTH.get(word),
            message=telling.message or "",
            since=telling.last_transition_time,
            fields={
                "policies": spec.managed_policies,
                "startedAt": progress.started_at,
                "completedAt": progress.completed_at,
                "reason": telling.reason,
            },
            members=members,
            signals=list(_signals(upgrade.metadata.name, conditions, progress, members)),
        )

    def describe(self, observed: Observed, state: ResourceState) -> dict[str, Any]:
        phase = _PHASES.get(state.status, "pending")
        return super().describe(observed, state) | {
            "phase": phase,
            "final": phase in ("completed", "failed"),
            "reason": state.fields.get("reason"),
            "completedClusters": clusters_that(state, COMPLETED),
            "timedOutClusters": clusters_that(state, TIMED_OUT),
        }


def clusters_that(state: ResourceState, status: str, only: str | None = None) -> list[str]:
    names = [only] if only else state.members
    return [name for name in names if state.members[name]["status"] == status]


def _failed_checks(conditions: Conditions) -> list[RawCondition]:
    return [conditions[name] for name in _CHECKS if conditions[name].status == "False"]


def _standing(conditions: Conditions) -> tuple[str, RawCondition]:
    """`Progressing` is False both before the start and after the end. Only `Succeeded` decides."""
    succeeded, progressing = conditions["Succeeded"], conditions["Progressing"]
    if succeeded.true:
        return COMPLETED, succeeded
    if succeeded.status == "False":
        return TIMED_OUT if succeeded.reason == "TimedOut" else "Failed", succeeded
    if failed := _failed_checks(conditions):
        return "Invalid", failed[0]
    return "InProgress" if progressing.true else "Pending", progressing


def _members(spec: _Spec, status: _Status) -> dict[str, Member]:
    planned = [name for batch in status.remediation_plan or () for name in batch or ()]
    members = dict.fromkeys([*(spec.clusters or ()), *planned], Member("Pending"))
    running = (status.status or _Progress()).current_batch_remediation_progress or {}
    members |= dict.fromkeys(running, Member("InProgress"))
    for cluster in status.clusters or ():
        if cluster.state in _RESULTS:
            policy = cluster.current_policy and cluster.current_policy.name
            members[cluster.name] = Member(*_RESULTS[cluster.state], {"policy": policy})
    return members


def _signals(
    name: str, conditions: Conditions, progress: _Progress, members: dict[str, Member]
) -> Iterator[Signal]:
    for check in _failed_checks(conditions):
        yield Signal(
            Reason.CGU_VALIDATION_FAILURE,
            f"The upgrade {name} is not valid: {check.message or check.reason}",
            check.last_transition_time,
            key=check.reason or "",
            warning=True,
            slot=check.type,
        )
    progressing = conditions["Progressing"]
    word, ending = _standing(conditions)
    # An upgrade that has run keeps this signal to its end, even where it left no time.
    if progress.started_at or progressing.true or word == TIMED_OUT:
        at = progress.started_at or (progressing.last_transition_time if progressing.true else None)
        yield Signal(Reason.CGU_STARTED, f"The upgrade {name} has started", at)
    for cluster, member in sorted(members.items()):
        if member.healthy is not None:
            reason = Reason.CGU_CLUSTER_SUCCESS if member.healthy else Reason.CGU_CLUSTER_TIMEDOUT
            message = f"{cluster} {'completed' if member.healthy else 'timed out in'} {name}"
            yield Signal(reason, message, warning=not member.healthy, cluster=cluster)
    if ending.type == "Succeeded":
        reasons = {COMPLETED: Reason.CGU_SUCCESS, TIMED_OUT: Reason.CGU_TIMEDOUT}
        yield Signal(
            reasons.get(word, Reason.CGU_FAILED),
            f"The upgrade {name} has ended: {ending.message or word}",
            ending.last_transition_time,
            warning=not ending.true,
        )
