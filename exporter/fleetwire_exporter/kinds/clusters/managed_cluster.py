"""ManagedCluster: import, availability, upgrades, labels and detach, on ACM and on plain OCM."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from fleetwire_exporter.kinds.base import (
    Conditions,
    DiffContext,
    Json,
    Kind,
    Metadata,
    RawCondition,
    Shape,
    api_server_of,
    is_true,
    kept_labels,
)
from fleetwire_exporter.kinds.clusters.common import phase_since
from fleetwire_exporter.kinds.clusters.installer import is_asleep, running_since
from fleetwire_exporter.kinds.clusters.labels import CLUSTER_SET_LABEL, label_changes
from fleetwire_exporter.kinds.messages import clean_message
from fleetwire_exporter.kinds.transitions import Announcer, Transition
from fleetwire_schemas.addresses import API_CLAIM, CONSOLE_CLAIM, first_address
from fleetwire_schemas.cluster import RESTORE_LABEL, cloud_of, first_known
from fleetwire_schemas.state import ClusterState, Condition
from fleetwire_schemas.vocabulary import ClusterReason, Phase

REJOINING_TIME = timedelta(hours=1)
"""How long after a restored cluster has joined the hub may take to give it its policies again."""

_MAX_API_SERVERS = 8
_IMPORT = "ManagedClusterImportSucceeded"
_AVAILABLE = "ManagedClusterConditionAvailable"
_WAITING = "ManagedClusterWaitForImporting"
_FORCED = "ManagedClusterForceDetaching"
_DETACHING = {"ManagedClusterDetaching", _FORCED}
_ACM_NOT_IMPORTED = {_WAITING, "ManagedClusterImporting", "ManagedClusterImportFailed"}
_IMPORT_FAILED = {
    "ManagedClusterImportFailed",
    "ImportFailed",
    "KubeConfigNotFound",
    "KubeConfigGetFailed",
    "ConfigRendererFailed",
}


class _Claim(Shape):
    name: str = ""
    value: str | None = None


class _Version(Shape):
    kubernetes: str | None = None


class _Status(Shape):
    conditions: list[RawCondition] | None = None
    cluster_claims: list[_Claim] | None = None
    version: _Version | None = None


class _ClientConfig(Shape):
    url: str | None = None


class _Spec(Shape):
    hub_accepts_client: bool | None = None
    managed_cluster_client_configs: list[_ClientConfig] | None = None


class _Object(Shape):
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Object).decode


class ManagedCluster(Kind[ClusterState, ClusterState]):
    name = "ManagedCluster"
    group = "cluster.open-cluster-management.io"
    version = "v1"
    plural = "managedclusters"
    is_cluster_part = True

    def reduce(self, metadata: Metadata, raw: Json) -> ClusterState:
        cluster = _decode(raw)
        spec, status = cluster.spec or _Spec(), cluster.status or _Status()
        conditions = Conditions(status.conditions)
        claims = {claim.name: claim.value for claim in status.cluster_claims or ()}
        labels = metadata.labels or {}
        joined, importing = conditions["ManagedClusterJoined"], conditions[_IMPORT]
        openshift = first_known(claims.get("version.openshift.io"), labels.get("openshiftVersion"))
        configured = [each.url for each in spec.managed_cluster_client_configs or ()]
        return ClusterState(
            uid=metadata.uid,
            phase=Phase.PENDING,
            created_at=metadata.creation_timestamp,
            labels=kept_labels(metadata),
            cloud=cloud_of(labels.get("cloud"), claims.get("platform.open-cluster-management.io")),
            region=first_known(
                claims.get("region.open-cluster-management.io"), labels.get("region")
            ),
            version=first_known(openshift, status.version.kubernetes if status.version else None),
            openshift_version=openshift,
            cluster_id=first_known(claims.get("id.k8s.io"), labels.get("clusterID")),
            openshift_id=first_known(claims.get("id.openshift.io")),
            console_url=first_address(claims.get(CONSOLE_CLAIM)),
            api_url=first_address(*configured, claims.get(API_CLAIM)),
            cluster_set=labels.get(CLUSTER_SET_LABEL),
            joined=joined.true,
            joined_at=joined.last_transition_time if joined.true else None,
            importing=importing.reduced(with_message=importing.reason in _IMPORT_FAILED)
            if _IMPORT in conditions
            else None,
            availability=_read_availability(spec, conditions),
            detaching=metadata.deletion_timestamp is not None or importing.reason in _DETACHING,
            detaching_at=metadata.deletion_timestamp,
            api_servers=_api_servers([claims.get(API_CLAIM), *configured]),
        )

    def diff(
        self, name: str, before: ClusterState | None, observed: ClusterState, context: DiffContext
    ) -> tuple[ClusterState, Sequence[Transition]]:
        old = before or ClusterState(uid=observed.uid, phase=Phase.PENDING)
        # A version that goes missing for a moment must not hide an upgrade, or look like one.
        openshift = observed.openshift_version or old.openshift_version
        new = replace(
            observed,
            openshift_version=openshift,
            version=openshift or observed.version or old.version,
            imported=old.imported or _is_imported(old, observed),
            predates_restore=_predates_restore(before, observed),
            rejoined_at=old.rejoined_at,
        )
        if is_restored(new) and new.imported and not (old.imported or context.quiet):
            new = replace(new, rejoined_at=context.now.broker)
        say = Announcer(old.announced)
        _import(name, old, new, say)
        available = _availability(name, old, new, context, say)
        _upgrade(name, old, new, say)
        if new.detaching:
            forced = new.importing is not None and new.importing.reason == _FORCED
            message = f"{name} is being detached" + (" by force" if forced else "")
            say.once(ClusterReason.DETACHING, new.detaching_at, message, warning=forced)
        elif before is not None:
            _relabelling(name, old, new, say)
        phase, stamp = _phase(new, available)
        since = phase_since(before, phase, stamp, context.now.hub)
        kept = replace(new, available=available, phase=phase, since=since, announced=say.announced)
        return kept, say.transitions

    def vanish(self, name: str, before: ClusterState) -> Sequence[Transition]:
        say = Announcer(before.announced)
        say.once(ClusterReason.DETACHED, None, f"{name} is detached from the hub")
        return say.transitions

    def to_recheck(self, observed: ClusterState | None, state: ClusterState) -> ClusterState | None:
        """An outage that hibernation explains is news once it does not."""
        unannounced = state.phase is Phase.UNAVAILABLE and state.available is not False
        return state if unannounced else None

    def is_due(self, state: ClusterState, context: DiffContext) -> bool:
        return not is_asleep(context.installer, context.now.broker)

    def describe(self, observed: ClusterState, state: ClusterState) -> dict[str, Any]:
        return {
            "imported": state.imported,
            "joined": state.joined,
            "joinedAt": state.joined_at,
            "available": state.phase is Phase.AVAILABLE,
            "detaching": state.detaching,
            "openshiftVersion": state.openshift_version,
            "openshiftId": state.openshift_id,
            "clusterSet": state.cluster_set,
            "consoleUrl": state.console_url,
            "apiUrl": state.api_url,
        }


def is_restored(state: ClusterState) -> bool:
    """A detach deletes the ManagedCluster, so the label is never there for a later import."""
    return RESTORE_LABEL in state.labels and not state.predates_restore


def is_rejoining(state: ClusterState, now: datetime) -> bool:
    """It was restored from a backup, and its policies may still be on their way."""
    if not is_restored(state) or state.detaching:
        return False
    joined = state.rejoined_at
    return not state.imported or (joined is not None and now - joined < REJOINING_TIME)


def is_in_service(state: ClusterState, now: datetime) -> bool:
    """It has joined and settled, and is not the hub itself, which a standby hub manages too."""
    is_the_hub = is_true(state.labels.get("local-cluster"))
    return state.imported and not is_the_hub and not is_rejoining(state, now)


def _predates_restore(before: ClusterState | None, observed: ClusterState) -> bool:
    """A restore also labels what it finds there already."""
    if before is None or RESTORE_LABEL not in observed.labels:
        return False
    return before.predates_restore or not (before.imported or is_restored(before))


def _read_availability(spec: _Spec, conditions: Conditions) -> Condition | None:
    if _AVAILABLE not in conditions:
        return None
    available = conditions[_AVAILABLE]
    # A denial takes the agent's rights away, which the condition blames on the agent.
    denied = (
        spec.hub_accepts_client is False
        or conditions["HubAcceptedManagedCluster"].reason == "HubClusterAdminDenied"
    )
    if denied and conditions["ManagedClusterJoined"].true and not available.true:
        cause = "the hub has denied it (hubAcceptsClient is false), so it cannot renew its lease"
        return replace(available.reduced(), message=cause)
    return available.reduced(with_message=not available.true)


def _api_servers(urls: list[str | None]) -> tuple[str, ...]:
    servers = {server for url in urls[:_MAX_API_SERVERS] if (server := api_server_of(url or ""))}
    return tuple(sorted(servers))


def _is_imported(old: ClusterState, new: ClusterState) -> bool:
    importing = new.importing
    if importing is not None and importing.status == "True":
        return True
    if importing is not None and importing.reason in _DETACHING:
        # Its life passed unseen. The condition's time moves only if it was True in between.
        was_true = old.importing is not None and _is_before(old.importing.since, importing.since)
        return new.joined and (was_true or not old.joined)
    return new.joined and (importing is None or importing.reason not in _ACM_NOT_IMPORTED)


def _import(name: str, old: ClusterState, new: ClusterState, say: Announcer) -> None:
    importing = new.importing
    if importing and _import_failed(importing) and not _import_failed(old.importing):
        # The condition's time does not move from one False reason to another.
        moved = old.importing is None or old.importing.since != importing.since
        say.again(
            ClusterReason.IMPORT_FAILED,
            importing.since if moved else None,
            f"{name} could not be imported: {importing.message or importing.reason}",
            stamp=importing.since,
            warning=True,
        )
    if new.imported and not old.imported:
        # The import condition's time moves with each re-import; the time of joining stays.
        at = new.joined_at or (importing.since if importing else None)
        if is_restored(new):
            say.once(ClusterReason.RESTORED, at, f"{name} has rejoined the hub after a restore")
        else:
            say.once(ClusterReason.IMPORTED, at, f"{name} is imported")


def _import_failed(importing: Condition | None) -> bool:
    return importing is not None and importing.reason in _IMPORT_FAILED


def _availability(
    name: str, old: ClusterState, new: ClusterState, context: DiffContext, say: Announcer
) -> bool | None:
    """Announces outages and recoveries, and returns what is now published."""
    condition = new.availability
    if condition is None or old.detaching or not _availability_counts(old, new, condition):
        return old.available
    up = condition.status == "True"
    asleep = is_asleep(context.installer, context.now.broker)
    if not up and asleep and not _is_before(running_since(context.installer), condition.since):
        return old.available is not False  # one that is first seen asleep wakes with no news too
    known = old.availability if old.availability and old.available is not None else condition

    def announce(available: bool, at: datetime | None, detail: str = "") -> None:
        reason = ClusterReason.AVAILABLE if available else ClusterReason.UNAVAILABLE
        message = f"{name} is {reason.lower()}" + (f": {detail}" if detail else "")
        say.in_turn(reason, at, message, counting_from=known.since, warning=not available)

    if up != old.available:
        # A restore of etcd brings an old stamp back, which would date this before what it ends.
        went_back = _is_before(condition.since, known.since)
        announce(up, None if went_back else condition.since, condition.message)
    elif _left_and_returned(old.availability, condition) and not asleep:
        announce(not up, None, "seen only afterwards, from the time of its next change")
        announce(up, condition.since, condition.message)
    return up


def _availability_counts(old: ClusterState, new: ClusterState, condition: Condition) -> bool:
    if not new.joined:
        return False
    if new.detaching and not _is_before(condition.since, new.detaching_at, or_same=True):
        return False
    # A cluster turns Unknown while it waits for its agent, and may still say so as it joins.
    from_before_joining = _is_before(condition.since, new.joined_at) or (
        condition == old.availability and old.phase is not Phase.UNAVAILABLE
    )
    return condition.status == "True" or old.available is not None or not from_before_joining


def _left_and_returned(earlier: Condition | None, later: Condition) -> bool:
    """A condition's time moves only when its status does."""
    if earlier is None or earlier.status != later.status:
        return False
    return _is_before(earlier.since, later.since)


def _is_before(first: datetime | None, second: datetime | None, *, or_same: bool = False) -> bool:
    if first is None or second is None:
        return False
    return first < second or (or_same and first == second)


def _upgrade(name: str, old: ClusterState, new: ClusterState, say: Announcer) -> None:
    # OpenShift's version arrives later than Kubernetes' does, and takes its place.
    comparable = bool(old.openshift_version) == bool(new.openshift_version)
    if comparable and old.version and old.version != new.version:
        message = f"{name} is upgraded from {old.version} to {new.version}"
        say.again(ClusterReason.UPGRADED, None, message, stamp=None)


def _relabelling(name: str, old: ClusterState, new: ClusterState, say: Announcer) -> None:
    if changes := label_changes(old.labels, new.labels):
        message = clean_message(f"{name} is relabelled: {', '.join(changes)}")
        reason = ClusterReason.LABELS_CHANGED
        say.again(reason, None, message, stamp=None, previous_labels=old.labels)


def _phase(state: ClusterState, available: bool | None) -> tuple[Phase, datetime | None]:
    if state.detaching:
        return Phase.DETACHING, state.detaching_at
    if state.joined and state.availability and available is not None:
        up = state.availability.status == "True"
        return Phase.AVAILABLE if up else Phase.UNAVAILABLE, state.availability.since
    if state.joined or (state.importing and state.importing.reason != _WAITING):
        return Phase.IMPORTING, None
    return Phase.PENDING, state.created_at
