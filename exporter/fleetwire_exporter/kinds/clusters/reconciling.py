"""Installers that have no attempts: they reconcile until the cluster is there, and ever after."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from fleetwire_exporter.kinds.base import Conditions, DiffContext, Metadata, kept_labels
from fleetwire_exporter.kinds.clusters.installer import Installer, torn_down
from fleetwire_exporter.kinds.transitions import Transition
from fleetwire_schemas.state import Condition, InstallerState
from fleetwire_schemas.vocabulary import Phase

_STAGES = ("InfrastructureReady", "ControlPlaneInitialized")


class ReconcilingInstaller(Installer):
    optional = True

    def diff(
        self,
        name: str,
        before: InstallerState | None,
        observed: InstallerState,
        context: DiffContext,
    ) -> tuple[InstallerState, Sequence[Transition]]:
        if before is not None:
            if _may_have_been_an_outage(before) and observed.installed and not observed.started_at:
                before = replace(before, started_at=None)
            observed = _never_backwards(before, observed)
        elif observed.looks_adopted:
            observed = _installed(observed, started_at=None, installed_at=observed.installed_at)
        newly = observed.installed and not (context.quiet or (before and before.installed))
        if newly and observed.started_at and observed.installed_at is None:
            observed = replace(observed, installed_at=context.now.hub)
        return super().diff(name, before, replace(observed, looks_adopted=False), context)

    def vanish(self, name: str, before: InstallerState) -> Sequence[Transition]:
        return torn_down(name, before)


def _may_have_been_an_outage(state: InstallerState) -> bool:
    """An install's last stage has the conditions of an old cluster that is down."""
    return state.stage is not None and state.stage.reason == _STAGES[-1]


def _never_backwards(before: InstallerState, observed: InstallerState) -> InstallerState:
    """The conditions go on changing with every outage and upgrade, which is no new install."""
    if before.installed:
        return _installed(observed, started_at=before.started_at, installed_at=before.installed_at)
    stages = [each for each in (before.stage, observed.stage) if each and not observed.installed]
    return replace(
        observed,
        started_at=before.started_at or observed.started_at,
        stage=max(stages, key=lambda each: _STAGES.index(each.reason), default=None),
    )


def _installed(
    state: InstallerState, *, started_at: datetime | None, installed_at: datetime | None
) -> InstallerState:
    return replace(
        state,
        started_at=started_at,
        installed=True,
        installed_at=installed_at,
        stage=None,
        blockers={},
        gave_up=None,
    )


def common_state(
    metadata: Metadata, conditions: Conditions, *, installed: bool, installed_at: datetime | None
) -> InstallerState:
    reached = [name for name in _STAGES if conditions[name].true and not installed]
    deleting = metadata.deletion_timestamp
    return InstallerState(
        uid=metadata.uid,
        phase=Phase.PENDING,
        created_at=metadata.creation_timestamp,
        labels=kept_labels(metadata),
        installed=installed,
        installed_at=installed_at,
        stage=Condition(status="True", reason=reached[-1]) if reached else None,
        deprovision=Condition(status="False", reason="Deprovisioning") if deleting else None,
        deleting_at=deleting,
    )
