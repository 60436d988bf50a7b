"""The assisted installer's AgentClusterInstall: what holds an agent install up, and its stages."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import (
    Conditions,
    DiffContext,
    Json,
    Metadata,
    RawCondition,
    Shape,
)
from fleetwire_exporter.kinds.clusters.cluster_deployment import ClusterMetadata
from fleetwire_exporter.kinds.clusters.companion import (
    Companion,
    InstallConditions,
    install_state,
    is_from_a_backup,
)
from fleetwire_exporter.kinds.clusters.installer import provision_of
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import ClusterTransition, Transition, next_occurrence
from fleetwire_schemas.cluster import first_known
from fleetwire_schemas.state import Condition, InstallerState
from fleetwire_schemas.vocabulary import ClusterReason

_PREPARING, _NEEDS_A_PERSON = "preparing-for-installation", "installing-pending-user-action"
_NEWS_OF_STAGE = {
    _PREPARING: "The hosts of {} are preparing to install",
    "installing": "The hosts of {} are writing their disks and joining",
    _NEEDS_A_PERSON: "The install of {} waits for a person",
    "finalizing": "The operators of {} are coming up",
}
_PREPARATION_FAILED = "LastInstallationPreparationFailed"


class _Reference(Shape):
    name: str | None = None


class _Spec(Shape):
    cluster_deployment_ref: _Reference | None = None
    cluster_metadata: ClusterMetadata | None = None
    platform_type: str | None = None


class _DebugInfo(Shape):
    """Its URLs have tokens in them, and are not read."""

    state: str | None = None
    state_info: str | None = None


class _Progress(Shape):
    total_percentage: int | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    debug_info: _DebugInfo | None = None
    progress: _Progress | None = None


class _Object(Shape):
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class AgentClusterInstall(Companion):
    name = "AgentClusterInstall"
    group = "extensions.hive.openshift.io"
    version = "v1beta1"
    plural = "agentclusterinstalls"

    def reduce(self, metadata: Metadata, raw: Json) -> InstallerState:
        install = _decode(raw)
        spec, status = install.spec or _Spec(), install.status or _Status()
        conditions, info = Conditions(status.conditions), status.debug_info or _DebugInfo()
        standard = InstallConditions(
            *(conditions[each] for each in ("RequirementsMet", "Completed", "Failed", "Stopped"))
        )
        cluster = (spec.cluster_deployment_ref or _Reference()).name
        state = install_state(metadata, cluster, spec.platform_type, standard)
        stage = _stage(info, standard.completed)
        is_past_checks = standard.stopped.true or (stage and stage.reason != _PREPARING)
        blockers = state.blockers | ({} if is_past_checks else _failed_checks(conditions))
        if stage and stage.reason == _NEEDS_A_PERSON:
            blockers["PendingUserAction"] = replace(stage, reason="PendingUserAction")
        percent = (status.progress or _Progress()).total_percentage
        return replace(
            state,
            role="agent",
            platform="agent-baremetal",
            openshift_id=first_known((spec.cluster_metadata or ClusterMetadata()).cluster_id),
            stage=stage,
            percent=min(max(percent or 0, 0), 100) if stage or percent else None,
            blockers=blockers,
        )

    def diff(
        self,
        name: str,
        before: InstallerState | None,
        observed: InstallerState,
        context: DiffContext,
    ) -> tuple[InstallerState, Sequence[Transition]]:
        state, found = super().diff(name, before, observed, context)
        stage, last = state.stage, before and before.stage
        if stage is None or (last and last.reason == stage.reason):
            return state, found
        announced, stuck = dict(state.announced), stage.reason == _NEEDS_A_PERSON
        cause = f": {stage.message}" if stuck and stage.message else ""
        reached = {"stage": stage.reason, "percent": state.percent}
        progress = ClusterTransition(
            ClusterReason.PROVISION_PROGRESS,
            next_occurrence(announced, stage.reason, stage.reason),
            stage.since,
            _NEWS_OF_STAGE[stage.reason].format(name) + cause,
            warning=stuck,
            provision=provision_of(state, 0).model_copy(update=reached),
        )
        is_old_news = before is None and is_from_a_backup(state)
        return replace(state, announced=announced), () if is_old_news else [*found, progress]


def _stage(info: _DebugInfo, completed: RawCondition) -> Condition | None:
    """The conditions read alike in all of them, even while the install waits for a person."""
    if info.state not in _NEWS_OF_STAGE:
        return None
    dated = completed.reason == "InstallationInProgress"
    return Condition(
        status="True",
        reason=info.state,
        message=clean_message(info.state_info or "") if info.state == _NEEDS_A_PERSON else "",
        since=(completed.last_probe_time or completed.last_transition_time) if dated else None,
    )


def _failed_checks(conditions: Conditions) -> dict[str, Condition]:
    """Too few hosts, or some that are not approved yet, are a wait."""
    failed = [conditions[each] for each in ("SpecSynced", "Validated")]
    if conditions["RequirementsMet"].reason == "AdditionalAgents":
        failed.append(conditions["RequirementsMet"])
    blockers = {each.type: each.reduced() for each in failed if each.status == "False"}
    if (preparation := conditions[_PREPARATION_FAILED]).true:  # its reason is a sentence
        blockers[preparation.type] = replace(preparation.reduced(), reason=preparation.type)
    return blockers
