"""The differ for objects that install clusters: provisioning, power and deprovisioning."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from fleetwire_exporter.kinds.base import DiffContext, Kind
from fleetwire_exporter.kinds.clusters.common import phase_since
from fleetwire_exporter.kinds.clusters.holds import allowing_for_holds, seconds_taken
from fleetwire_exporter.kinds.transitions import Announcer, Transition
from fleetwire_schemas.events import Provision
from fleetwire_schemas.state import InstallerState, InstallFailure
from fleetwire_schemas.vocabulary import ClusterReason, Phase

DEPROVISION_STAGES = ("Deprovisioning", "DeprovisionFailed", "Deprovisioned")
MAX_REBUILT_ATTEMPTS = 100
WAKING_TIME = timedelta(minutes=5)

_POWERING_DOWN = ("Stopping", "WaitingForMachinesToStop")
_POWERING_UP = (
    "StartingMachines",
    "FailedToStartMachines",
    "WaitingForMachines",
    "WaitingForNodes",
    "WaitingForClusterOperators",
    "PausingForClusterOperatorsToSettle",
)
_NEWS_OF_STAGE = {
    "InstallationInProgress": "The hosts of {} are installing",
    "InfrastructureReady": "The infrastructure of {} is ready",
    "ControlPlaneInitialized": "The control plane of {} is initialized",
}


class Installer(Kind[InstallerState, InstallerState]):
    is_cluster_part = True
    keeps = InstallerState

    def diff(
        self,
        name: str,
        before: InstallerState | None,
        observed: InstallerState,
        context: DiffContext,
    ) -> tuple[InstallerState, Sequence[Transition]]:
        old = before or InstallerState(uid=observed.uid, phase=Phase.PENDING)
        if before is None and _is_waking(observed):
            old = replace(old, hibernating=True)
        hibernating = observed.power_state == "Hibernating" or (
            old.hibernating and observed.power_state != "Running"
        )
        new = replace(
            allowing_for_holds(old, observed, context.now.hub),
            attempts_begun=max(old.attempts_begun, observed.attempts_begun),
            attempts_failed=_attempts_failed(old, observed),
            hibernating=hibernating,
            power_since=observed.power_since
            or (context.now.hub if hibernating != old.hibernating else old.power_since),
            resumed_at=old.resumed_at,
        )
        if old.hibernating and not hibernating and new.power_since:
            new = replace(new, resumed_at=context.now.broker - (context.now.hub - new.power_since))
        say = Announcer(old.announced)
        adopted = new.installed and new.started_at is None
        if not adopted:
            _blocked(name, old, new, say)
            _started(name, new, say)
            _attempts(name, old, new, say)
            _ended(name, old, new, say)
        if new.hibernating != old.hibernating:
            reason = ClusterReason.HIBERNATING if hibernating else ClusterReason.RESUMED
            message = f"{name} is hibernating" if hibernating else f"{name} is running again"
            say.again(reason, observed.power_since, message, stamp=observed.power_since)
        _deprovisioning(name, old, new, say)
        new = replace(new, announced=say.announced)
        phase, stamp = _phase(new)
        since = phase_since(before, phase, stamp, context.now.hub)
        return replace(new, phase=phase, since=since), say.transitions

    def describe(self, observed: InstallerState, state: InstallerState) -> dict[str, Any]:
        failure = state.gave_up or state.failure
        return {
            "platform": state.platform,
            "installed": state.installed,
            "adopted": state.installed and state.started_at is None,
            "startedAt": state.started_at,
            "installedAt": state.installed_at,
            "attempt": state.attempt,
            "failedAttempts": state.attempts_failed,
            "failed": failure is not None,
            "final": state.gave_up is not None,
            "failureReason": failure and failure.reason,
            "failureMessage": failure and failure.message,
            "failedAt": failure and failure.at,
            "blockedBy": [blocker.reason for blocker in state.blockers.values()],
            "waitingFor": state.waiting_for,
            "held": state.held,
            "powerState": state.power_state,
        }


def torn_down(name: str, before: InstallerState) -> Sequence[Transition]:
    """Where finalizers hold the object until the cluster is gone, and it leaves no other sign."""
    say = Announcer(before.announced)
    if before.deprovision:
        say.once(ClusterReason.DEPROVISIONED, None, f"{name} is torn down")
    return say.transitions


def is_asleep(installer: InstallerState | None, now: datetime) -> bool:
    """Whether hibernation explains why the cluster does not answer."""
    if installer is None:
        return False
    if installer.hibernating or installer.power_state in _POWERING_DOWN:
        return True
    at = installer.resumed_at or installer.power_since  # all that the first release stored
    return bool(ClusterReason.RESUMED in installer.announced and at and now - at < WAKING_TIME)


def running_since(installer: InstallerState | None) -> datetime | None:
    """Hibernation explains no outage that began after this."""
    return installer.power_since if installer and installer.power_state == "Running" else None


def _is_waking(state: InstallerState) -> bool:
    """A new cluster can pass through these states too, but only just after its install."""
    if state.power_state not in _POWERING_UP or not (state.power_since and state.installed_at):
        return False
    return state.power_since - state.installed_at > WAKING_TIME


def _attempts_failed(old: InstallerState, new: InstallerState) -> int:
    """Every attempt before the current one failed. The condition may be about any of them."""
    count = max(old.attempts_failed, new.attempt)
    if new.failure is None or new.failure == old.failure or new.installed:
        return count
    running = new.attempt == 0 or new.attempts_begun > new.attempt
    earlier_ones_are_known = old.attempts_failed >= new.attempt
    failed_twice = new.attempt == 1 and new.failure.at != new.failure.first_at
    if running and (earlier_ones_are_known or failed_twice):
        return max(count, new.attempt + 1)
    return count


def provision_of(
    state: InstallerState, attempt: int, ended: datetime | None = None, cause: str | None = None
) -> Provision:
    return Provision(
        attempt=attempt,
        started_at=state.started_at,
        duration_seconds=seconds_taken(state, ended) if ended else None,
        failure_reason=cause,
    )


def _explained(failure: InstallFailure | None) -> str:
    if failure is None:
        return ""
    return f" ({failure.reason})" + (f": {failure.message}" if failure.message else "")


def _blocked(name: str, old: InstallerState, new: InstallerState, say: Announcer) -> None:
    for condition_type, blocker in new.blockers.items():
        known = old.blockers.get(condition_type)
        if known and new.gave_up:  # its new reason is the cause of the failure
            continue
        if known is None or (known.reason, known.since) != (blocker.reason, blocker.since):
            cause = InstallFailure(reason=blocker.reason or condition_type, message=blocker.message)
            say.again(
                ClusterReason.PROVISION_BLOCKED,
                blocker.since if known is None or known.since != blocker.since else None,
                f"The install of {name} is blocked{_explained(cause)}",
                stamp=blocker.since,
                warning=True,
                provision=provision_of(new, new.attempt, cause=cause.reason),
            )


def _started(name: str, new: InstallerState, say: Announcer) -> None:
    if new.started_at:
        message = f"The install of {name} has started"
        say.once(
            ClusterReason.PROVISION_STARTED, new.started_at, message, provision=provision_of(new, 0)
        )


def _attempts(name: str, old: InstallerState, new: InstallerState, say: Announcer) -> None:
    last = max(new.attempts_begun, new.attempts_failed)
    for attempt in range(max(0, last - MAX_REBUILT_ATTEMPTS), last):
        stamp = f"{attempt:010}"
        if max(old.attempts_begun, 1) <= attempt < new.attempts_begun:
            message = f"Attempt {attempt} to install {name} has begun"
            provision = provision_of(new, attempt)
            say.again(
                ClusterReason.PROVISION_PROGRESS, None, message, stamp=stamp, provision=provision
            )
        # An agent install has one attempt, and its failure is the final one.
        if old.attempts_failed <= attempt < new.attempts_failed and not (
            new.agent_based and new.gave_up
        ):
            # The condition tells of the latest failure only, and stays put if that was a repeat.
            failure = new.failure if attempt == new.attempts_failed - 1 else None
            at = failure.at if failure and failure != old.failure else None
            say.again(
                ClusterReason.PROVISION_ATTEMPT_FAILED,
                at,
                f"Attempt {attempt} to install {name} failed{_explained(failure)}",
                stamp=stamp,
                warning=True,
                provision=provision_of(new, attempt, at, failure.reason if failure else None),
            )
    if (stage := _stage(new)) and stage != _stage(old):
        message = _NEWS_OF_STAGE[stage].format(name)
        provision = provision_of(new, new.attempt).model_copy(update={"stage": stage})
        say.again(ClusterReason.PROVISION_PROGRESS, None, message, stamp=None, provision=provision)


def _stage(state: InstallerState) -> str | None:
    reason = state.stage.reason if state.stage and state.started_at else None
    return reason if reason in _NEWS_OF_STAGE else None


def _ended(name: str, old: InstallerState, new: InstallerState, say: Announcer) -> None:
    final = new.gave_up
    if final and (old.gave_up is None or _gave_up_again(old.gave_up, final)):
        say.again(
            ClusterReason.PROVISION_FAILED,
            final.at,
            f"The install of {name} failed, and will not be tried again{_explained(final)}",
            stamp=final.at,
            warning=True,
            provision=provision_of(new, max(new.attempts_failed - 1, 0), final.at, final.reason),
        )
    if new.installed_at:
        say.once(
            ClusterReason.PROVISION_COMPLETED,
            new.installed_at,
            f"{name} is installed",
            provision=provision_of(new, new.attempt, new.installed_at),
        )


def _gave_up_again(earlier: InstallFailure, later: InstallFailure) -> bool:
    return earlier.at is not None and later.at is not None and later.at > earlier.at


def _deprovisioning(name: str, old: InstallerState, new: InstallerState, say: Announcer) -> None:
    stage = new.deprovision
    if stage is None:
        return
    say.once(ClusterReason.DEPROVISION_STARTED, new.deleting_at, f"{name} is being torn down")
    known = old.deprovision and (old.deprovision.reason, old.deprovision.since)
    if stage.reason == "DeprovisionFailed" and known != (stage.reason, stage.since):
        message = f"{name} cannot be torn down: {stage.message}"
        say.again(
            ClusterReason.DEPROVISION_FAILED, stage.since, message, stamp=stage.since, warning=True
        )
    if stage.reason == "Deprovisioned":
        say.once(ClusterReason.DEPROVISIONED, stage.since, f"{name} is torn down")


def _phase(state: InstallerState) -> tuple[Phase, datetime | None]:
    if state.deprovision:
        return Phase.DEPROVISIONING, state.deleting_at
    if state.hibernating or state.power_state in _POWERING_DOWN:
        return Phase.HIBERNATING, None if not state.hibernating else state.power_since
    if state.installed:
        return Phase.PROVISIONED, state.installed_at
    if state.gave_up:
        return Phase.PROVISION_FAILED, state.gave_up.at
    was_reset = ClusterReason.PROVISION_FAILED in state.announced
    if state.agent_based and state.failure and not was_reset:  # the host may yet finish
        return Phase.PROVISION_FAILED, state.failure.first_at
    if state.started_at or state.attempts_begun or state.attempts_failed:
        return Phase.PROVISIONING, state.started_at
    return Phase.PENDING, state.created_at
