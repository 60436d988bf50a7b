"""Objects that take part in a ClusterDeployment's install, and mirror how it goes.

Each step of the install has one teller, whatever order the objects come in: the ClusterDeployment,
wherever that kind is read. A companion tells only what no other object shows.
"""

import dataclasses
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from fleetwire_exporter.kinds.base import DiffContext, Metadata, RawCondition, kept_labels, word
from fleetwire_exporter.kinds.clusters.cluster_deployment import (
    ClusterDeployment,
    cluster_install_blockers,
    is_cluster_install_blocker,
)
from fleetwire_exporter.kinds.clusters.installer import Installer
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import ClusterTransition, Occurrence, Transition
from fleetwire_schemas.cluster import RESTORE_LABEL, cloud_of, predates_reinstall
from fleetwire_schemas.state import Condition, InstallerState, InstallFailure
from fleetwire_schemas.vocabulary import ClusterReason, Phase

_QUICKEST_INSTALL = timedelta(minutes=2)
_CLOUD_PLATFORMS = ("VSphere", "Nutanix")


class InstallConditions(NamedTuple):
    """The four by which Hive follows an installer that is not its own."""

    requirements: RawCondition
    completed: RawCondition
    failed: RawCondition
    stopped: RawCondition


class Companion(Installer):
    optional = True
    is_companion = True
    yields_to: tuple[str, ...] = (ClusterDeployment().resource,)
    """While one of these kinds is read, the install's start and end are its to tell."""

    def diff(
        self,
        name: str,
        before: InstallerState | None,
        observed: InstallerState,
        context: DiffContext,
    ) -> tuple[InstallerState, Sequence[Transition]]:
        stands_in = context.installer_kinds.isdisjoint(self.yields_to)
        is_old_news = (
            is_from_a_backup(observed) if before is None else _is_withdrawn(before, observed)
        )
        if before and before.reinstall_at != observed.reinstall_at:
            before = None
        if not stands_in:
            own = {
                k: it for k, it in observed.blockers.items() if not is_cluster_install_blocker(it)
            }
            observed = replace(observed, blockers=own)
        state, found = super().diff(name, before, _continued(before, observed), context)
        if state.phase is Phase.PENDING and state.reinstall_at:
            state = replace(state, since=state.reinstall_at)
        return state, [
            _of_this_install(each, state)
            for each in (() if is_old_news else found)
            if isinstance(each, ClusterTransition)
            and _is_ours_to_tell(each, state, context.installer, stands_in)
        ]

    def describe(self, observed: InstallerState, state: InstallerState) -> dict[str, Any]:
        progress = {"stage": state.stage and state.stage.reason, "percent": state.percent}
        return super().describe(observed, state) | progress


def install_state(
    metadata: Metadata, cluster: str | None, platform: str | None, conditions: InstallConditions
) -> InstallerState:
    requirements, completed, failed, stopped = conditions
    under_way = completed.reason == "InstallationInProgress"
    probed_at = completed.last_probe_time or completed.last_transition_time
    started_at = requirements.time_of("True") or (probed_at if under_way else None)
    on_hold = completed.reason == "InstallationOnHold"
    deleting = metadata.deletion_timestamp
    return InstallerState(
        uid=metadata.uid,
        phase=Phase.PENDING,
        created_at=metadata.creation_timestamp,
        labels=kept_labels(metadata),
        cluster=word(cluster) if cluster and cluster != metadata.name else None,
        cloud=cloud_of(platform if platform in _CLOUD_PLATFORMS else "baremetal"),
        agent_based=True,
        started_at=started_at,
        installed=completed.true,
        installed_at=completed.time_of("True"),
        gave_up=failure_of(failed) if failed.true and stopped.status != "False" else None,
        blockers=cluster_install_blockers(requirements, stopped),
        waiting_for=word(requirements.reason or "") if requirements.status == "False" else None,
        held=on_hold,
        held_since=started_at if on_hold else None,
        released_at=probed_at if completed.status == "False" else None,
        deprovision=Condition(status="False", reason="Deprovisioning") if deleting else None,
        deleting_at=deleting,
    )


def failure_of(condition: RawCondition) -> InstallFailure:
    return InstallFailure(
        reason=word(condition.reason or "UnknownError"),
        message=clean_message(condition.message or ""),
        at=condition.last_transition_time,
    )


def _continued(before: InstallerState | None, observed: InstallerState) -> InstallerState:
    """The times of these conditions move with their messages, so the first that we saw stand."""
    if before is None:
        before = InstallerState(uid=observed.uid, phase=Phase.PENDING)
    if before.installed or observed.installed:
        ended = before if before.installed else _with_start(before, observed)
        times = {"started_at": ended.started_at, "installed_at": ended.installed_at}
        return replace(observed, installed=True, stage=None, gave_up=None, blockers={}, **times)
    blockers = {
        name: replace(each, since=known.since) if known and known.reason == each.reason else each
        for name, each in observed.blockers.items()
        for known in [before.blockers.get(name)]
    }
    return replace(
        observed,
        started_at=before.started_at or observed.started_at,
        gave_up=observed.gave_up and (before.gave_up or observed.gave_up),
        blockers=blockers,
    )


def _with_start(before: InstallerState, installed: InstallerState) -> InstallerState:
    """One that is adopted has none: it is installed as soon as it is there."""
    if before.started_at:
        return replace(installed, started_at=before.started_at)
    start, end = installed.started_at, installed.installed_at
    asked = installed.reinstall_at or installed.created_at
    if (
        not (start and end and asked)
        or end - asked < _QUICKEST_INSTALL
        or is_from_a_backup(installed)
    ):
        return replace(installed, started_at=None)
    return replace(installed, started_at=start if start < end else asked)


def is_from_a_backup(state: InstallerState) -> bool:
    """The label stays for good, so a later reinstall has it too."""
    asked, created = state.reinstall_at, state.created_at
    return RESTORE_LABEL in state.labels and not (asked and created and asked > created)


def _is_withdrawn(before: InstallerState, observed: InstallerState) -> bool:
    """A reinstall is called off, and the object tells of the install before it again."""
    asked, earlier = observed.reinstall_at, before.reinstall_at
    return earlier is not None and (asked is None or asked < earlier)


def _is_ours_to_tell(
    step: ClusterTransition, state: InstallerState, joined: InstallerState | None, stands_in: bool
) -> bool:
    if step.reason is not ClusterReason.PROVISION_BLOCKED:
        return stands_in and step.reason.startswith("Provision")
    if state.deleting_at:
        return False
    if joined is None or joined.role != "installer" or predates_reinstall(joined, state):
        return not is_from_a_backup(state)
    if not joined.installed or joined.deleting_at:
        return True
    # A fault in a cluster that is installed blocks nothing.
    ended = joined.started_at and joined.installed_at
    return bool(step.at and ended and step.at < ended)


def _of_this_install(step: ClusterTransition, state: InstallerState) -> ClusterTransition:
    """The object outlasts a reinstall, whose events need ids of their own."""
    if state.reinstall_at is None:
        return step
    stamp = f"{state.reinstall_at.timestamp():.0f}/{step.occurrence.stamp}"
    return dataclasses.replace(step, occurrence=Occurrence(stamp, step.occurrence.counted))
